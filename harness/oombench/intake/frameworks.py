"""Drafts a report of LLaMA-Factory, ms-swift or axolotl with the framework's own recipe and keys."""

import re
from typing import Any

from oombench.catalogue.cards import Card
from oombench.catalogue.shapes import shape_config
from oombench.intake.blocks import Block, is_plain, shell_variables
from oombench.intake.code import read_variables
from oombench.intake.defaults import choose_tokens, fill_images, has_bf16, steps_to_run
from oombench.intake.evidence import Evidence, as_count
from oombench.intake.sharding import LAUNCHERS_OPTIONS, is_sharding_config
from oombench.intake.snippets import Unknown
from oombench.libraries import BY_RECIPE, FRAMEWORKS

_MODEL_KEYS = ("model_name_or_path", "base_model", "model", "model_id_or_path")
# Keys that show a piece of text to be a further part of a configuration.
_USUAL_KEY = re.compile(r"(per_device|gradient|lora|learning|num|output|fsdp|micro)_\w+|bf16|fp16|deepspeed|cutoff_len")
_MOST_KEYS = 150  # more are the framework's own dump, with keys that it derives and would refuse
_LIGER_PLUGIN = "axolotl.integrations.liger.LigerPlugin"
# They take packages that have no release, or processes that no recipe starts.
_NOT_RUN = re.compile(r"cut_cross_entropy|(sequence|context)_parallel_\w+|\w*ring_attn\w*|heads_k_stride|spectrum_\w+")
_NOT_FED = {
    "stage": ("ppo", "kto"),
    "rlhf_type": ("grpo", "ppo", "kto", "gkd"),
    "rl": ("True", "dpo", "ipo", "orpo", "kto", "simpo", "grpo"),
}
_SINCE_SWIFT_3 = {
    "sft_type": "train_type",
    "batch_size": "per_device_train_batch_size",
    "dtype": "torch_dtype",
    "lora_dropout_p": "lora_dropout",
    "lora_target_modules": "target_modules",
    "quantization_bit": "quant_bits",
}
_STILL_IN_SWIFT_3 = re.compile(
    r"gradient_\w+|lora_(rank|alpha|dropout)|learning_rate|max_(length|grad_norm)|weight_decay|optim|freeze_vit"
    r"|deepspeed|rlhf_type|target_modules|quant_method|packing"
)
_TEMPLATES = {"qwen3_vl": "qwen3_vl", "qwen2_vl": "qwen2_vl", "qwen2_5_vl": "qwen2_vl", "mllama": "mllama"}

_OWN_CODE = re.compile(r"from_pretrained\(|Trainer\(|Traceback \(")
_USING = r"(?:\b(?:us(?:e|ed|ing)|with|via|in|through)|用|基于|通过)"

# They name code, files, other machines or credentials, or switch on something that does.
_REACHES_OUT = r"""trust_remote_code \w*(path|dir|file|folder|url|host|port|addr|token|key|secret|password)s?
    \w*(wandb|swanlab|mlflow|comet|trackio|tensorboard|hub|ray|plugin|jinja)(_\w+)? use_hf report_to resume_\w+
    auto_resume_\w+ \w*reward_(funcs|model|weights)\w* ref_model\w* \w*_cls special_tokens use_(kt|mca)"""
# They decide what is logged, saved, read or evaluated, or for how long the job goes on.
_BESIDE_MEMORY = r"""(logging|log|save|saves|warmup|lr|ddp_timeout|dataloader|preprocessing|dataset)(_\w+)?
    \w*(eval|evals|evaluation|val|epochs?|seed|samples|strict|debug|tqdm|metric|overwrite)(_\w+)?(?<!full_eval)
    max_steps do_\w+ plot_loss split_dataset_ratio predict_with_generate load_best_model_at_end greater_is_better
    early_stopping_\w+ loss_watchdog_\w+ local_rank streaming buffer_size mix_strategy load_from_cache_file
    include_\w+_(seen|second) check_\w+ add_version lazy_tokenize create_new_adapter is_\w+_derived_model
    shuffle_\w+ disable_shuffling group_by_length train_on_eos python cuda gpu rank exitcode time step loss"""
