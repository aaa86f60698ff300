/* The runtime's allocations, and what it says of the card's size. */
#include "limits.h"

int cudaGetDeviceCount(int *count) { return fix_numbering(), PASS_ON(cudaGetDeviceCount, count); }

int cudaMalloc(void **address, size_t size) {
  BOOKED_ON_CARD(current_card(), size, PASS_ON(cudaMalloc, address, size), *address);
}

int cudaMallocManaged(void **address, size_t size, unsigned flags) {
  BOOKED(on_host(MANAGED, size), PASS_ON(cudaMallocManaged, address, size, flags), ADDRESSES, *address);
}

int cudaHostAlloc(void **address, size_t size, unsigned flags) {
  BOOKED(on_host(PINNED, size), PASS_ON(cudaHostAlloc, address, size, flags), ADDRESSES, *address);
}

int cudaMallocHost(void **address, size_t size) { return cudaHostAlloc(address, size, 0); }

int cudaHostRegister(void *address, size_t size, unsigned flags) {
  BOOKED(on_host(PINNED, size), PASS_ON(cudaHostRegister, address, size, flags), ADDRESSES, address);
}

RELEASING(cudaFree)
RELEASING(cudaFreeHost)
RELEASING(cudaHostUnregister)

int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
  int status = PASS_ON(cudaMemGetInfo, free_bytes, total_bytes);
  if (status || card_total == UINT64_MAX) return status;
  *total_bytes = card_total;
  follow_pools();
  return free_on_card(current_card(), free_bytes);
}

enum { TOTAL_MEMORY_AT = 288 }; /* in cudaDeviceProp of CUDA 11, 12 and 13 */

#define SHOWING_TOTAL(name)                                                                                        \
  int name(char *properties, int card) {                                                                           \
    int status = PASS_ON(name, properties, card);                                                                  \
    if (!status && card_total != UINT64_MAX) memcpy(properties + TOTAL_MEMORY_AT, &card_total, sizeof card_total); \
    return status;                                                                                                 \
  }
SHOWING_TOTAL(cudaGetDeviceProperties)
SHOWING_TOTAL(cudaGetDeviceProperties_v2)
