/* Memory pools, which serve cudaMallocAsync.
 *
 * A pool lays its loans out in one range of addresses. It needs every 32 MiB chunk of the range that a loan touches,
 * moves idle chunks to where they are needed, and keeps them until it is trimmed. Only the layout is imitated here: a
 * loan's bytes lie elsewhere. */
#include "virtual.h"
#include <pthread.h>

#define CHUNK (32 * MiB)

typedef struct { void *address; uint64_t size, start, end; } loan;

typedef struct pool {
  int card, is_on_host;
  uint64_t threshold, used, most_used, reserved, most_reserved, extent;
  loan *loans; /* by their start */
  size_t count;
  struct pool *next;
} pool;

static pool *pools, *defaults[MAX_CARDS], *chosen[MAX_CARDS];
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static uint64_t touched(const pool *of) {
  uint64_t sum = 0, counted_to = 0;
  for (const loan *each = of->loans; each < of->loans + of->count; each++) {
    uint64_t from = each->start / CHUNK * CHUNK, to = rounded_up(each->end, CHUNK);
    sum += to - (from > counted_to ? from : counted_to);
    counted_to = to;
  }
  return sum;
}

/* Into the smallest gap that is large enough, or else at the end. Gives the loan's position. */
static size_t lay_out(pool *in, size_t size) {
  uint64_t length = rounded_up(size, ALIGNMENT), smallest = UINT64_MAX;
  size_t best = in->count;
  for (size_t i = 0; i <= in->count; i++) {
    uint64_t gap = (i < in->count ? in->loans[i].start : in->extent) - (i ? in->loans[i - 1].end : 0);
    if (gap >= length && gap < smallest) smallest = gap, best = i;
  }
  in->loans = realloc(in->loans, (in->count + 1) * sizeof(loan));
  memmove(in->loans + best + 1, in->loans + best, (in->count++ - best) * sizeof(loan));
  uint64_t start = best ? in->loans[best - 1].end : 0;
  in->loans[best] = (loan){NULL, size, start, start + length};
  if (start + length > in->extent) in->extent = rounded_up(start + length, CHUNK);
  in->used += size;
  return best;
}

static void take_out(pool *of, size_t position) {
  of->used -= of->loans[position].size;
  memmove(of->loans + position, of->loans + position + 1, (--of->count - position) * sizeof(loan));
}

static int unlocking(int status) { return pthread_mutex_unlock(&lock), status ? last_error = status : status; }

int cudaMemPoolCreate(pool **made, const placement *where) {
  int is_on_host = where->location_type != ON_A_CARD;
  if (!is_on_host && (where->card < 0 || where->card >= card_count())) return last_error = INVALID_DEVICE;
  pthread_mutex_lock(&lock);
  *made = malloc(sizeof **made);
  **made = (pool){.card = is_on_host ? 0 : where->card, .is_on_host = is_on_host, .next = pools};
  pools = *made;
  return unlocking(SUCCESS);
}

int cudaDeviceGetDefaultMemPool(pool **found, int card) {
  if (card < 0 || card >= card_count()) return last_error = INVALID_DEVICE;
  pthread_mutex_lock(&lock);
  if (!defaults[card]) cudaMemPoolCreate(&defaults[card], &(placement){.location_type = ON_A_CARD, .card = card});
  *found = defaults[card];
  return unlocking(SUCCESS);
}

int cudaDeviceGetMemPool(pool **found, int card) {
  int status = cudaDeviceGetDefaultMemPool(found, card);
  if (!status && chosen[card]) *found = chosen[card];
  return status;
}

int cudaDeviceSetMemPool(int card, pool *wanted) {
  return card == wanted->card ? (chosen[card] = wanted, SUCCESS) : (last_error = INVALID_VALUE);
}

int cudaMemPoolTrimTo(pool *trimmed, size_t kept) {
  pthread_mutex_lock(&lock);
  if (kept < trimmed->reserved) {
    uint64_t in_use = touched(trimmed), needed = kept > in_use ? rounded_up(kept, CHUNK) : in_use;
    if (!trimmed->is_on_host) give_to_card(trimmed->card, trimmed->reserved - needed);
    trimmed->reserved = needed;
  }
  return unlocking(SUCCESS);
}

/* Idle pools are trimmed whenever the host waits for the card. */
static int release_idle_pools(void) {
  for (pool *each = pools; each; each = each->next) cudaMemPoolTrimTo(each, each->threshold);
  return SUCCESS;
}

int cudaStreamSynchronize(void *stream) { return wait_for(stream, 0) ?: release_idle_pools(); }
int cudaDeviceSynchronize(void) { return wait_for(NULL, 1) ?: release_idle_pools(); }