# Only these may hold text. Any other text could be a name that the framework looks up.
_TAKES_WORDS = r"""stage template chat_template \w+_type (?:\w+_)?dtype \w*target(_modules)? rope_scaling
    \w*modules(_to_save)? (freeze|trainable)_parameters flash_attn attn_impl(ementation)? optim(izer|_args)? adapter rl
    quant(ization)?_method \w+_quant_storage pref_loss badam_\w*mode galore_\w+ apollo_\w+ tuner_backend device_map
    gradient_checkpointing(_kwargs)? activation_offloading bf16 fp16 tf32 fsdp(_config)? bnb_config_kwargs torch_compile
    truncation_strategy loss_scale padding_side init_weights gpu_memory_limit max_memory vllm_mode"""
_ONE_WORD_KEYS = "stage template bf16 fp16 tf32 packing optim optimizer adapter fsdp rl beta temperature bfloat16"


def read_framework(text: str, blocks: list[Block], recipe: str, evidence: Evidence) -> None:
    keys = _configuration(blocks, recipe, evidence)
    evaluates = evidence.get("recipe") == "evaluate" or evidence.get("fails_evaluating")
    evidence.replace("recipe", recipe)
    if recipe == "swift" and keys.keys() & {"sft_type", "model_id_or_path"}:
        keys = _from_swift_2(keys, evidence)
    names = [keys.pop(name) for name in _MODEL_KEYS if name in keys]
    evidence.note("model", next((name for name in names if isinstance(name, str)), None))
    # A plugin names code, so only the one that comes with axolotl itself is kept.
    if isinstance(keys.get("plugins"), list) and _LIGER_PLUGIN in keys["plugins"]:
        evidence.note("framework.plugins", [_LIGER_PLUGIN])
    for name, value in keys.items():
        _take(name, value, evidence)
    if method := next((keys[name] for name, unfed in _NOT_FED.items() if str(keys.get(name)) in unfed), None):
        evidence.warn(f"The recipe {recipe} makes no data for {method}. Run the reporter's command with `exec`.")
    if evaluates:
        _evaluate_at_once(keys, recipe, evidence)
    read_variables(text, evidence)
    variables = shell_variables(text) if recipe == "swift" else {}
    if variables.get("MAX_PIXELS", "").isdecimal():
        evidence.note("env.MAX_PIXELS", variables["MAX_PIXELS"])
    # argparse takes the start of an option's name for the whole.
    pixels = [keys[name] for name in keys if re.fullmatch(r"(image_)?max_pix(el?s?)?", name)]
    pixels.append(evidence.get("env.MAX_PIXELS"))
    evidence.note("pixels", next((int(str(each)) for each in pixels if re.fullmatch(r"\d{1,9}", str(each))), None))


def _configuration(blocks: list[Block], recipe: str, evidence: Evidence) -> dict[str, Any]:
    """The first of the framework's own, with the parts that sentences split off. A second whole one is left out."""
    keys: dict[str, Any] = {}
    for block in sorted(blocks, key=lambda block: not _configures(block, recipe)):
        values = {name: value for name, value in block.values.items() if name not in LAUNCHERS_OPTIONS}
        is_part = _configures(block, recipe) or sum(bool(_USUAL_KEY.fullmatch(name)) for name in values) > 1
        if not is_part or is_sharding_config(block) or len(values) > _MOST_KEYS:
            continue
        if shared := values.keys() & keys.keys():
            differing = [name for name in sorted(shared) if values[name] not in (keys[name], Unknown)]
            if names := ", ".join([name for name in differing if _may_take(name, keys[name])][:5]):
                evidence.warn(f"The report gives several values of {names}. The draft takes the first.")
            evidence.left_out += [name for name in values if name not in keys]
            continue
        keys |= values
    return keys


