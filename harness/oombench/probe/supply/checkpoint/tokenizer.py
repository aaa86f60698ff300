"""A stand-in tokenizer with the model's vocabulary size and special ids.

transformers 5 rebuilds many tokenizers from the vocabulary and merges alone, inside the model's own class. So this is
a real byte-pair vocabulary, in which a space and two letters are one token under byte-level and SentencePiece rules.
"""

from __future__ import annotations

import itertools
import json
import string
from pathlib import Path
from typing import Any

_BYTE_LEVEL_SPACE, _SENTENCEPIECE_SPACE = "Ġ", "▁"
# Config keys that hold a special token's id, and the text that processors look for.
_PLACEHOLDERS = {
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "image_token_index": "<image>",
}
# Tokens that a processor of this model type insists on.
_OWN_NAMES = {
    "mllama": {"image_token_index": "<|image|>"},
    "gemma3": {
        "boi_token_index": "<start_of_image>",
        "eoi_token_index": "<end_of_image>",
        "image_token_index": "<image_soft_token>",
    },
    "gemma4": {
        "boi_token_id": "<|image>",
        "eoi_token_id": "<image|>",
        "image_token_id": "<|image|>",
        "boa_token_id": "<|audio>",
        "eoa_token_id": "<audio|>",
        "audio_token_id": "<|audio|>",
        "video_token_id": "<|video|>",
    },
}
# Programs name these, as with `--eos_token`. No merge leads to them, so they change no text's length.
_OF_TEMPLATES = {
    "qwen": ("<|im_start|>", "<|im_end|>", "<|endoftext|>"),
    "gemma": ("<start_of_turn>", "<end_of_turn>"),
    "llama": ("<|eot_id|>", "<|end_of_text|>", "<|finetune_right_pad_id|>"),
}
_IMAGE = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<image>", "<|image|>", "<start_of_image>")
# The start token is in two parts. Where a template spells it out, unsloth takes it away from plain texts too.
_TEMPLATE = (
    "{% for message in messages %}{% if message['role'] == 'assistant' %}{{ '<' + 's>' }}{% endif %}"
    "{% if message['content'] is string %}{{ message['content'] }}{% else %}"
    "{% for part in message['content'] %}{% if part['type'] == 'image' %}IMAGE{% else %}{{ part['text'] }}{% endif %}"
    "{% endfor %}{% endif %}{{ '</s>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<' + 's>' }}{% endif %}"
)


def write_stand_in(folder: Path, config: dict[str, Any], size: int, built: Any) -> None:
    """`config` is the file's content, and `built` the library's reading of it, with the defaults."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    roles, special = _special_tokens(config, size, built.to_dict())
    family = next((name for name in _OF_TEMPLATES if config.get("model_type", "").startswith(name)), "")
    named = _OF_TEMPLATES.get(family, ()) if size > 100_000 else ()  # Llama 2 has none
    vocabulary, merges = _vocabulary(special, size, pre_tokenizers.ByteLevel.alphabet(), named)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.save(str(folder / "tokenizer.json"))
    if family == "qwen":  # as vocab.json and merges.txt too, which other libraries read
        tokenizer.model.save(str(folder))
    image = "".join(token for token in _IMAGE if token in vocabulary)
    template = _TEMPLATE.replace("IMAGE", image)
    settings: dict[str, Any] = {
        **roles,
        # Qwen's processors refuse any other class.
        "tokenizer_class": "Qwen2TokenizerFast" if "<|image_pad|>" in vocabulary else "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "chat_template": template,
    }
    own = _OWN_NAMES.get(config.get("model_type", ""), {})  # Gemma's processors read them from the tokenizer
    if attributes := {key.rpartition("_")[0]: token for key, token in own.items() if token in vocabulary}:
        settings["extra_special_tokens"] = attributes
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if image:
        (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))


def _special_tokens(
    config: dict[str, Any], size: int, defaults: dict[str, Any]
) -> tuple[dict[str, str], dict[int, str]]:
    facts = {**config.get("text_config", {}), **{key: value for key, value in config.items() if value is not None}}
    names = {**_PLACEHOLDERS, **_OWN_NAMES.get(config.get("model_type", ""), {})}
    facts = {**{key: defaults[key] for key in names if key in defaults and defaults[key] in range(size)}, **facts}
    special = {facts[key]: token for key, token in names.items() if isinstance(facts.get(key), int)}
    roles = {"eos_token": "</s>", "bos_token": "<s>", "pad_token": "<pad>", "unk_token": "<unk>"}
    for role, token in roles.items():
        stated = facts.get(f"{role}_id")
        wanted = stated if isinstance(stated, list) else [stated]
        special[next(i for i in [*wanted, *range(size)] if i in range(size) and i not in special)] = token
    return roles, special


def _vocabulary(
    special: dict[int, str], size: int, alphabet: list[str], named: tuple[str, ...]
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """A small vocabulary gets the first of these: with capital letters alone, lengths are still exact."""
    letters = string.ascii_lowercase
    characters = list(
        dict.fromkeys([*string.ascii_letters, _BYTE_LEVEL_SPACE, _SENTENCEPIECE_SPACE, *sorted(alphabet)])
    )
    pairs = list(itertools.product(letters, letters))
    spaced = [(space, a + b) for a, b in pairs for space in (_BYTE_LEVEL_SPACE, _SENTENCEPIECE_SPACE)]
    free = [index for index in range(size) if index not in special]
    merges = [*pairs, *spaced][: max(len(free) - len(characters), 0)]
    pieces = itertools.chain(characters, map("".join, merges), named, (f"<{index}>" for index in itertools.count()))
    return {**dict(zip(pieces, free)), **{token: index for index, token in special.items()}}, merges
