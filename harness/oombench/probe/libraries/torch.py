"""torch."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from . import Library
from .arguments import parameters

_PIN = "--set 'requires=[{0}]', or {0} among the `pins` of the case's stack"
LIBRARY = Library(
    # The cudaMallocAsync backend says so when set_per_process_memory_fraction stops it, and then asks CUDA for nothing.
    gives_up=("Allocation on device",),
    tallies=("torch:GradScaler.*", "torch:RemovableHandle.*", "torch:_BatchNorm._buffers"),
    explains=(
        (
            r"module 'torch\.jit' has no attribute 'script'",
            "A library of this stack needs torch.jit.script, which torch 2.16 no longer has. "
            f"Take an earlier torch: {_PIN.format('torch==2.11.0')}.",
        ),
        (
            r"(?s)(Could not load this library|undefined symbol).*torchaudio|torchaudio.*undefined symbol",
            "This torchaudio was built for another torch. Name the one that came with the stack's torch, as in "
            f"{_PIN.format('torchaudio==2.11.0')}.",
        ),
    ),
)


def skipping_saved_values() -> Any:
    """A context in which `torch.save` leaves holes. Before torch 2.5 it writes everything."""
    import torch

    return getattr(torch.serialization, "skip_data", contextlib.nullcontext)()


def record_allocations(limit: int) -> None:
    import torch

    if torch._C._cuda_getAllocatorBackend() != "native" or os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") == "1":
        raise RuntimeError("torch traces only its own allocator, with the cache on. Use that, or leave out --trace.")
    record = torch.cuda.memory._record_memory_history
    if "trace_alloc_max_entries" in parameters(record):
        for card in range(torch.cuda.device_count()):
            record(
                True, record_context=True, trace_alloc_max_entries=limit, trace_alloc_record_context=True, device=card
            )
    else:
        record("all", context="alloc", stacks="python", max_entries=limit)