def _from_swift_2(old: dict[str, Any], evidence: Evidence) -> dict[str, Any]:
    """The recipe runs ms-swift 3 and later, which renamed or dropped most keys. 2 named the model by its type."""
    keys = {"model": old.pop("model_type", None) or old.get("model_id_or_path")}
    if old.pop("use_flash_attn", None) is True:
        keys["attn_impl"] = "flash_attn"
    for name, value in old.items():
        is_default = re.search(r"(?i)^\W*(auto|default)\W*$", str(value))
        if (name in _SINCE_SWIFT_3 or _STILL_IN_SWIFT_3.fullmatch(name)) and not is_default:
            keys[_SINCE_SWIFT_3.get(name, name)] = "all-linear" if value == "ALL" else value
        else:
            evidence.left_out.append(name)
    return keys


def _take(name: str, value: Any, evidence: Evidence) -> None:
    if value is None or name == "deepspeed":  # `sharding` reads that
        return
    lacks_plugin = name.startswith("liger_") and not evidence.get("framework.plugins")
    names_code = name == "tokenizer_type" or (
        evidence.get("recipe") == "axolotl" and (name == "model_type" or lacks_plugin)
    )
    if _NOT_RUN.fullmatch(name) or value == "custom":  # that one is a plugin's
        evidence.left_out.append(name)
        if value not in (False, 1) or value is True:
            evidence.warn(f"`{name}` changes memory, but no recipe runs it. The draft leaves it out.")
    elif _may_take(name, value) and not names_code:
        evidence.note(f"framework.{name}", value)
    else:
        evidence.left_out.append(name)
        if value is Unknown and _may_take(name, 0) and "_" in name:
            evidence.ask(f"What is the value of `{name}`? The report does not show it.")


def _evaluate_at_once(keys: dict[str, Any], recipe: str, evidence: Evidence) -> None:
    """The reporter's first evaluation came after more steps than a draft runs."""
    for name in ("per_device_eval_batch_size", "eval_batch_size", "eval_accumulation_steps", "predict_with_generate"):
        if isinstance(keys.get(name), int) and name in evidence.left_out:
            evidence.left_out.remove(name)
            evidence.note(f"framework.{name}", keys[name])
    evidence.guess(f"framework.{FRAMEWORKS[recipe].held_out}", 0.5, "How many samples are evaluated?")
    evidence.guess("framework.eval_strategy", "steps")
    evidence.guess("framework.eval_steps", 2)


def fill_framework(evidence: Evidence, card: Card, recipe: str) -> None:
    """Where the report shows the whole configuration, what it leaves unset stays unset."""
    if not evidence.get(_key_for("training.per_device_train_batch_size", recipe)):
        _fill_from_words(evidence, card, recipe)
    for name, value in FRAMEWORKS[recipe].required.items():
        evidence.guess(f"framework.{name}", value)
    if recipe == "llamafactory":
        template = _TEMPLATES.get(shape_config(evidence.get("model")).get("model_type", ""), "default")
        evidence.guess("framework.template", template)
    length = _key_for("training.max_length", recipe)
    limit = as_count(evidence.get(length, evidence.get("length")))
    if not fill_images(evidence, limit):
        choose_tokens(evidence, limit)
        evidence.guess(length, evidence.get("data.tokens"))
    evidence.replace("framework.max_steps", steps_to_run(evidence))
    evidence.drop("loader", *evidence.keys_in("lora", "training"))


def _key_for(key: str, recipe: str) -> str:
    return f"framework.{BY_RECIPE[recipe].own_keys[key]}"


