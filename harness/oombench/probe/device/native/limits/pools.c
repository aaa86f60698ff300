/* Memory pools, which serve cudaMallocAsync. A pool is charged what it says that it has reserved.
 * The runtime and the driver share their handles of pools and streams, so the driver is asked for both. */
#include "limits.h"
#include <pthread.h>

enum { RESERVED = 5, USED = 7 }; /* of CUmemPool_attribute */
#define PER_THREAD_STREAM ((void *)2)

int cuDeviceGetMemPool(void **handle, int card);
int cuMemPoolGetAttribute(void *handle, int attribute, uint64_t *value);
int cuMemPoolTrimTo(void *handle, size_t kept);
int cuMemFreeAsync(void *address, void *stream);
int cuStreamIsCapturing(void *stream, int *status);
int cuCtxSynchronize(void);

typedef struct pool { void *handle; claim reserved; struct pool *next; } pool;

static pool *pools;
static struct { uint64_t live, reserved; } graphs[MAX_CARDS];
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void start_empty(void) {
  pools = NULL;
  memset(graphs, 0, sizeof graphs);
  lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, start_empty); }

static uint64_t figure(const pool *asked, int attribute) {
  uint64_t value = 0;
  PASS_ON(cuMemPoolGetAttribute, asked->handle, attribute, &value);
  return value;
}

static pool *pool_of(void *handle, claim if_new) {
  for (pool *each = pools; each; each = each->next)
    if (each->handle == handle) return each;
  pool *added = malloc(sizeof *added);
  if_new.size = if_new.asked = 0;
  *added = (pool){handle, if_new, pools};
  return pools = added;
}

/* Brings the charge to `now`. False if the card has no room for that. */
static int resize(claim *reserved, uint64_t now) {
  claim change = *reserved;
  change.size = now > reserved->size ? now - reserved->size : reserved->size - now;
  if (now > reserved->size && !charge(&change)) return 0;
  if (change.size) (now > reserved->size ? confirm : refund)(&change);
  return reserved->size = now, 1;
}

static int follow(pool *followed) { return resize(&followed->reserved, figure(followed, RESERVED)); }

/* A pool may give memory back whenever the host waits for the card. */
void follow_pools(void) {
  pthread_mutex_lock(&lock);
  for (pool *each = pools; each; each = each->next) follow(each);
  pthread_mutex_unlock(&lock);
}

/* True if the card has pools. */
static int trim_pools(int card) {
  int found = 0;
  pthread_mutex_lock(&lock);
  for (pool *each = pools; each; each = each->next) {
    if (each->reserved.kind != DEVICE || each->reserved.card != card) continue;
    if (!found++) PASS_ON(cuCtxSynchronize); /* a block is free only once its stream has come that far */
    PASS_ON(cuMemPoolTrimTo, each->handle, 0);
    follow(each);
  }
  pthread_mutex_unlock(&lock);
  return found;
}

/* The driver takes back what memory pools do not use before it refuses. */
int granted(const claim *wanted) {
  return charge(wanted) || (wanted->kind == DEVICE && trim_pools(wanted->card) && charge(wanted));
}

/* ---- one allocation ---- */

typedef struct { claim wanted; void *stream; pool *from; /* none in a graph */ } request;

/* Spares a real card the attempts that cannot fit. */
static int may_fit(const request *made) {
  uint64_t reserved = made->from->reserved.size, used = figure(made->from, USED), idle = reserved > used ? reserved - used : 0;
  claim least = made->wanted;
  least.size = least.asked > idle ? least.asked - idle : 0;
  return !least.size || (granted(&least) && (cancel(&least), 1));
}

/* The driver keeps as much for graphs as their allocations have needed at once. */
static int fits_in_graph(const claim *wanted) {
  __typeof__(*graphs) *memory = &graphs[wanted->card];
  uint64_t needed = rounded_up(memory->live + wanted->asked, PAGE);
  claim more = *wanted;
  more.asked = 0;
  more.size = needed > memory->reserved ? needed - memory->reserved : 0;
  if (!granted(&more)) return 0;
  confirm(&more);
  return memory->reserved += more.size, 1;
}

/* Takes the lock, which `finish` gives back. */
static int begin(request *made, void *handle) {
  int capturing = 0;
  pthread_mutex_lock(&lock);
  PASS_ON(cuStreamIsCapturing, made->stream, &capturing);
  if (capturing) return fits_in_graph(&made->wanted);
  if (!handle) PASS_ON(cuDeviceGetMemPool, &handle, made->wanted.card);
  made->from = pool_of(handle, made->wanted);
  made->wanted.kind = made->from->reserved.kind;
  made->wanted.card = made->from->reserved.card;
  return may_fit(made);
}

