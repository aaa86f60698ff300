/* Allocations that are given as a shape: rows with a pitch, and arrays for textures. */
#include "limits.h"

enum { PITCH = 512 };

typedef struct { size_t width, height, depth; } extent;

static uint64_t pitched(size_t width, uint64_t rows) { return product(rounded_up(width, PITCH), rows); }

int cudaMallocPitch(void **address, size_t *pitch, size_t width, size_t height) {
  BOOKED_ON_CARD(current_card(), pitched(width, height), PASS_ON(cudaMallocPitch, address, pitch, width, height), *address);
}

/* A cudaPitchedPtr begins with its address. */
int cudaMalloc3D(void **address, extent shape) {
  uint64_t size = pitched(shape.width, product(shape.height, shape.depth));
  BOOKED_ON_CARD(current_card(), size, PASS_ON(cudaMalloc3D, address, shape), *address);
}

int cuMemAllocPitch_v2(void **address, size_t *pitch, size_t width, size_t height, unsigned element) {
  BOOKED_ON_CARD(context_card(), pitched(width, height), PASS_ON(cuMemAllocPitch_v2, address, pitch, width, height, element), *address);
}

/* ---- arrays: their layout is the driver's secret, so its padding is not counted ---- */

typedef struct { int x, y, z, w, kind; } channel_bits;
typedef struct { size_t width, height; int format; unsigned channels; } flat_array;
typedef struct { extent shape; int format; unsigned channels, flags; } deep_array;

static size_t side(size_t length, unsigned level) { return level < 64 && length >> level ? length >> level : 1; }

static claim array(int card, extent shape, uint64_t element, unsigned levels, unsigned flags) {
  enum { LAYERED = 1, CUBEMAP = 4, SPARSE = 0x40, DEFERRED = 0x80 };
  uint64_t size = 0;
  /* A sparse or deferred array gets its pages from cuMemCreate. */
  for (unsigned level = 0; !(flags & (SPARSE | DEFERRED)) && (!level || level < levels) && level < 64; level++) {
    size_t depth = side(shape.depth, flags & (LAYERED | CUBEMAP) ? 0 : level);
    size += product(product(side(shape.width, level), side(shape.height, level)), product(depth, element));
  }
  claim wanted = on_card(card, size, NULL);
  if (size < PAGE) wanted.size = size;
  return wanted.outside = 1, wanted;
}

static uint64_t runtime_element(const channel_bits *bits) { return bits ? (bits->x + bits->y + bits->z + bits->w) / 8 : 0; }

static uint64_t driver_element(int format, unsigned channels) {
  enum { UINT16 = 0x02, UINT32 = 0x03, INT16 = 0x09, INT32 = 0x0a, HALF = 0x10, FLOAT = 0x20 };
  return channels * (format == UINT32 || format == INT32 || format == FLOAT ? 4 : format == UINT16 || format == INT16 || format == HALF ? 2 : 1);
}

static claim driver_array(const deep_array *kind, unsigned levels) {
  return array(context_card(), kind->shape, driver_element(kind->format, kind->channels), levels, kind->flags);
}

int cudaMallocArray(void **made, const channel_bits *bits, size_t width, size_t height, unsigned flags) {
  BOOKED(array(current_card(), (extent){width, height, 0}, runtime_element(bits), 1, flags),
         PASS_ON(cudaMallocArray, made, bits, width, height, flags), ADDRESSES, *made);
}

int cudaMalloc3DArray(void **made, const channel_bits *bits, extent shape, unsigned flags) {
  BOOKED(array(current_card(), shape, runtime_element(bits), 1, flags),
         PASS_ON(cudaMalloc3DArray, made, bits, shape, flags), ADDRESSES, *made);
}

int cudaMallocMipmappedArray(void **made, const channel_bits *bits, extent shape, unsigned levels, unsigned flags) {
  BOOKED(array(current_card(), shape, runtime_element(bits), levels, flags),
         PASS_ON(cudaMallocMipmappedArray, made, bits, shape, levels, flags), ADDRESSES, *made);
}

int cuArrayCreate_v2(void **made, const flat_array *kind) {
  BOOKED(driver_array(&(deep_array){{kind->width, kind->height, 0}, kind->format, kind->channels, 0}, 1),
         PASS_ON(cuArrayCreate_v2, made, kind), ADDRESSES, *made);
}

int cuArray3DCreate_v2(void **made, const deep_array *kind) {
  BOOKED(driver_array(kind, 1), PASS_ON(cuArray3DCreate_v2, made, kind), ADDRESSES, *made);
}

int cuMipmappedArrayCreate(void **made, const deep_array *kind, unsigned levels) {
  BOOKED(driver_array(kind, levels), PASS_ON(cuMipmappedArrayCreate, made, kind, levels), ADDRESSES, *made);
}

RELEASING(cudaFreeArray)
RELEASING(cudaFreeMipmappedArray)
RELEASING(cuArrayDestroy)
RELEASING(cuMipmappedArrayDestroy)

WITHOUT_SUFFIX(cuMemAllocPitch);
WITHOUT_SUFFIX(cuArrayCreate);
WITHOUT_SUFFIX(cuArray3DCreate);
