/* NCCL's communicators. They move nothing: probe/device/collectives.py carries the small values between ranks. */
#include "virtual.h"

typedef struct { int size, rank, card; } communicator;
typedef struct { char bytes[128]; } unique_id;

static int join(communicator **joined, int size, int rank, int card) {
  *joined = malloc(sizeof **joined);
  **joined = (communicator){size, rank, card};
  return SUCCESS;
}

int ncclGetUniqueId(unique_id *id) { return memset(id, 0, sizeof *id), SUCCESS; }

int ncclCommInitAll(communicator **joined, int size, const int *cards) {
  for (int rank = 0; rank < size; rank++) join(&joined[rank], size, rank, cards ? cards[rank] : rank);
  return SUCCESS;
}

#define JOINING(name) \
  int name(communicator **joined, int size, unique_id id, int rank) { return join(joined, size, rank, current_card); }
JOINING(ncclCommInitRank)
JOINING(ncclCommInitRankConfig)

int ncclCommInitRankScalable(communicator **joined, int size, int rank) { return join(joined, size, rank, current_card); }

/* torch passes the new rank as the key, and keeps the new group's size itself. */
int ncclCommSplit(const communicator *parent, int colour, int key, communicator **joined) {
  enum { NO_COLOUR = -1 };
  return colour == NO_COLOUR ? (*joined = NULL, SUCCESS) : join(joined, parent->size, key, parent->card);
}

int ncclCommCount(const communicator *group, int *size) { return *size = group->size, SUCCESS; }
int ncclCommUserRank(const communicator *group, int *rank) { return *rank = group->rank, SUCCESS; }
int ncclCommCuDevice(const communicator *group, int *card) { return *card = group->card, SUCCESS; }
int ncclCommGetAsyncError(const communicator *group, int *error) { return *error = SUCCESS, SUCCESS; }

int ncclCommRegister(const communicator *group, void *start, size_t size, void **handle) { return *handle = new_handle(), SUCCESS; }
int ncclCommDeregister(const communicator *group, void *handle) { return SUCCESS; }
int ncclRedOpCreatePreMulSum(int *operation) { return *operation = 0, SUCCESS; }
int ncclRedOpDestroy(int operation) { return SUCCESS; }
