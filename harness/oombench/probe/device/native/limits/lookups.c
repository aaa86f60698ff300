/* Whoever looks a driver function up by name gets this library's twin of it, as if it had been linked. */
#include "limits.h"
#include <dlfcn.h>
#include <stdio.h>

/* What these take for themselves is part of a card's overhead, on the virtual device too. */
static const char *const PART_OF_OVERHEAD[] = {"libcublas", "libcudnn", "libcusolver", "libcusparse", NULL};

static int is_drivers(const char *name) { return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z'; }

static void *own_function(const char *name, const char *suffix) {
  static void *own;
  Dl_info file;
  char whole[128];
  if (!own && dladdr(PART_OF_OVERHEAD, &file)) own = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  snprintf(whole, sizeof whole, "%s%s", name, suffix);
  void *function = own ? plain_dlsym(own, whole) : NULL;
  return dlerror(), function;
}

/* These lookups take a name without its suffix, and choose by the version and the flags. */
static int with_twin(int status, const char *name, void **function, int version, uint64_t flags) {
  enum { PER_THREAD_STREAM = 2, WIDE_SIZES = 3020, LOOKUP_WITH_RESULT = 12000 };
  if (status || !*function || !is_drivers(name) || (version < WIDE_SIZES && own_function(name, "_v2"))) return status;
  void *twin = flags & PER_THREAD_STREAM ? own_function(name, "_ptsz") : NULL;
  if (!twin && (strcmp(name, "cuGetProcAddress") || version >= LOOKUP_WITH_RESULT)) twin = own_function(name, "_v2");
  if (!twin) twin = own_function(name, "");
  if (twin) *function = twin;
  return status;
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
  return with_twin(PASS_ON(cuGetProcAddress, name, function, version, flags), name, function, version, flags);
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *result) {
  return with_twin(PASS_ON(cuGetProcAddress_v2, name, function, version, flags, result), name, function, version, flags);
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, uint64_t flags, int *result) {
  return with_twin(PASS_ON(cudaGetDriverEntryPointByVersion, name, function, version, flags, result), name, function, version, flags);
}

int cudaRuntimeGetVersion(int *version);

int cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *result) {
  int version = 0;
  PASS_ON(cudaRuntimeGetVersion, &version);
  return with_twin(PASS_ON(cudaGetDriverEntryPoint, name, function, flags, result), name, function, version, flags);
}

/* Out of line, so that dlsym has no buffer on its stack. */
__attribute__((noinline)) static void *twin_in(void *library, const char *name, const void *caller) {
  void *twin = own_function(name, "");
  return twin && !is_in_library(caller, PART_OF_OVERHEAD) && plain_dlsym(library, name) ? twin : NULL;
}

/* ctypes opens the runtime by its file. A real one comes back here through the driver; it cannot run on the virtual one. */
__attribute__((noinline)) static void *virtual_twin_in(void *library, const char *name) {
  if (!getenv("OOMBENCH_VIRTUAL_NAME") || strstr(name, "Version")) return NULL;
  return is_in_library(plain_dlsym(library, name), (const char *const[]){"libcudart", NULL}) ? plain_dlsym(RTLD_DEFAULT, name) : NULL;
}

/* The last line must stay a tail call (-O2): dlsym's answer depends on its caller. */
void *dlsym(void *library, const char *name) {
  void *twin = NULL;
  if (library != RTLD_NEXT && is_drivers(name)) twin = twin_in(library, name, CALLER);
  if (library != RTLD_NEXT && !strncmp(name, "cuda", 4)) twin = virtual_twin_in(library, name);
  if (twin) return twin;
  return plain_dlsym(library, name);
}
