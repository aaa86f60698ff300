"""How many cards a reported job used, and how many processes."""

import math
import re
from typing import Any

from oombench.intake import unsloth
from oombench.intake.blocks import Block, first_options, shell_variables
from oombench.intake.evidence import Evidence, Source

_MOST_RANKS = 1024
_LAUNCHER = re.compile(
    r"\[rank ?\d+\]|torchrun|torch[./]distributed[./](launch|run|elastic)"
    r"|accelerate launch|deepspeed (--|\S{1,200}\.py)"
)
_RANK = re.compile(r"\[rank ?(\d{1,3})\]|\b(?:Process rank|local_rank): (\d{1,3})\b")
_WORLD = re.compile(r"\b(?:world[ _]size|WORLD_SIZE) ?[=:] ?(\d{1,4})\b")
_BATCH_KEYS = ("training.per_device_train_batch_size", "training.gradient_accumulation_steps")
_SHARDING_KEYS = ("deepspeed", "framework.deepspeed", "env.ACCELERATE_USE_FSDP", "training.fsdp", "framework.fsdp")
_WITHOUT_RANKS = ("merge", "generate")


def count_cards(pasted: str, text: str, blocks: list[Block], evidence: Evidence) -> None:
    """Settles `card.count` and `ranks`. `pasted` still has the ranks' prefixes."""
    options = first_options(blocks) | shell_variables(text)
    started = _started(text, options, evidence)
    recipe = evidence.get("recipe")
    is_sharded = evidence.has(*_SHARDING_KEYS)
    is_launched = bool(started or is_sharded or _LAUNCHER.search(pasted)) and recipe not in _WITHOUT_RANKS
    # These frameworks start a process on every card that they see, and GRPO has no other way to use several.
    is_grpo = (recipe or evidence.get("method")) == "grpo" and not unsloth.is_loader(evidence)
    has_ranks = is_launched or is_grpo or recipe in ("llamafactory", "axolotl")
    cards, source = _cards(evidence, has_ranks, pasted)
    if started and is_launched:
        # ms-swift spreads each process over its share of the visible cards.
        is_spread = recipe == "swift" and evidence.get("gpu.used") and cards % started == 0
        cards, source = cards if is_spread else started, Source.CODE
    if cards > 1:
        evidence.replace("card.count", cards, source)
    if is_sharded and not (started or evidence.has("gpu.used", "gpu.count")):
        evidence.ask(f"How many cards does it run on? The draft has {cards}.")
        evidence.replace("card.count", cards, Source.GUESS)
    if has_ranks and (cards > 1 or is_sharded):
        evidence.replace("ranks", started or cards, source)


def _started(text: str, options: dict[str, Any], evidence: Evidence) -> int | None:
    """The processes that the launcher was asked for, or that the log counts."""
    nodes = _number(options, "nnodes", "NNODES", "num_nodes") or 1
    each = _number(options, "nproc_per_node", "NPROC_PER_NODE", "num_gpus")
    if listed := re.fullmatch(r"localhost:([\d,]+)", str(options.get("include"))):
        each = listed[1].count(",") + 1
    counts = [each and each * nodes, _number(options, "num_processes")]
    if nodes > 1 and evidence.get("gpu.used"):
        evidence.replace("gpu.used", evidence.get("gpu.used") * nodes)
    counts += [int(world[1])] if (world := _WORLD.search(text)) and int(world[1]) > 1 else []
    per_rank = math.prod(evidence.by_source(key).get(Source.LOG, 0) for key in _BATCH_KEYS)
    # A plain Trainer with several cards has such a total too, in one process.
    if evidence.section("framework") and 0 < per_rank < evidence.get("total_batch", 0):
        counts.append(evidence.get("total_batch") // per_rank)
    return next((count for count in counts if count and count <= _MOST_RANKS), None)


def _number(options: dict[str, Any], *names: str) -> int | None:
    return next((int(str(options[name])) for name in names if re.fullmatch(r"\d{1,4}", str(options.get(name)))), None)


def _cards(evidence: Evidence, has_ranks: bool, pasted: str) -> tuple[int, Source]:
    if used := evidence.get("gpu.used"):
        return min(used, _MOST_RANKS), evidence.source_of("gpu.used")
    owned = evidence.get("gpu.count", 1)
    seen = max((int(one or other) + 1 for one, other in _RANK.findall(pasted)), default=1) if has_ranks else 1
    if seen > owned:
        count = 1 << (seen - 1).bit_length()
        evidence.ask(f"How many cards does it run on? The log shows rank {seen - 1}; the draft has {count}.")
        return count, Source.GUESS
    if has_ranks:
        return owned, evidence.source_of("gpu.count")
    if owned > 1 and not unsloth.is_loader(evidence):
        evidence.ask("Does the run use all of the machine's cards?")
        return owned, Source.GUESS
    return 1, Source.GUESS
