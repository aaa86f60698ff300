/* Host tensors that are larger than this machine. Their pages stay untouched, but Linux refuses such a mapping unless
 * it is told to reserve nothing for it. */
#include "virtual.h"
#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>

#define PAGE 4096
#define MAPPED_BY_ITSELF 2 /* glibc's flag in a chunk's size */

/* It has the header of a chunk that glibc mapped, so that `free` unmaps it. */
static void *unreserved(size_t size) {
  size_t whole = rounded_up(size, PAGE) + PAGE;
  char *start = mmap(NULL, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return NULL;
  size_t *header = (size_t *)(start + PAGE) - 2;
  header[0] = (char *)header - start;
  header[1] = (whole - header[0]) | MAPPED_BY_ITSELF;
  return start + PAGE;
}

int posix_memalign(void **result, size_t alignment, size_t size) {
  if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
  void *block = memalign(alignment, size);
  if (!block && alignment <= PAGE && size <= PTRDIFF_MAX) block = unreserved(size);
  if (!block) return ENOMEM;
  *result = block;
  return 0;
}
