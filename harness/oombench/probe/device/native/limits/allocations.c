/* An allocation's way through the ledger: it is claimed, charged, passed on, and then kept or taken back. */
#include "limits.h"
#include <pthread.h>

/* Keeps a charge if the driver granted it too, and takes it back otherwise. */
int settle(claim wanted, int status, enum table table, uintptr_t key) {
  if (status || !wanted.asked) {
    cancel(&wanted);
    return status == OUT_OF_MEMORY ? refuse(&wanted, 1) : status;
  }
  keep((booking){.table = table, .key = key, .claimed = wanted});
  return 0;
}

/* For an allocation of less than a page, which the driver has already answered. */
int settle_small(claim wanted, int status, void *address) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (status || !wanted.asked) return status == OUT_OF_MEMORY ? refuse(&wanted, 1) : status;
  uintptr_t start = (uintptr_t)address / PAGE * PAGE;
  claim whole = wanted;
  whole.asked = wanted.size = 0;
  pthread_mutex_lock(&lock);
  booking *page = hold(SHARED_PAGES, start);
  if (!page && granted(&whole)) page = keep((booking){.table = SHARED_PAGES, .key = start, .claimed = whole});
  pthread_mutex_unlock(&lock);
  if (!page) return PASS_ON(cuMemFree_v2, address), refuse(&wanted, 0);
  keep((booking){.table = ADDRESSES, .key = (uintptr_t)address, .claimed = wanted, .backing = page});
  return 0;
}
