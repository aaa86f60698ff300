/* Cholesky factorisation, which transformers runs when it resizes embeddings. Its scratch memory is not known. */
#include "virtual.h"

typedef void *arg;

int cusolverDnXpotrf_bufferSize(arg a, arg b, arg c, arg d, arg e, arg f, arg g, arg h, size_t *device, size_t *host) {
  return *device = *host = 0, SUCCESS;
}