static int has_grown_within_limit(const request *made, void *address) {
  if (follow(made->from) || (trim_pools(made->wanted.card) && follow(made->from))) return 1;
  PASS_ON(cuMemFreeAsync, address, made->stream);
  trim_pools(made->wanted.card);
  return 0;
}

static int finish(request *made, int fits, int status, void **address) {
  claim *wanted = &made->wanted;
  if (fits && !status && wanted->asked && (!made->from || (fits = has_grown_within_limit(made, *address)))) {
    uint64_t *tally = made->from ? NULL : &graphs[wanted->card].live;
    if (tally) __atomic_add_fetch(tally, wanted->asked, __ATOMIC_SEQ_CST);
    wanted->size = 0;
    keep((booking){.table = ADDRESSES, .key = (uintptr_t)*address, .claimed = *wanted, .tally = tally});
  }
  pthread_mutex_unlock(&lock);
  return !fits || status == OUT_OF_MEMORY ? refuse(wanted, fits) : status;
}

#define POOLED(card, handle, default_stream, call)                                       \
  if (passing_on) return call;                                                           \
  request made = {on_card(card, size, CALLER), stream ? stream : default_stream, NULL};  \
  int fits = begin(&made, handle);                                                       \
  return finish(&made, fits, fits ? call : 0, address)

#define STREAM_ORDERED(allocate, from_pool, give_back, card, default_stream)                    \
  int allocate(void **address, size_t size, void *stream) {                                     \
    POOLED(card, NULL, default_stream, PASS_ON(allocate, address, size, stream));               \
  }                                                                                             \
  int from_pool(void **address, size_t size, void *handle, void *stream) {                      \
    POOLED(card, handle, default_stream, PASS_ON(from_pool, address, size, handle, stream));    \
  }                                                                                             \
  int give_back(void *address, void *stream) {                                                  \
    if (!passing_on) release(ADDRESSES, (uintptr_t)address);                                    \
    return PASS_ON(give_back, address, stream);                                                 \
  }
STREAM_ORDERED(cudaMallocAsync, cudaMallocFromPoolAsync, cudaFreeAsync, current_card(), NULL)
STREAM_ORDERED(cuMemAllocAsync, cuMemAllocFromPoolAsync, cuMemFreeAsync, context_card(), NULL)
STREAM_ORDERED(cudaMallocAsync_ptsz, cudaMallocFromPoolAsync_ptsz, cudaFreeAsync_ptsz, current_card(), PER_THREAD_STREAM)
STREAM_ORDERED(cuMemAllocAsync_ptsz, cuMemAllocFromPoolAsync_ptsz, cuMemFreeAsync_ptsz, context_card(), PER_THREAD_STREAM)

/* ---- a pool's life ---- */

static int created(int status, void **handle, const placement *where, const void *caller) {
  if (status || passing_on) return status;
  pthread_mutex_lock(&lock);
  pool_of(*handle, where->location_type == ON_A_CARD ? on_card(where->card, 0, caller) : on_host(PINNED, 0));
  pthread_mutex_unlock(&lock);
  return status;
}

/* A pool that is destroyed while in use keeps that memory, and can no longer be asked. It stays charged. */
static void destroying(void *handle) {
  pthread_mutex_lock(&lock);
  for (pool **link = &pools, *each; (each = *link); link = &each->next) {
    if (each->handle != handle) continue;
    PASS_ON(cuCtxSynchronize);
    resize(&each->reserved, rounded_up(figure(each, USED), PAGE));
    *link = each->next;
    free(each);
    break;
  }
  pthread_mutex_unlock(&lock);
}

#define POOL_LIFE(create, trim, destroy)                                                                                  \
  int create(void **handle, const placement *where) { return created(PASS_ON(create, handle, where), handle, where, CALLER); } \
  int destroy(void *handle) { return destroying(handle), PASS_ON(destroy, handle); }                                      \
  int trim(void *handle, size_t kept) {                                                                                   \
    int status = PASS_ON(trim, handle, kept);                                                                             \
    return follow_pools(), status;                                                                                        \
  }
POOL_LIFE(cudaMemPoolCreate, cudaMemPoolTrimTo, cudaMemPoolDestroy)
POOL_LIFE(cuMemPoolCreate, cuMemPoolTrimTo, cuMemPoolDestroy)
