/* Which streams are being captured into a graph, and what may not be done meanwhile.
 * torch's allocator asks, to serve a graph from its own pool. The graph itself holds nothing here. */
#include "virtual.h"
#include <pthread.h>

enum { NOT_CAPTURING, ACTIVE, INVALIDATED };
enum { ILLEGAL_STATE = 401 };

typedef struct { uint64_t id; void *origin, *graph; int status; } capture;
/* A stream that is part of a capture, or an event that was last recorded in one. */
typedef struct member { void *handle; capture *of; struct member *next; } member;

static member *members;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* How often the host has waited for the card. Read by probe/device/streams.py. */
uint64_t oombench_waits;

static int unlocking(int status) { return pthread_mutex_unlock(&lock), status ? last_error = status : status; }

static capture *capture_of(const void *handle) {
  for (member *each = members; each; each = each->next)
    if (each->handle == handle) return each->of;
  return NULL;
}

static void drop(const void *handle, const capture *whole) {
  for (member **link = &members, *each; (each = *link);) {
    if (whole ? each->of == whole : each->handle == handle) *link = each->next, free(each);
    else link = &each->next;
  }
}

static void join(void *handle, capture *joined) {
  member *added = malloc(sizeof *added);
  *added = (member){handle, joined, members};
  members = added;
}

int cudaStreamBeginCapture(void *stream, int mode) {
  static uint64_t last_id;
  pthread_mutex_lock(&lock);
  if (!stream) return unlocking(UNSUPPORTED_IN_CAPTURE);
  if (capture_of(stream)) return unlocking(ILLEGAL_STATE);
  capture *begun = malloc(sizeof *begun);
  *begun = (capture){++last_id, stream, new_handle(), ACTIVE};
  join(stream, begun);
  return unlocking(SUCCESS);
}

int cudaStreamEndCapture(void *stream, void **graph) {
  pthread_mutex_lock(&lock);
  capture *ended = capture_of(stream);
  if (!ended || ended->origin != stream) return unlocking(ILLEGAL_STATE);
  int status = ended->status == ACTIVE ? SUCCESS : CAPTURE_INVALIDATED;
  *graph = status ? NULL : ended->graph;
  drop(NULL, ended);
  free(ended);
  return unlocking(status);
}

/* A stream joins a capture by waiting for one of its events. */
int cudaEventRecord(void *event, void *stream) {
  pthread_mutex_lock(&lock);
  drop(event, NULL);
  if (capture_of(stream)) join(event, capture_of(stream));
  return unlocking(SUCCESS);
}

int cudaStreamWaitEvent(void *stream, void *event, unsigned flags) {
  pthread_mutex_lock(&lock);
  if (stream && capture_of(event) && !capture_of(stream)) join(stream, capture_of(event));
  return unlocking(SUCCESS);
}

static int describe(void *stream, int *status, uint64_t *id, void **graph, void **dependencies, void **edges, size_t *count) {
  pthread_mutex_lock(&lock);
  const capture *found = capture_of(stream);
  *status = found ? found->status : NOT_CAPTURING;
  if (found && id) *id = found->id;
  if (found && graph) *graph = found->graph;
  if (found && dependencies) *dependencies = NULL;
  if (found && edges) *edges = NULL;
  if (found && count) *count = 0;
  return unlocking(SUCCESS);
}

int cudaStreamIsCapturing(void *stream, int *status) { return describe(stream, status, NULL, NULL, NULL, NULL, NULL); }

int is_capturing(void *stream) {
  int status;
  return cudaStreamIsCapturing(stream, &status), status;
}

int cudaStreamGetCaptureInfo_v2(void *stream, int *status, uint64_t *id, void **graph, void **dependencies, size_t *count) {
  return describe(stream, status, id, graph, dependencies, NULL, count);
}

SAME_AS(describe, cudaStreamGetCaptureInfo_v3);
#if CUDA_VERSION >= 13000
SAME_AS(describe, cudaStreamGetCaptureInfo);
#else
int cudaStreamGetCaptureInfo(void *stream, int *status, uint64_t *id) { return describe(stream, status, id, NULL, NULL, NULL, NULL); }
#endif

/* torch warns of a graph without nodes. Whoever asks for the nodes themselves gets none. */
int cudaGraphGetNodes(void *graph, void **nodes, size_t *count) {
  return *count = !nodes, nodes ? not_understood("cudaGraphGetNodes") : SUCCESS;
}

/* Captured work does not run, so waiting for it is an error that spoils the capture. */
int wait_for(const void *handle, int everything) {
  pthread_mutex_lock(&lock);
  capture *spoilt = everything && members ? members->of : capture_of(handle);
  if (spoilt) return spoilt->status = INVALIDATED, unlocking(UNSUPPORTED_IN_CAPTURE);
  oombench_waits++;
  return unlocking(SUCCESS);
}

SAME_AS(cudaStreamBeginCapture, cuStreamBeginCapture);
SAME_AS(cudaStreamBeginCapture, cuStreamBeginCapture_v2);
SAME_AS(cudaStreamEndCapture, cuStreamEndCapture);
SAME_AS(cudaStreamIsCapturing, cuStreamIsCapturing);
SAME_AS(cudaStreamGetCaptureInfo_v2, cuStreamGetCaptureInfo_v2);
SAME_AS(describe, cuStreamGetCaptureInfo_v3);
SAME_AS(cudaEventRecord, cudaEventRecordWithFlags);
SAME_AS(cudaEventRecord, cuEventRecord);
SAME_AS(cudaStreamWaitEvent, cuStreamWaitEvent);
