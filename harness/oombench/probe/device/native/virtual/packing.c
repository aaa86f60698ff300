/* Allocations of less than 2 MiB share pages, as the driver's do. The caller lets one thread in at a time. */
#include "virtual.h"

enum { UNITS = 2 * MiB / ALIGNMENT };

struct page {
  char *start;
  int card, is_charged, free_units;
  uint16_t lengths[UNITS]; /* in units, where an allocation begins */
  page *next;
};

static page *pages;

page *new_page(char *start, int card, int is_charged) {
  page *added = malloc(sizeof *added), **link = &pages;
  *added = (page){.start = start, .card = card, .is_charged = is_charged, .free_units = UNITS};
  while (*link) link = &(*link)->next;
  return *link = added;
}

/* Takes the first gap that is large enough. NULL if there is none. */
void *pack(size_t size, int card, int is_charged) {
  int units = rounded_up(size, ALIGNMENT) / ALIGNMENT;
  for (page *each = pages; each; each = each->next) {
    if (each->card != card || each->is_charged != is_charged || each->free_units < units) continue;
    for (int gap = 0, at = 0; at < UNITS;) {
      if (each->lengths[at]) gap = at += each->lengths[at];
      else if (++at - gap == units) return each->lengths[gap] = units, each->free_units -= units, each->start + gap * ALIGNMENT;
    }
  }
  return NULL;
}

/* True if that left the page empty. It is then forgotten. */
int unpack(page *owner, const char *address) {
  uint16_t *length = &owner->lengths[(address - owner->start) / ALIGNMENT];
  owner->free_units += *length;
  *length = 0;
  if (owner->free_units < UNITS) return 0;
  page **link = &pages;
  while (*link != owner) link = &(*link)->next;
  *link = owner->next;
  return free(owner), 1;
}
