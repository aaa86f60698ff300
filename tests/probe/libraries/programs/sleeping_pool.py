"""Puts 6 GiB to sleep with vLLM's allocator, takes 7 GiB meanwhile, and wakes up. `keep` leaves no room for that."""

import sys

import torch
from vllm import cumem_allocator

GiB = 2**30
handles = {}
remember, forget = (lambda handle: handles.update({handle[2]: handle})), handles.pop
cumem_allocator.init_module(remember, forget)
allocator = torch.cuda.memory.CUDAPluggableAllocator(cumem_allocator.__file__, "my_malloc", "my_free")
pool = torch.cuda.MemPool(allocator._allocator)
with torch.cuda.use_mem_pool(pool):
    cache = [torch.empty(2 * GiB, dtype=torch.uint8, device="cuda") for _ in range(3)]

for handle in handles.values():
    cumem_allocator.python_unmap_and_release(*handle)
activations = torch.empty(7 * GiB, dtype=torch.uint8, device="cuda")
assert torch.cuda.memory_allocated() == 13 * GiB
if "keep" not in sys.argv:
    del activations
    torch.cuda.empty_cache()
for handle in handles.values():
    cumem_allocator.python_create_and_map(*handle)

# torch needs the allocator to free the pool.
del cache, pool
torch.cuda.empty_cache()
