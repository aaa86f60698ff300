/* Which of the cell's cards a process means by its card N, which CUDA_VISIBLE_DEVICES decides. */
#include "limits.h"
#include <stdio.h>

static int numbers[MAX_CARDS], fixed;

static const char *item(const char *list, int position) {
  for (; list && position; position--)
    if ((list = strchr(list, ','))) list++;
  return list ? list + strspn(list, " ") : NULL;
}

static int position_in(const char *variable, const char *name, int may_be_cut_short) {
  size_t length = strcspn(name, ", ");
  const char *each;
  for (int position = 0; length && (each = item(getenv(variable), position)); position++)
    if (!strncmp(each, name, length) && (may_be_cut_short || strcspn(each, ",") == length)) return position;
  return -1;
}

static int number_now(int visible) {
  char own[16];
  snprintf(own, sizeof own, "%d", visible);
  const char *name = item(getenv("CUDA_VISIBLE_DEVICES"), visible);
  if (!name) name = own;
  int is_uuid = !strncmp(name, "GPU-", 4);
  int number = position_in(is_uuid ? "OOMBENCH_GPU_UUIDS" : "OOMBENCH_GPU_INDICES", name, is_uuid);
  if (number < 0) number = *name >= '0' && *name <= '9' ? atoi(name) : visible;
  return (unsigned)number % MAX_CARDS;
}

/* CUDA reads the variable once, when it starts. A launcher changes it afterwards, for its children. */
void fix_numbering(void) {
  if (fixed) return;
  for (int visible = 0; visible < MAX_CARDS; visible++) numbers[visible] = number_now(visible);
  __atomic_store_n(&fixed, 1, __ATOMIC_RELEASE);
}

void forget_numbering(void) { fixed = 0; }

int oombench_cell_card(int visible) { return fixed ? numbers[(unsigned)visible % MAX_CARDS] : number_now(visible); }
