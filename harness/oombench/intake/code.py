"""Settings in pasted code, command lines and configuration files."""

import ast
import contextlib
import re
from typing import Any

from oombench.catalogue.settings import BEARING_ON_MEMORY
from oombench.intake.blocks import Block, is_plain, known_options
from oombench.intake.evidence import Evidence, Source
from oombench.intake.sharding import LAUNCHERS_OPTIONS, is_sharding_config
from oombench.intake.snippets import Unknown, Values, find_calls
from oombench.libraries import KNOWN, RECIPES

# They change memory, but no recipe runs them.
_UNSUPPORTED = frozenset({"use_vllm", "fast_inference"})

# What training scripts and LLaMA-Factory call them on a command line or in a configuration file.
_NAMES = {
    "model": "model_name_or_path model model_name model_id base_model model_path",
    "length": "max_seq_len seq_length max_seq_length max_length cutoff_len sequence_len model_max_length block_size",
    "pixels": "max_pixels",
    "bits": "bits quantization_bit",
    "lora.r": "lora_r lora_rank",
    "lora.target_modules": "lora_target target_modules lora_target_modules",
    "training.per_device_train_batch_size": "micro_batch_size batch_size",
    "training.use_liger_kernel": "use_liger",
}
_ALIASES = {name: key for key, names in _NAMES.items() for name in names.split()}

_LOADER = r"(?:Fast\w{0,20}Model|AutoModel\w{0,40}|[A-Z]\w{1,40}For[A-Z]\w{1,40})\.from_pretrained"
_TAKEN = BEARING_ON_MEMORY | {"training": BEARING_ON_MEMORY["training"] | {"fsdp", "fsdp_config"}}
# Arguments that hand on what the draft reads elsewhere.
_OBJECTS = ("model", "args", "tokenizer", "processing_class", "peft_config", "quantization_config")
# transformers reads these as a file's path, or as a Hub repository whose code it runs.
_MAY_NAME_CODE = ("attn_implementation", "fsdp_config")
_SECTIONS = {
    _LOADER: "load",
    r"BitsAndBytesConfig": "quantization",
    r"LoraConfig|Fast\w*Model\.get_peft_model": "lora",
    r"\w*TrainingArguments|(?:SFT|DPO|GRPO|ORPO|CPO|KTO)Config|(?:SFT|DPO|Unsloth)Trainer": "training",
}
_OF_RECIPE = {"generate": (r"generate", "generation"), "merge": (r"save_pretrained_merged|merge_and_unload", "merge")}
# The first that the code shows is what it does.
_RECIPES = {name: each.sign for name, each in sorted(RECIPES.items(), key=lambda item: -item[1].sign_rank) if each.sign}
# Scripts that train often end with one of these.
_RECIPES_WITHOUT_TRAINING = {"merge": r"save_pretrained_merged\(|merge_and_unload\(", "generate": r"\.generate\("}
_NEAREST_RECIPES = {"ORPO": "dpo", "CPO": "dpo", "KTO": "dpo", "Reward": "trainer", "PPO": "grpo", "RLOO": "grpo"}
_SWITCHES = [sign for library in KNOWN.values() for sign in library.settings_signs]
_VARIABLES = ("max_seq_length", "model_name", "model_id", "model_path", "model_name_or_path", "lora_rank")
_LENGTH_VARIABLE = re.compile(r"(?im)^ {0,80}((?:context|(?:max_)?seq|cutoff)_len(?:gth)?) ?= ?\d")
_LOOSE_SETTING = re.compile(r"(?<![\w.-])(\w{4,40}) ?= ?(True|False|[1-9]\d{0,6})(?!\w|[.,]\d| ?[*/+])")
# torch's own advice names the variable too, after "setting".
_ALLOCATOR_SETTING = re.compile(
    r"""(?:environ\[["']|export |%env |^(?:\$ )?)(PYTORCH_(?:CUDA_)?ALLOC_CONF)(?:["']\])? ?= ?["']?"""
    r"([\w:,.\[\]>]+)(?![\w:,.]| to avoid)",
    re.MULTILINE,
)


def read_code(text: str, evidence: Evidence, has_bf16: bool, blocks: list[Block]) -> None:
    code = re.sub(r"(?m)^ *#.*$", "", text)
    _read_recipe(code, evidence)
    _read_signs(code, evidence)
    read_variables(text, evidence)
    values = Values(code, has_bf16)
    for name, value in known_options([block for block in blocks if block.command is not None]):
        values.give(name, value)
    sections = dict(_SECTIONS)
    if evidence.get("recipe") in _OF_RECIPE:
        sections.update([_OF_RECIPE[evidence.get("recipe")]])
    for callee, section in sections.items():
        for call in find_calls(code, callee):
            _read_call(call, section, values, evidence)
    for name in (*_VARIABLES, *_LENGTH_VARIABLE.findall(code)[:3]):
        with contextlib.suppress(Unknown):
            evidence.note(_ALIASES[name] if name in _VARIABLES else "length", values.variable(name))
    settings = [block for block in blocks if _holds_settings(block)]
    for name, value in known_options(settings):
        _read_option(name, value, evidence)
    for name in (name for block in settings for name, value in block.values.items() if value is Unknown):
        _ask_for(name, _section_of(name), evidence)
    _read_loose_settings(code, evidence)


