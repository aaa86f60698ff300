"""What differs in a report of unsloth: its banner, its defaults and its releases."""

import datetime
import re

from packaging.version import Version

from oombench.intake.evidence import Evidence, Source
from oombench.intake.models import EMBEDDINGS, PROJECTIONS
from oombench.intake.text import flowed
from oombench.sizes import parse_size

COMES_WITH = ("unsloth-zoo", "xformers", "triton")
OWN_ARGUMENTS = re.compile(r"max_seq_length|use_gradient_checkpointing|finetun")
FIRST_PUBLISHED = Version("2024.8")
PUBLISHED_BY = datetime.date(2024, 9, 1)
OLDEST_DAY_RUN = datetime.date(2024, 12, 3)
"""The oldest day on which the catalogue runs it."""
# It rewrites the trainer's methods from their source, so these frames have no file.
_REWRITTEN_FRAME = re.compile(r"line \d+, in (_unsloth_\w+|_fast_inner_training_loop)\b")
_CARD_FIELDS = (
    r"GPU: ([\w -]{2,50}?)\. Max memory",
    r"((?:NVIDIA|Tesla|Quadro|GeForce|GRID|AMD) [\w -]{2,50}?)\. Num GPUs = ",
    r"GPU = ([\w -]{2,50}?)\. Max memory",
)


def read_banner(text: str, evidence: Evidence) -> None:
    """And what its notebooks print. Their GB is GiB, and their `CUDA` the compute capability."""
    line = flowed(text)
    has_banner = re.search(r"(?i)Unsloth(?: [\d.]+\w*)?: Fast \w+|Unsloth - 2x faster", line)
    if has_banner or _REWRITTEN_FRAME.search(text):
        evidence.note("loader", "unsloth", Source.LOG)
    for field in filter(None, (re.search(pattern, line) for pattern in _CARD_FIELDS)):
        evidence.note("gpu.name", field[1].strip(), Source.LOG)
    if memory := re.search(r"Max memory(?::| =) (\d{1,3}(?:\.\d+)?) GB", line):
        evidence.note("gpu.memory", parse_size(f"{memory[1]}GiB"), Source.LOG)
    if capability := re.search(r"CUDA(?: compute)?(?: capability)?(?::| =) (\d{1,2}\.\d)\. (?:CUDA T|Xf)", line):
        evidence.note("gpu.capability", capability[1], Source.LOG)
    if re.search(r"(?i)Unsloth: (Training|Casting) embed_tokens", line):
        evidence.note("trains_embeddings", True, Source.LOG)


def is_loader(evidence: Evidence) -> bool:
    return bool(evidence.get("loader") == "unsloth")


def guess_loading(evidence: Evidence) -> None:
    if evidence.get("bits") == 8 and not evidence.has("load.load_in_4bit", "prequantized"):
        evidence.guess("load.load_in_8bit", True)
    if not evidence.has("load.load_in_8bit", "load.full_finetuning"):
        evidence.guess("load.load_in_4bit", True, None if evidence.get("prequantized") else "Is it loaded in 4 bits?")
    if evidence.get("load.load_in_4bit"):
        evidence.guess("prequantized", True)  # it swaps a model that it knows for its own 4-bit copy
    else:
        evidence.drop("prequantized")


def guess_adapters(evidence: Evidence) -> None:
    """Those of its notebooks."""
    if evidence.get("trains_embeddings"):
        evidence.guess("lora.target_modules", [*PROJECTIONS, *EMBEDDINGS])
    if "use_gradient_checkpointing" not in evidence.section("load"):
        evidence.guess("lora.use_gradient_checkpointing", "unsloth")


def rough_day(version: Version) -> datetime.date | None:
    """Its versions are a year, a month and a count, and it releases about every third day."""
    is_dated = 2023 <= version.major < 2100 and 1 <= version.minor <= 12
    return datetime.date(version.major, version.minor, min(28, 3 * version.micro) or 28) if is_dated else None
