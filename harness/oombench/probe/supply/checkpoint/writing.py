"""Writes a checkpoint that has a model's shape and none of its weights."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from ...libraries.transformers import as_published, checkpoint_tensors, model_class
from ...protocol import WriteCheckpoint
from .processor import write_processor
from .quantized import QUANTIZATION_CONFIG, fused_experts, mxfp4_entries, quantized_entries
from .shards import Entry, write_shards
from .tokenizer import write_stand_in

_STORED_AS = {"float16": "F16", "bfloat16": "BF16", "float32": "F32"}
_EXACT_TYPES = {"torch.int64": "I64", "torch.int32": "I32", "torch.uint8": "U8", "torch.bool": "BOOL"}


class NotImitated(ValueError):
    """No weightless checkpoint would take the memory that the real one takes."""


def write_checkpoint(job: WriteCheckpoint, scratch: Path) -> None:
    out = Path(job.out)
    out.mkdir(parents=True)
    for name in job.files:
        shutil.copyfile(Path(job.shape) / name, out / name)
    facts = json.loads((out / "config.json").read_text(encoding="utf-8-sig"))
    published = facts.pop("quantization_config", None)
    is_mxfp4 = (published or {}).get("quant_method") == "mxfp4"
    if published is not None and not published.get("load_in_4bit") and not is_mxfp4:
        raise NotImitated(
            "Of ready-quantised models, only bitsandbytes' 4-bit ones and gpt-oss are supported. Name the plain model."
        )
    (out / "config.json").write_text(json.dumps(facts, indent=1))
    model = _empty_model(out)
    dtype = _stated_dtype(facts) or ("bfloat16" if is_mxfp4 else "float32")
    tensors = checkpoint_tensors(model)
    quantization = published
    if is_mxfp4 and not job.prequantized:
        entries = mxfp4_entries(_entries(tensors, dtype))
    elif job.prequantized or published is not None:
        quantization = published or {**QUANTIZATION_CONFIG, "bnb_4bit_compute_dtype": dtype}
        if fused_experts(_entries(tensors, dtype)):
            raise NotImitated(
                "This transformers keeps each layer's experts in one tensor, and a 4-bit checkpoint of those is not "
                "imitated. Name the plain model, without `prequantized`."
            )
        entries = quantized_entries(model, _entries(tensors, dtype), dtype, quantization)
    else:
        entries = _entries(as_published(model, tensors), dtype)
    if quantization is not None:
        (out / "config.json").write_text(json.dumps({**facts, "quantization_config": quantization}, indent=1))
    write_shards(out, entries)
    if "vision_config" in facts and not write_processor(out, model.config):
        raise NotImitated(
            f"How many tokens an image takes in a {model.config.model_type} model is not in its config.json. "
            "Put the model's preprocessor_config.json in the same folder."
        )
    if job.stand_in_tokenizer:
        write_stand_in(out, facts, model.get_input_embeddings().weight.shape[0], model.config)


def _stated_dtype(facts: dict[str, Any]) -> str | None:
    """Qwen3-VL states it only for its text model."""
    parts = (facts, facts.get("text_config") or {})
    return next((part[key] for part in parts for key in ("torch_dtype", "dtype") if part.get(key)), None)


def _empty_model(folder: Path) -> Any:
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    architecture = model_class(config)  # imported first: a module's own constants must not land on "meta"
    try:
        with torch.device("meta"):
            model = architecture(config)
    except RuntimeError:  # its constructor reads a value, as Llama 3.1's rotary embedding once did
        with torch.nn.modules.module.register_module_parameter_registration_hook(_on_meta):
            model = architecture(config)
    model.tie_weights()
    return model


def _on_meta(_module: Any, _name: str, weight: Any) -> Any:
    """A weight that is there already is being tied, and must stay the same object."""
    return None if weight is None or weight.is_meta else type(weight)(weight.to("meta"), weight.requires_grad)


def _entries(tensors: dict[str, Any], dtype: str) -> dict[str, Entry]:
    return {
        name: Entry(_EXACT_TYPES.get(str(tensor.dtype), _STORED_AS[dtype]), tuple(tensor.shape))
        for name, tensor in tensors.items()
    }
