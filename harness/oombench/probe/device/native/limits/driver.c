/* The driver's allocations, and what it says of the card's size. Statically linked runtimes end up here too. */
#include "limits.h"

int cuInit(unsigned flags) { return fix_numbering(), PASS_ON(cuInit, flags); }

int cuMemAlloc_v2(void **address, size_t size) {
  BOOKED_ON_CARD(context_card(), size, PASS_ON(cuMemAlloc_v2, address, size), *address);
}

int cuMemAllocManaged(void **address, size_t size, unsigned flags) {
  BOOKED(on_host(MANAGED, size), PASS_ON(cuMemAllocManaged, address, size, flags), ADDRESSES, *address);
}

int cuMemHostAlloc(void **address, size_t size, unsigned flags) {
  BOOKED(on_host(PINNED, size), PASS_ON(cuMemHostAlloc, address, size, flags), ADDRESSES, *address);
}

int cuMemAllocHost_v2(void **address, size_t size) { return cuMemHostAlloc(address, size, 0); }

int cuMemHostRegister_v2(void *address, size_t size, unsigned flags) {
  BOOKED(on_host(PINNED, size), PASS_ON(cuMemHostRegister_v2, address, size, flags), ADDRESSES, address);
}

RELEASING(cuMemFree_v2)
RELEASING(cuMemFreeHost)
RELEASING(cuMemHostUnregister)

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
  int status = PASS_ON(cuMemGetInfo_v2, free_bytes, total_bytes);
  if (status || passing_on || card_total == UINT64_MAX) return status;
  size_t room;
  follow_pools();
  status = free_on_card(context_card(), &room);
  if (free_bytes) *free_bytes = room;
  if (total_bytes) *total_bytes = card_total;
  return status;
}

int cuDeviceTotalMem_v2(size_t *total_bytes, int card) {
  int status = PASS_ON(cuDeviceTotalMem_v2, total_bytes, card);
  if (!status && card_total != UINT64_MAX) *total_bytes = card_total;
  return status;
}

WITHOUT_SUFFIX(cuMemAlloc);
WITHOUT_SUFFIX(cuMemAllocHost);
WITHOUT_SUFFIX(cuMemHostRegister);
WITHOUT_SUFFIX(cuMemFree);
WITHOUT_SUFFIX(cuMemGetInfo);
WITHOUT_SUFFIX(cuDeviceTotalMem);

/* ---- pages that are mapped by hand, as for expandable segments. They live while a handle or a mapping does. ---- */

int cuMemCreate(uint64_t *handle, size_t size, const placement *where, uint64_t flags) {
  BOOKED(where && where->location_type == ON_A_CARD ? on_card(where->card, size, CALLER) : on_host(PINNED, size),
         PASS_ON(cuMemCreate, handle, size, where, flags), HANDLES, *handle);
}

int cuMemRetainAllocationHandle(uint64_t *handle, void *address) {
  int status = PASS_ON(cuMemRetainAllocationHandle, handle, address);
  if (!status) hold(HANDLES, *handle);
  return status;
}

int cuMemRelease(uint64_t handle) { return release(HANDLES, handle), PASS_ON(cuMemRelease, handle); }

int cuMemMap(uintptr_t address, size_t size, size_t offset, uint64_t handle, uint64_t flags) {
  int status = PASS_ON(cuMemMap, address, size, offset, handle, flags);
  if (!status) keep((booking){.table = MAPPINGS, .key = address, .length = size, .backing = hold(HANDLES, handle)});
  return status;
}

int cuMemUnmap(uintptr_t address, size_t size) {
  for (uint64_t done = 0, length; done < size && (length = release(MAPPINGS, address + done));) done += length;
  return PASS_ON(cuMemUnmap, address, size);
}
