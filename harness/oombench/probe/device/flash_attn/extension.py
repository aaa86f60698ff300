"""The extension's functions. Each allocates what the real one does, refuses what it refuses, and computes nothing.

Queries, keys and values are (batch, tokens, heads, head size). The `varlen` functions have no batch dimension.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from ... import events
from .release import Release, round_up
from .splitting import count_splits

_RESTATED = (
    "flash-attn's kernels were not compiled. What they allocate was restated from its source, "
    "and no card has confirmed that for this release."
)
_TILE = 128

Arguments = SimpleNamespace
Tensors = SimpleNamespace


def functions(source: str) -> dict[str, Callable[..., Any]]:
    release = Release(source)
    return {name: _entry(release, name) for name in release.functions}


def _entry(release: Release, name: str) -> Callable[..., Any]:
    parameters, unknown = release.parameters(name), release.unknown_allocations()

    def call(*values: Any) -> Any:
        if unknown or name not in _FUNCTIONS:
            events.refuse(
                f"This release of flash-attn allocates what oombench does not know ({', '.join(unknown) or name}). "
                "Pin an earlier release, or run on a GPU with a real build."
            )
        if len(values) != len(parameters):
            raise TypeError(f"{name}(): incompatible function arguments. It takes {', '.join(parameters)}.")
        if not release.was_calibrated:
            events.caveat(_RESTATED)
        given = Arguments(**{**_UNSET, **dict(zip(parameters, values))})
        _check(release, given.q, *((given.kcache, given.vcache) if name == "fwd_kvcache" else (given.k, given.v)))
        _require(not (given.softcap > 0 and given.p_dropout), "Softcapping does not support dropout for now")
        with torch.no_grad(), torch.cuda.device(given.q.device):
            return _FUNCTIONS[name](release, given)

    return call


def _require(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def _check(release: Release, q: Any, k: Any, v: Any) -> None:
    """With the extension's own messages."""
    _require(q.is_cuda and k.is_cuda and v.is_cuda, "q, k and v must be on CUDA")
    card = torch.cuda.get_device_capability(q.device)
    is_too_new = card > (9, 0) and not release.runs_after_hopper
    _require(card >= (8, 0) and not is_too_new, "FlashAttention only supports Ampere GPUs or newer.")
    _require(q.dtype in (torch.float16, torch.bfloat16), "FlashAttention only support fp16 and bf16 data type")
    _require(k.dtype == q.dtype, "query and key must have the same dtype")
    _require(v.dtype == q.dtype, "query and value must have the same dtype")
    _require(q.stride(-1) == k.stride(-1) == v.stride(-1) == 1, "Input tensor must have contiguous last dimension")
    _require(q.shape[-1] <= 256, "FlashAttention forward only supports head dimension at most 256")
    _require(q.shape[-2] % k.shape[-2] == 0, "Number of heads in key/value must divide number of heads in query")
    _require(k.shape[-1] == q.shape[-1] and v.shape == k.shape, "k and v must have one shape, with q's head size")


def _sequences(given: Arguments) -> int:
    for name in ("cu_seqlens_q", "cu_seqlens_k"):
        _require(getattr(given, name).dtype == torch.int32, f"{name} must have dtype int32")
        _require(getattr(given, name).is_cuda, f"{name} must be on CUDA")
    _require(given.cu_seqlens_q.numel() > 1, "batch size must be positive")
    return int(given.cu_seqlens_q.numel() - 1)


def _floats(*shape: int) -> Any:
    return torch.empty(shape, dtype=torch.float32, device="cuda")


def _padded(*tensors: Any) -> list[Any]:
    return [torch.nn.functional.pad(t, (0, -t.shape[-1] % 8)) if t.shape[-1] % 8 else t for t in tensors]


def _multiprocessors() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count)


def _folds(release: Release, function: str, given: Arguments, k: Any, queries: int, keys: float) -> bool:
    has_window = any(0 <= side < keys for side in (given.window_size_left, given.window_size_right))
    is_plain = not (has_window or given.p_dropout or given.alibi_slopes is not None or given.q.shape[-1] % 8)
    return queries == 1 and given.q.shape[-2] > k.shape[-2] and is_plain and release.folds_heads(function, k.shape[-2])


