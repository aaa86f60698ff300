/* NVML, which torch asks before CUDA starts and for its OOM messages. A handle is the card's index plus one. */
#include "virtual.h"
#include <stdio.h>
#include <unistd.h>

int nvmlDeviceGetCount_v2(unsigned *count) { return *count = setting("OOMBENCH_VIRTUAL_COUNT"), SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned card, uintptr_t *handle) { return *handle = card + 1, SUCCESS; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, uintptr_t *handle) { return *handle = strtol(strchr(id, ':') + 1, NULL, 16) + 1, SUCCESS; }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return cudaDriverGetVersion(version); }
int nvmlDeviceGetName(uintptr_t handle, char *name, unsigned size) { return cuDeviceGetName(name, size, handle - 1); }
int nvmlDeviceGetCudaComputeCapability(uintptr_t handle, int *major, int *minor) { return cuDeviceComputeCapability(major, minor, handle - 1); }
int nvmlDeviceGetUUID(uintptr_t handle, char *id, unsigned size) { return snprintf(id, size, "GPU-%02x000000-0000-0000-0000-000000000000", (int)handle), SUCCESS; }
const char *nvmlErrorString(int status) { return "not supported by the virtual device"; }

typedef struct { unsigned pid; uint64_t bytes; } process_info;

int nvmlDeviceGetComputeRunningProcesses(uintptr_t handle, unsigned *count, process_info *processes) {
  enum { INSUFFICIENT_SIZE = 7 };
  if (!*count) return *count = 1, INSUFFICIENT_SIZE;
  processes->pid = getpid();
  processes->bytes = card_used(handle - 1) + setting("OOMBENCH_CARD_OVERHEAD");
  return *count = 1, SUCCESS;
}
