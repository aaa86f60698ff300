"""Calls flash-attn in many ways, and writes what each call took: its peak, its total, and how many allocations."""

import inspect
import json
import sys
from pathlib import Path

import flash_attn
import torch


def tensor(*shape):
    return torch.empty(*shape, dtype=torch.bfloat16, device="cuda", requires_grad=True)


def dense(batch, queries, keys, heads, shared, size, **options):
    inputs = tensor(batch, queries, heads, size), *(tensor(batch, keys, shared, size) for _ in "kv")
    return flash_attn.flash_attn_func, inputs, options


def one_tensor(batch, tokens, heads, size):
    return flash_attn.flash_attn_qkvpacked_func, [tensor(batch, tokens, 3, heads, size)], {}


def ragged(queries, keys, heads, shared, size, **options):
    inputs = tensor(sum(queries), heads, size), *(tensor(sum(keys), shared, size) for _ in "kv")
    starts = [torch.tensor([0, *lengths]).cumsum(0).int().cuda() for lengths in (queries, keys)]
    return flash_attn.flash_attn_varlen_func, [*inputs, *starts, max(queries), max(keys)], options


def cached(batch, queries, keys, heads, shared, size, pages=0, **options):
    cache = (batch * pages, 256, shared, size) if pages else (batch, keys, shared, size)
    new = [tensor(batch, queries, shared, size) for _ in "kv"]
    inputs = [each.detach() for each in (tensor(batch, queries, heads, size), tensor(*cache), tensor(*cache), *new)]
    options["cache_seqlens"] = torch.full([batch], 100, dtype=torch.int32, device="cuda")
    if pages:
        options["block_table"] = torch.arange(batch * pages, dtype=torch.int32, device="cuda").view(batch, pages)
    return getattr(flash_attn, "flash_attn_with_kvcache", None), inputs, options


LENGTHS = [1500, 33, 700]
CALLS = {
    "dense": lambda: dense(2, 1000, 1000, 16, 16, 128),
    "grouped": lambda: dense(2, 1000, 1000, 32, 8, 128),
    "dropout": lambda: dense(1, 300, 3000, 4, 2, 64, dropout_p=0.1),
    "probabilities": lambda: dense(1, 300, 500, 4, 4, 64, dropout_p=0.1, return_attn_probs=True),
    "deterministic": lambda: dense(2, 1000, 1000, 8, 2, 64, deterministic=True),
    "head of 59": lambda: dense(2, 1000, 1000, 16, 4, 59),
    "head of 80": lambda: dense(2, 1000, 1000, 16, 16, 80),
    "head of 160": lambda: dense(2, 1000, 1000, 16, 16, 160),
    "head of 256": lambda: dense(1, 1000, 1000, 8, 4, 256, softcap=50.0),
    "one tensor": lambda: one_tensor(2, 1000, 16, 64),
    "split keys": lambda: dense(1, 200, 8000, 4, 2, 128),
    "one token": lambda: dense(3, 1, 5000, 32, 8, 128),
    "one token in a window": lambda: dense(3, 1, 5000, 32, 8, 128, window_size=(512, 0)),
    "ragged": lambda: ragged(LENGTHS, LENGTHS, 16, 16, 64),
    "ragged and grouped": lambda: ragged(LENGTHS, LENGTHS, 14, 2, 64, dropout_p=0.1),
    "ragged and deterministic": lambda: ragged(LENGTHS, LENGTHS, 8, 4, 100, deterministic=True),
    "ragged, one token": lambda: ragged([1, 1, 1], LENGTHS, 32, 8, 128),
    "cache": lambda: cached(2, 1, 4096, 32, 8, 128),
    "cache, head of 59": lambda: cached(2, 5, 4096, 8, 8, 59, num_splits=3),
    "paged cache": lambda: cached(2, 1, 0, 32, 8, 128, pages=16),
}


def taken(action):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()
    result = action()
    after = torch.cuda.memory_stats()
    peak = after["allocated_bytes.all.peak"] - before["allocated_bytes.all.current"]
    return result, [
        peak,
        *(after[key] - before[key] for key in ("requested_bytes.all.allocated", "allocation.all.allocated")),
    ]


def measure(function, inputs, options):
    if not function or set(options) - set(inspect.signature(function).parameters):
        return None  # this release does not offer it
    out, forward = taken(lambda: function(*inputs, causal=True, **options))
    out = out[0] if isinstance(out, tuple) else out
    assert (out.shape[:2], out.shape[-1]) == (inputs[0].shape[:2], inputs[0].shape[-1])
    if not out.requires_grad:
        return [forward]
    gradient = torch.empty_like(out)
    return [forward, taken(lambda: out.backward(gradient))[1]]


Path(sys.argv[1]).write_text(json.dumps({name: measure(*make()) for name, make in CALLS.items()}))