def _folded(q: Any, k: Any) -> Any:
    return q.reshape(-1, k.shape[-2], q.shape[-2] // k.shape[-2], q.shape[-1]).transpose(1, 2)


def _unfolded(tensor: Any, like: Any, k: Any) -> Any:
    """It copies where the strides allow no view."""
    return tensor.reshape(like.shape[0], -1, *k.shape[-2:]).transpose(1, 2).reshape(like.shape)


def _split_buffers(release: Release, given: Arguments, shape: tuple[int, ...], keys: int) -> list[Any]:
    batch, queries, heads, head_size = shape
    if given.p_dropout or not release.splits_keys:
        return []
    slots = _multiprocessors() * release.blocks_per_multiprocessor
    splits = given.num_splits if given.num_splits > 0 else count_splits(batch * heads, queries, keys, head_size, slots)
    if splits == 1:
        return []
    rows = (splits, batch, heads, queries)
    buffers = [_floats(*rows), _floats(*rows, release.accumulated_width(head_size))]
    return buffers if release.keeps_split_buffers else []


def _output(given: Arguments, q: Any) -> Any:
    return given.out.reshape(q.shape) if given.out is not None and given.q.shape[-1] % 8 == 0 else torch.empty_like(q)


def _probabilities(release: Release, given: Arguments, batch: int, queries: int, keys: int) -> Any:
    if not given.return_softmax:
        return None if release.pads_heads else given.q.new_empty(0)
    _require(given.p_dropout, "return_softmax is only supported when p_dropout > 0.0")
    return given.q.new_empty(batch, given.q.shape[-2], round_up(queries, _TILE), round_up(keys, _TILE))


def _results(release: Release, given: Arguments, made: Tensors, folded: bool) -> Any:
    """Only `made` refers to the output, so that one that is copied is freed when the extension would free it."""
    rng_state = torch.empty(2, dtype=torch.int64, device="cuda")
    q, k, v = made.inputs
    whole = made.out if release.pads_heads else None
    if folded:
        made.out = _unfolded(made.out, given.q, k)
        whole = None if whole is None else _unfolded(whole, given.q, k)
        q = _unfolded(q, given.q, k)
    if whole is None:
        return [made.out, made.lse, made.p, rng_state]
    out = made.out[..., : given.q.shape[-1]] if given.q.shape[-1] % 8 else made.out
    return [out, q, k, v, whole, made.lse, made.p, rng_state]


def _forward(release: Release, given: Arguments) -> Any:
    (batch, queries, heads, _), keys = given.q.shape, given.k.shape[1]
    _require(batch, "batch size must be positive")
    folded = _folds(release, "fwd", given, given.k, queries, keys)
    inputs = _padded(_folded(given.q, given.k) if folded else given.q, given.k, given.v)
    made = Tensors(inputs=inputs, out=_output(given, inputs[0]), lse=_floats(batch, heads, queries))
    made.p = _probabilities(release, given, batch, queries, keys)
    made.scratch = _split_buffers(release, given, inputs[0].shape, keys)
    return _results(release, given, made, folded)


def _varlen_forward(release: Release, given: Arguments) -> Any:
    batch, (tokens, heads, _) = _sequences(given), given.q.shape
    queries, keys = int(given.max_seqlen_q), int(given.max_seqlen_k)
    folded = _folds(release, "varlen_fwd", given, given.k, queries, math.inf)
    q, k, v = _padded(_folded(given.q, given.k).flatten(0, 1) if folded else given.q, given.k, given.v)
    made = Tensors(inputs=[q, k, v], out=_output(given, q))
    made.lse = _floats(heads, tokens) if release.packs_lse else _floats(batch, heads, queries)
    made.p = _probabilities(release, given, batch, queries, keys)
    made.scratch = _split_buffers(release, given, (batch, len(q) // batch, *q.shape[1:]), keys) if folded else []
    return _results(release, given, made, folded)


def _forward_with_cache(release: Release, given: Arguments) -> Any:
    batch, queries, heads, head_size = given.q.shape
    keys = given.kcache.shape[1] * (1 if given.block_table is None else given.block_table.shape[1])
    _require(given.block_table is None or given.kcache.shape[1] % 256 == 0, _PAGE_SIZE)
    folded = _folds(release, "fwd_kvcache", given, given.kcache, queries, math.inf)
    q, *_caches = _padded(_folded(given.q, given.kcache) if folded else given.q, given.kcache, given.vcache)
    out, lse = _output(given, q), _floats(batch, heads, queries)
    _appended = _padded(given.k, given.v) if given.k is not None else []
    _held = _split_buffers(release, given, q.shape, keys)
    return [_unfolded(out, given.q, given.kcache) if folded else out[..., :head_size], lse]


def _backward(release: Release, given: Arguments) -> Any:
    batch, queries, heads, _ = given.q.shape
    rows = round_up(queries, _TILE)
    return _gradients(release, given, batch, (batch, heads, rows), batch * rows)


def _varlen_backward(release: Release, given: Arguments) -> Any:
    batch, (tokens, heads, _) = _sequences(given), given.q.shape
    packed, longest = tokens + _TILE * batch, round_up(int(given.max_seqlen_q), _TILE)
    sums = (heads, packed) if release.packs_softmax_d else (batch, heads, longest)
    return _gradients(release, given, batch, sums, packed if release.packs_dq_accum else batch * longest)


def _gradients(release: Release, given: Arguments, batch: int, sums: tuple[int, ...], rows: int) -> Any:
    q, k, (heads, head_size) = given.q, given.k, given.q.shape[-2:]
    if torch.cuda.get_device_capability() not in ((8, 0), (9, 0)):
        refusal = release.refusal_of_wide_heads(head_size, bool(given.p_dropout))
        _require(not refusal, str(refusal))
    pairs = ((given.dq, q), (given.dk, k), (given.dv, given.v))
    dq, dk, dv = (torch.empty_like(like) if gradient is None else gradient for gradient, like in pairs)
    _dout = _padded(given.dout)
    softmax_d = _floats(*sums)
    copies = math.ceil(_multiprocessors() / (batch * heads)) if given.deterministic else 1
    _dq_accum = _floats(copies, rows, heads, release.accumulated_width(head_size))
    if heads != k.shape[-2]:  # each head that shares its keys gets its own gradient of them first
        expanded = [q.new_empty(*k.shape[:-1], heads // k.shape[-2], head_size) for _ in (dk, dv)]
        for each, gradient in zip(expanded, (dk, dv)):
            torch.sum(each, -2, out=gradient)
    return [*(gradient[..., : given.dout.shape[-1]] for gradient in (dq, dk, dv)), softmax_d]


_PAGE_SIZE = "Paged KV cache block size must be divisible by 256"
_UNSET = {
    **dict.fromkeys(("p_dropout", "softcap", "num_splits", "deterministic"), 0),
    **dict.fromkeys(("window_size_left", "window_size_right"), -1),
    **dict.fromkeys(("alibi_slopes", "block_table")),
}
"""For the functions and releases that lack these parameters."""
_FUNCTIONS = {
    "fwd": _forward,
    "varlen_fwd": _varlen_forward,
    "fwd_kvcache": _forward_with_cache,
    "bwd": _backward,
    "varlen_bwd": _varlen_backward,
}
