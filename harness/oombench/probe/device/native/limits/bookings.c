/* Remembers what each address and handle was charged, until nothing holds it any more. */
#include "limits.h"
#include <pthread.h>
#include <search.h>

static void *tables[TABLES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void start_empty(void) {
  memset(tables, 0, sizeof tables);
  pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, start_empty); }

static int compare(const void *a, const void *b) {
  uintptr_t x = ((const booking *)a)->key, y = ((const booking *)b)->key;
  return (x > y) - (x < y);
}

static booking *find(enum table table, uintptr_t key) {
  booking **found = tfind(&(booking){.key = key}, &tables[table], compare);
  return found ? *found : NULL;
}

booking *keep(booking kept) {
  booking *copy = memcpy(malloc(sizeof kept), &kept, sizeof kept);
  copy->holders = 1;
  confirm(&kept.claimed);
  pthread_mutex_lock(&lock);
  booking **place = tsearch(copy, &tables[kept.table], compare), *stale = *place == copy ? NULL : *place;
  *place = copy;
  pthread_mutex_unlock(&lock);
  if (stale) let_go(stale); /* it was freed unseen, as by a reset of the card */
  return copy;
}

booking *hold(enum table table, uintptr_t key) {
  pthread_mutex_lock(&lock);
  booking *found = find(table, key);
  if (found) found->holders++;
  pthread_mutex_unlock(&lock);
  return found;
}

void let_go(booking *held) {
  pthread_mutex_lock(&lock);
  int was_last = !--held->holders;
  if (was_last && find(held->table, held->key) == held) tdelete(held, &tables[held->table], compare);
  pthread_mutex_unlock(&lock);
  if (!was_last) return;
  refund(&held->claimed);
  if (held->tally) __atomic_sub_fetch(held->tally, held->claimed.asked, __ATOMIC_SEQ_CST);
  if (held->backing) let_go(held->backing);
  free(held);
}

/* Gives the booking's length; 0 if there was none. */
uint64_t release(enum table table, uintptr_t key) {
  pthread_mutex_lock(&lock);
  booking *found = find(table, key);
  uint64_t length = found ? found->length : 0;
  pthread_mutex_unlock(&lock);
  if (found) let_go(found);
  return length;
}
