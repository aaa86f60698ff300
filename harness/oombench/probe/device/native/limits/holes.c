/* Turns the zeros in a large write at the end of a file into holes, which read the same. Blank weights are zeros,
 * and so take no disk whichever library saves them. It is off unless OOMBENCH_HOLES is set. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BLOCK = 1 << 14, LEAST = 1 << 16 };
static __typeof__(write) *next;
static int is_on;

__attribute__((constructor)) static void configure(void) {
  next = (__typeof__(write) *)dlsym(RTLD_NEXT, "write");
  is_on = getenv("OOMBENCH_HOLES") != NULL;
}

static int is_blank(const char *data, size_t left) {
  return left > BLOCK && !*data && !memcmp(data, data + 1, BLOCK - 1); /* the last block gives the file its size */
}

static int extends_a_file(int file) {
  struct stat status;
  return !fstat(file, &status) && S_ISREG(status.st_mode) && lseek(file, 0, SEEK_CUR) >= status.st_size &&
         !(fcntl(file, F_GETFL) & (O_APPEND | O_DIRECT));
}

ssize_t write(int file, const void *buffer, size_t size) {
  if (!next) return syscall(SYS_write, file, buffer, size);
  if (!is_on || size < LEAST || !extends_a_file(file)) return next(file, buffer, size);
  const char *data = buffer;
  size_t done = 0;
  while (done < size) {
    size_t start = done, end;
    while (is_blank(data + start, size - start)) start += BLOCK;
    for (end = start; end < size && !is_blank(data + end, size - end);) end += size - end < BLOCK ? size - end : BLOCK;
    if (lseek(file, start - done, SEEK_CUR) < 0) return done ? (ssize_t)done : -1;
    ssize_t written = next(file, data + start, end - start);
    if (written < 0) return start ? (ssize_t)start : -1;
    done = start + written;
    if (done < end) break;
  }
  return done;
}
