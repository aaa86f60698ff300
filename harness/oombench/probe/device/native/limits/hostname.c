/* A cell reaches no name server, and older torchrun sends its ranks to the machine's own name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
  char own_name[256] = "";
  gethostname(own_name, sizeof own_name - 1);
  if (host && !strcmp(host, own_name)) host = "localhost";
  return ((__typeof__(getaddrinfo) *)dlsym(RTLD_NEXT, "getaddrinfo"))(host, service, hints, found);
}