def _read_loose_settings(code: str, evidence: Evidence) -> None:
    """Those in sentences, lists and a traceback's lines. Beside the trainer's code, they are what else was tried."""
    is_shown = any(evidence.source_of(f"training.{name}") == Source.CODE for name in evidence.section("training"))
    for name, value in _LOOSE_SETTING.findall(code):
        if name not in _TAKEN["training"] or name in _ALIASES or evidence.get(f"training.{name}") is not None:
            continue
        if is_shown:
            evidence.left_out.append(f"training.{name}")
        else:
            evidence.note(f"training.{name}", ast.literal_eval(value), Source.TEXT)


def _holds_settings(block: Block) -> bool:
    """Not a log's lines, a data set's row or a model's own config."""
    if is_sharding_config(block) or "architectures" in block.values:
        return False
    return any(name in _ALIASES or _section_of(name) for name in block.values)


def _section_of(name: str) -> str | None:
    return next((part for part in ("training", "quantization", "lora", "load") if name in _TAKEN[part]), None)


def _read_recipe(code: str, evidence: Evidence) -> None:
    for method, recipe in _NEAREST_RECIPES.items():
        if f"{method}Trainer(" in code:
            evidence.guess("recipe", recipe, f"Can you share the script? The draft has {recipe} in place of {method}.")
            return
    if re.search(r"grpo\w{0,20}\.py|trl grpo|num_generations", code):
        evidence.note("recipe", "grpo")
    signs = _RECIPES if ".train()" in code else _RECIPES | _RECIPES_WITHOUT_TRAINING
    evidence.note("recipe", next((recipe for recipe, sign in signs.items() if re.search(sign, code)), None))


def read_variables(text: str, evidence: Evidence) -> None:
    code = "\n".join(line for line in text.split("\n") if not re.search(r"^ *#|vllm[ -]serve\b|swift rollout", line))
    for setting in _ALLOCATOR_SETTING.finditer(code):
        if not code[max(0, setting.start() - 40) : setting.start()].rstrip().endswith("setting"):
            evidence.note(f"env.{setting[1]}", setting[2])
    if visible := re.search(r"""CUDA_VISIBLE_DEVICES["'\] ]{0,4}= ?["']?(\d\d?(?:, ?\d\d?){0,15})\b""", code):
        evidence.note("gpu.used", visible[1].count(",") + 1)


def _read_signs(code: str, evidence: Evidence) -> None:
    for sign, key, value in _SWITCHES:
        if re.search(sign, code):
            evidence.note(key, value)
    if resized := re.search(r"resize_token_embeddings\((\d{1,7})\)", code):
        evidence.note("resize_embeddings", int(resized[1]))


def _read_call(call: ast.Call, section: str, values: Values, evidence: Evidence) -> None:
    arguments = values.entries(call)
    if section == "lora":
        evidence.note("uses_lora", True)
        evidence.note("shows_lora_call", True)
    if section == "load":
        evidence.note("shows_loading", True)
        named = [arguments.pop(name) for name in ("model_name", "pretrained_model_name_or_path") if name in arguments]
        for node in [*call.args, *named][:1]:
            with contextlib.suppress(Unknown, RecursionError):
                evidence.note("model", values.of(node))
    for name, node in arguments.items():
        if (value := values.known(node)) is Unknown:
            _ask_for(name, section, evidence)
        else:
            _take(section, name, value, evidence)


def _ask_for(name: str, section: str | None, evidence: Evidence) -> None:
    if name in (*_OBJECTS, *LAUNCHERS_OPTIONS):
        return
    if name.startswith("**") or name in _TAKEN.get(section or "", ()) or name in _ALIASES:
        evidence.ask(f"What is the value of `{name}`? The code does not show it.")
    evidence.left_out.append(f"{section}.{name}" if section else name)


def _take(section: str, name: str, value: Any, evidence: Evidence) -> None:
    if value is None:
        return
    if name in _TAKEN[section] and (name not in _MAY_NAME_CODE or is_plain(value)):
        evidence.note(f"{section}.{name}", value)
    elif name == "deepspeed":
        evidence.note("deepspeed_file", value)
    else:
        evidence.left_out.append(f"{section}.{name}")
        if name in _UNSUPPORTED and value:
            evidence.ask(f"Can you share the script? It sets `{name}`, which the draft leaves out.")


def _read_option(name: str, value: Any, evidence: Evidence) -> None:
    if name in _ALIASES:
        evidence.note(_ALIASES[name], value)
    elif section := _section_of(name):
        _take(section, name, value, evidence)
    elif name in _UNSUPPORTED:
        _take("training", name, value, evidence)
    elif name not in (*LAUNCHERS_OPTIONS, "deepspeed"):
        evidence.left_out.append(name)
