/* A CUDA device that counts its memory and runs no kernel.
 *
 * One library answers for the runtime, the driver, cuBLAS, cuDNN, NCCL and NVML. It includes no CUDA header, since
 * users have no toolkit: the few layouts that it needs are declared by hand. The build defines CUDA_VERSION, and adds
 * a body for every function that these files leave out (see runner/device/native.py). */
#pragma once
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, NOT_SUPPORTED = 801, MAX_CARDS = 64 };
enum { UNSUPPORTED_IN_CAPTURE = 900, CAPTURE_INVALIDATED = 901 };
#define MiB (1ULL << 20)

extern __thread int current_card, last_error;

/* Each file calls only those before it. */

/* card.c */
uint64_t setting(const char *name);
int card_count(void);
uint64_t card_memory(void);
int cudaDriverGetVersion(int *version);
int cuDeviceGetName(char *name, int size, int card);
int cuDeviceComputeCapability(int *major, int *minor, int card);

/* execution.c */
void *new_handle(void);
int not_understood(const char *function);

/* packing.c */
typedef struct page page;
page *new_page(char *start, int card, int is_charged);
void *pack(size_t size, int card, int is_charged);
int unpack(page *owner, const char *address);

/* memory.c */
uint64_t card_used(int card);
int take_from_card(int card, size_t size);
void give_to_card(int card, size_t size);
int map_uncharged(void **address, size_t size, int card);
void unmap(void *address);
int cudaMalloc(void **address, size_t size);

/* capture.c */
int is_capturing(void *stream);
int wait_for(const void *handle, int everything);

static inline size_t rounded_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

/* The driver's function, or a variant, that does just what another does. */
#define SAME_AS(original, name) extern __typeof__(original) name __attribute__((alias(#original)))

/* CUmemAllocationProp and both kinds of pool properties begin so. */
typedef struct { int type, handle_types, location_type, card; } placement;
enum { ON_A_CARD = 1, ALIGNMENT = 512 };
