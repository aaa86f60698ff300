"""The layouts of 4-bit weights: bitsandbytes', as in unsloth's `-bnb-4bit` checkpoints, and gpt-oss's MXFP4."""

from __future__ import annotations

import json
import math
import struct
from typing import Any

from .shards import Entry

QUANTIZATION_CONFIG = {
    "quant_method": "bitsandbytes",
    "load_in_4bit": True,
    "load_in_8bit": False,
    "bnb_4bit_quant_type": "nf4",
    "bnb_4bit_use_double_quant": True,
    "bnb_4bit_quant_storage": "uint8",
    "llm_int8_skip_modules": None,
}
_BLOCK, _NESTED_BLOCK = 64, 256
_MXFP4_BLOCK = 32


def fused_experts(plain: dict[str, Entry]) -> list[str]:
    """The tensors that hold a matrix for each expert."""
    return [name for name, entry in plain.items() if "experts" in name and len(entry.shape) == 3]


def mxfp4_entries(plain: dict[str, Entry]) -> dict[str, Entry]:
    """Only the experts are packed: two values in a byte, and one exponent for each block."""
    entries = dict(plain)
    for name in fused_experts(plain):
        experts, inputs, outputs = entries.pop(name).shape
        blocks = (experts, outputs, inputs // _MXFP4_BLOCK)
        entries[f"{name}_blocks"] = Entry("U8", (*blocks, _MXFP4_BLOCK // 2))
        entries[f"{name}_scales"] = Entry("U8", blocks, b"", f"{name}_blocks")
    return entries


def quantized_entries(model: Any, plain: dict[str, Entry], dtype: str, config: dict[str, Any]) -> dict[str, Entry]:
    import torch

    skipped = config.get("llm_int8_skip_modules") or []
    linears = {
        f"{name}.weight"
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear)
        and module is not model.get_output_embeddings()
        and not any(f".{part}." in f".{name}." for part in skipped)
    }
    entries = {}
    for name, entry in plain.items():
        entries.update(_packed(name, entry.shape, dtype, config) if name in linears else {name: entry})
    return entries


def _packed(name: str, shape: tuple[int, ...], dtype: str, config: dict[str, Any]) -> dict[str, Entry]:
    count, kind = math.prod(shape), config.get("bnb_4bit_quant_type", "fp4")
    blocks = -(-count // _BLOCK)
    state: dict[str, Any] = {"quant_type": kind, "blocksize": _BLOCK, "dtype": dtype, "shape": shape}
    parts = {"absmax": Entry("F32", (blocks,), b"", name), "quant_map": _code(16, name)}
    if config.get("bnb_4bit_use_double_quant"):
        state.update(nested_blocksize=_NESTED_BLOCK, nested_dtype="float32", nested_offset=0.0)
        parts["absmax"] = Entry("U8", (blocks,), b"", name)
        parts["nested_absmax"] = Entry("F32", (-(-blocks // _NESTED_BLOCK),), b"", name)
        parts["nested_quant_map"] = _code(256, name)
    text = json.dumps(state).encode()
    parts[f"quant_state.bitsandbytes__{kind}"] = Entry("U8", (len(text),), text, name)
    return {name: Entry("U8", ((count + 1) // 2, 1)), **{f"{name}.{part}": entry for part, entry in parts.items()}}


def _code(levels: int, weight: str) -> Entry:
    """An even ladder from -1 to 1; only its size matters."""
    return Entry(
        "F32", (levels,), struct.pack(f"<{levels}f", *(2 * i / (levels - 1) - 1 for i in range(levels))), weight
    )
