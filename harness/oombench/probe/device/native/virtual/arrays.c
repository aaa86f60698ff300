/* Allocations that are given as a shape: rows with a pitch, and arrays for textures. */
#include "virtual.h"

int cudaMallocPitch(void **address, size_t *pitch, size_t width, size_t height) {
  *pitch = rounded_up(width, ALIGNMENT);
  return cudaMalloc(address, *pitch * height);
}

SAME_AS(cudaMallocPitch, cuMemAllocPitch);
SAME_AS(cudaMallocPitch, cuMemAllocPitch_v2);

typedef struct { size_t width, height, depth; } extent;
typedef struct { void *address; size_t pitch, width, height; } pitched_pointer;

int cudaMalloc3D(pitched_pointer *made, extent shape) {
  *made = (pitched_pointer){.width = shape.width, .height = shape.height};
  return cudaMallocPitch(&made->address, &made->pitch, shape.width, shape.height * shape.depth);
}

/* Nothing reads an array here, so it is only a handle. native/limits/ counts its memory. */
int cudaMallocArray(void **made) { return *made = new_handle(), SUCCESS; }
int cudaFreeArray(void *made) { return SUCCESS; }

SAME_AS(cudaMallocArray, cudaMalloc3DArray);
SAME_AS(cudaMallocArray, cudaMallocMipmappedArray);
SAME_AS(cudaMallocArray, cuArrayCreate_v2);
SAME_AS(cudaMallocArray, cuArray3DCreate_v2);
SAME_AS(cudaMallocArray, cuMipmappedArrayCreate);
SAME_AS(cudaFreeArray, cudaFreeMipmappedArray);
SAME_AS(cudaFreeArray, cuArrayDestroy);
SAME_AS(cudaFreeArray, cuMipmappedArrayDestroy);
