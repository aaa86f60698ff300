/* cuDNN's graph API, far enough that torch builds a plan and allocates around it as on a card.
 * A descriptor remembers its attributes. Every graph has one engine, whose workspace probe/device/cudnn.py states. */
#include "virtual.h"

enum { HEURISTIC_RESULTS = 202, CONFIG_WORKSPACE = 303, PLAN_WORKSPACE = 402, ENGINE_COUNT = 802 };
enum { MAX_ATTRIBUTES = 32, INT64 = 3, INT32 = 23 };

typedef struct { int name; int64_t count, values[8]; } attribute;
typedef struct { int count; attribute attributes[MAX_ATTRIBUTES]; } descriptor;

static __thread int64_t next_workspace;

void oombench_set_cudnn_workspace(int64_t bytes) { next_workspace = bytes; }

int cudnnBackendCreateDescriptor(int type, descriptor **created) { return *created = calloc(1, sizeof **created), SUCCESS; }
int cudnnBackendDestroyDescriptor(descriptor *described) { return free(described), SUCCESS; }

int cudnnBackendSetAttribute(descriptor *described, int name, int type, int64_t count, const void *values) {
  if (type != INT64 || count > 8 || described->count == MAX_ATTRIBUTES) return SUCCESS; /* nothing reads the others back */
  attribute *kept = &described->attributes[described->count++];
  *kept = (attribute){.name = name, .count = count};
  memcpy(kept->values, values, count * sizeof(int64_t));
  return SUCCESS;
}

static attribute answer(const descriptor *described, int name, int type) {
  for (int i = 0; i < described->count; i++)
    if (described->attributes[i].name == name) return described->attributes[i];
  switch (name) {
    case CONFIG_WORKSPACE: case PLAN_WORKSPACE: return (attribute){name, 1, {next_workspace}};
    case ENGINE_COUNT: case HEURISTIC_RESULTS: return (attribute){name, 1, {1}};
    default: return (attribute){name, type == INT64 || type == INT32, {0}}; /* zero for a number; an empty list of notes or knobs */
  }
}

int cudnnBackendGetAttribute(const descriptor *described, int name, int type, int64_t wanted, int64_t *count, void *values) {
  attribute found = answer(described, name, type);
  if (count) *count = found.count;
  if (values && type == INT32) *(int32_t *)values = found.values[0];
  if (values && type == INT64) memcpy(values, found.values, (wanted < found.count ? wanted : found.count) * sizeof(int64_t));
  return SUCCESS;
}

int cudnnGetStream(void *handle, void **stream) { return *stream = NULL, SUCCESS; }

/* Batch normalisation needs no scratch memory in its usual layout. The size is each call's last argument. */
typedef void *arg;
int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(arg a, arg b, arg c, arg d, arg e, arg f, arg g, arg h, size_t *size) { return *size = 0, SUCCESS; }
int cudnnGetBatchNormalizationBackwardExWorkspaceSize(arg a, arg b, arg c, arg d, arg e, arg f, arg g, arg h, arg i, arg j, size_t *size) { return *size = 0, SUCCESS; }
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(arg a, arg b, arg c, arg d, arg e, size_t *size) { return *size = 0, SUCCESS; }
