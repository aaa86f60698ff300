/* A fork that takes its parent's place on the virtual device, where a card's state is only this process's memory.
 * Any other fork starts with an empty ledger, and torch refuses it the card, as on a real one. */
#include "limits.h"
#include <unistd.h>

typedef void (*handler)(void);

static handler refusals[16];
static size_t count;

static void refuse_the_card(void) {
  for (size_t i = 0; i < count && !is_cloning; i++) refusals[i]();
}

/* What pthread_atfork calls. */
int __register_atfork(handler before, handler in_parent, handler in_child, void *library) {
  static const char *const torch[] = {"libtorch_python", NULL};
  if (in_child && count < sizeof refusals / sizeof *refusals && is_in_library(in_child, torch)) {
    refusals[count++] = in_child;
    in_child = count == 1 ? refuse_the_card : NULL;
  }
  return ((__typeof__(__register_atfork) *)next_function("__register_atfork"))(before, in_parent, in_child, library);
}

int oombench_clone(void) {
  forget_shared_ledger(); /* or the parent's context would count beside the clone's */
  is_cloning = 1;
  int clone = fork();
  is_cloning = 0;
  if (!clone) rejoin_shared_ledger();
  return clone;
}