SAME_AS(cudaStreamSynchronize, cudaEventSynchronize);
SAME_AS(cudaStreamSynchronize, cuStreamSynchronize);
SAME_AS(cudaStreamSynchronize, cuEventSynchronize);
SAME_AS(cudaDeviceSynchronize, cuCtxSynchronize);

int cudaMemPoolDestroy(pool *destroyed) {
  if (chosen[destroyed->card] == destroyed) chosen[destroyed->card] = NULL;
  return cudaMemPoolTrimTo(destroyed, destroyed->threshold = 0);
}

int cudaMallocFromPoolAsync(void **address, size_t size, pool *from, void *stream) {
  if (!size || is_capturing(stream)) return map_uncharged(address, size, from->card); /* a graph has its own memory */
  if (!from->is_on_host && size > card_memory()) return last_error = OUT_OF_MEMORY;
  pthread_mutex_lock(&lock);
  size_t position = lay_out(from, size);
  uint64_t needed = touched(from), more = needed > from->reserved ? needed - from->reserved : 0;
  int status = from->is_on_host || take_from_card(from->card, more) ? SUCCESS : OUT_OF_MEMORY;
  if (!status) from->reserved += more, status = map_uncharged(address, size, from->card);
  if (status) return take_out(from, position), unlocking(status);
  from->loans[position].address = *address;
  if (from->used > from->most_used) from->most_used = from->used;
  if (from->reserved > from->most_reserved) from->most_reserved = from->reserved;
  return unlocking(SUCCESS);
}

int cudaMallocAsync(void **address, size_t size, void *stream) {
  pool *from;
  return cudaDeviceGetMemPool(&from, current_card) ?: cudaMallocFromPoolAsync(address, size, from, stream);
}

int cudaFree(void *address) {
  pthread_mutex_lock(&lock);
  for (pool *each = pools; each; each = each->next)
    for (size_t i = 0; i < each->count; i++)
      if (each->loans[i].address == address) take_out(each, i);
  pthread_mutex_unlock(&lock);
  return unmap(address), SUCCESS;
}

SAME_AS(cudaFree, cudaFreeAsync);
SAME_AS(cudaFree, cudaFreeHost);
SAME_AS(cudaFree, cuMemFree);
SAME_AS(cudaFree, cuMemFree_v2);
SAME_AS(cudaFree, cuMemFreeHost);

enum { THRESHOLD = 4, RESERVED, MOST_RESERVED, USED, MOST_USED }; /* those before are switches for reuse */

int cudaMemPoolGetAttribute(const pool *asked, int attribute, void *value) {
  const uint64_t figures[] = {asked->threshold, asked->reserved, asked->most_reserved, asked->used, asked->most_used};
  if (attribute > MOST_USED) return not_understood("cudaMemPoolGetAttribute");
  if (attribute < THRESHOLD) *(int *)value = 1;
  else *(uint64_t *)value = figures[attribute - THRESHOLD];
  return SUCCESS;
}

int cudaMemPoolSetAttribute(pool *changed, int attribute, const void *value) {
  if (attribute == THRESHOLD) changed->threshold = *(const uint64_t *)value;
  if (attribute == MOST_RESERVED) changed->most_reserved = changed->reserved;
  if (attribute == MOST_USED) changed->most_used = changed->used;
  return SUCCESS;
}

/* native/limits/ counts graphs' memory, and the probe reads that. */
int cudaDeviceGetGraphMemAttribute(int card, int attribute, uint64_t *value) { return *value = 0, SUCCESS; }

SAME_AS(cudaMemPoolCreate, cuMemPoolCreate);
SAME_AS(cudaMemPoolDestroy, cuMemPoolDestroy);
SAME_AS(cudaMemPoolTrimTo, cuMemPoolTrimTo);
SAME_AS(cudaMemPoolGetAttribute, cuMemPoolGetAttribute);
SAME_AS(cudaMemPoolSetAttribute, cuMemPoolSetAttribute);
SAME_AS(cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool);
SAME_AS(cudaDeviceGetMemPool, cuDeviceGetMemPool);
SAME_AS(cudaDeviceSetMemPool, cuDeviceSetMemPool);

#define IN_EVERY_FORM(runtime, driver) \
  SAME_AS(runtime, runtime##_ptsz);    \
  SAME_AS(runtime, driver);            \
  SAME_AS(runtime, driver##_ptsz)
IN_EVERY_FORM(cudaMallocAsync, cuMemAllocAsync);
IN_EVERY_FORM(cudaMallocFromPoolAsync, cuMemAllocFromPoolAsync);
IN_EVERY_FORM(cudaFreeAsync, cuMemFreeAsync);
