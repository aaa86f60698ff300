"""Into how many parts the forward pass splits the keys when there are too few queries to fill the card."""

from __future__ import annotations

import ctypes
import math

_MOST_SPLITS = 128
_QUERIES_A_BLOCK = 64


def count_splits(sequences: int, queries: int, keys: int, head_size: int, slots: int) -> int:
    """The fewest that use the card nearly as well as any. `sequences` counts each head, and `slots` blocks at once."""
    work = sequences * math.ceil(queries / _QUERIES_A_BLOCK)
    if work >= _single(_single(0.8) * slots):
        return 1
    blocks = math.ceil(keys / (256 if head_size <= 64 else 128 if head_size <= 128 else 64))
    use = {
        splits: _single((waves := _single(work * splits / slots)) / math.ceil(waves))
        for splits in range(1, min(_MOST_SPLITS, slots, blocks) + 1)
        if splits == 1 or math.ceil(blocks / splits) != math.ceil(blocks / (splits - 1))
    }
    return next((splits for splits, share in use.items() if share >= 0.85 * max(use.values())), 1)


def _single(number: float) -> float:
    """The extension computes in float32, which decides ties."""
    return ctypes.c_float(number).value