def _fill_from_words(evidence: Evidence, card: Card, recipe: str) -> None:
    """The configuration is missing, or was cut off before its training arguments."""
    shown = evidence.section("framework")
    batch = "training.per_device_train_batch_size"
    for key in filter(evidence.get, (batch, "training.gradient_accumulation_steps")):
        evidence.note(_key_for(key, recipe), evidence.get(key), evidence.source_of(key))
    evidence.guess(_key_for(batch, recipe), 1, "What is the whole configuration, with the batch size?")
    if not shown.keys() & {"bf16", "fp16", "pure_bf16", "torch_dtype"} and recipe != "swift":
        evidence.guess(f"framework.{evidence.get('precision') or ('bf16' if has_bf16(card) else 'fp16')}", True)
    if recipe == "axolotl" and shown.get("adapter"):
        _fill_axolotl_adapters(evidence)
    if shown.keys() & {FRAMEWORKS[recipe].tuning, "tuner_type"}:
        return
    if evidence.get("full_tuning") and recipe != "axolotl":
        evidence.guess(f"framework.{FRAMEWORKS[recipe].tuning}", "full")
    elif evidence.get("uses_lora") or shown.get("load_in_4bit") or shown.get("load_in_8bit"):
        in_4_bits = BY_RECIPE[recipe].own_keys["quantization.load_in_4bit"]
        if shown.get("load_in_4bit", evidence.get("bits") == 4) and not isinstance(in_4_bits, str):
            for name in filter(in_4_bits[True].get, in_4_bits[True]):
                evidence.guess(f"framework.{name}", in_4_bits[True][name])
        if recipe == "axolotl":
            _fill_axolotl_adapters(evidence)
        elif rank := evidence.get("lora.r"):
            evidence.guess("framework.lora_rank", rank)


def _fill_axolotl_adapters(evidence: Evidence) -> None:
    """It has no defaults for these."""
    adapters = {"adapter": "lora", "lora_r": evidence.get("lora.r", 8), "lora_alpha": 16, "lora_dropout": 0.0}
    targets = {} if evidence.get("framework.lora_target_modules") else {"lora_target_linear": True}
    for name, value in (adapters | targets).items():
        evidence.guess(f"framework.{name}", value)


def find_framework(text: str, blocks: list[Block]) -> str | None:
    """Its recipe. A report often shows a second framework, in which the job did fit. The log is the failed one's."""
    configured = [recipe for block in blocks for recipe in FRAMEWORKS if _configures(block, recipe)]
    signs = {recipe: found.start() for recipe, each in FRAMEWORKS.items() if (found := re.search(each.sign, text))}
    signed = sorted(signs, key=signs.__getitem__)
    named = [recipe for recipe, each in FRAMEWORKS.items() if re.search(each.command, text)]
    shown = [recipe for recipe in signed if recipe in configured] or configured or signed or named
    if shown or any(block.values or block.command is not None for block in blocks) or _OWN_CODE.search(text):
        return next(iter(shown), None)
    used = [recipe for recipe, each in FRAMEWORKS.items() if re.search(rf"(?i){_USING} ?{each.name}(?![a-z])", text)]
    return used[0] if len(used) == 1 else None  # of several, nothing tells which one failed


def without_other_frameworks(blocks: list[Block], recipe: str) -> list[Block]:
    return [b for b in blocks if _configures(b, recipe) or not any(_configures(b, other) for other in FRAMEWORKS)]


def _configures(block: Block, recipe: str) -> bool:
    if re.search(FRAMEWORKS[recipe].command, block.command or ""):
        return True
    return any(block.values.keys() >= set(keys.split("&")) for keys in FRAMEWORKS[recipe].telling.split())


def _may_take(name: str, value: Any) -> bool:
    """The framework would obey whatever it is given."""
    if _is_among(name, _REACHES_OUT) or _is_among(name, _BESIDE_MEMORY):
        return False
    if "_" not in name and not _is_among(name, _ONE_WORD_KEYS):  # more likely a log's line than a setting
        return False
    return is_plain(value, takes_words=_is_among(name, _TAKES_WORDS))


def _is_among(name: str, patterns: str) -> bool:
    return re.fullmatch("|".join(patterns.split()), name) is not None
