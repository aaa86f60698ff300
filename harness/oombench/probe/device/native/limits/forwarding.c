/* Finds the functions that this library stands in front of. */
#include "limits.h"
#include <dlfcn.h>

__thread int passing_on;

/* The last line must stay a tail call (-O2): dlsym's answer depends on its caller. */
void *plain_dlsym(void *library, const char *name) {
  static void *(*found)(void *, const char *);
  if (!found) found = (__typeof__(found))dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return found(library, name);
}

void *next_function(const char *name) {
  static const char *const libraries[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0", "libcuda.so.1"};
  void *function = plain_dlsym(RTLD_NEXT, name);
  /* A library that Python loaded privately is not among the "next" ones. */
  for (size_t i = 0; !function && i < sizeof libraries / sizeof *libraries; i++) {
    void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
    if (library) function = plain_dlsym(library, name);
  }
  return function;
}

/* `names` are beginnings of file names, and end with NULL. */
int is_in_library(const void *code, const char *const *names) {
  Dl_info found;
  if (!dladdr(code, &found) || !found.dli_fname) return 0;
  for (const char *file = basename(found.dli_fname); *names; names++)
    if (!strncmp(file, *names, strlen(*names))) return 1;
  return 0;
}

int cudaGetDevice(int *card);

int current_card(void) {
  int card = 0;
  PASS_ON(cudaGetDevice, &card);
  return card;
}

int cuCtxGetDevice(int *card);

int context_card(void) {
  int card = 0;
  PASS_ON(cuCtxGetDevice, &card);
  return card;
}
