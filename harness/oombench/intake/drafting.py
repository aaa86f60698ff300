"""Weighs what a report claims, and drafts its case."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oombench.catalogue.document import parse_document
from oombench.catalogue.errors import Mistake, Unreadable
from oombench.catalogue.loading import case_from
from oombench.catalogue.packages import libraries_for
from oombench.errors import UserError
from oombench.intake.arguments import TECHNIQUES
from oombench.intake.claims import Claim, Evidence, Source
from oombench.intake.code import read_code
from oombench.intake.dating import ReleaseDay, stack_of
from oombench.intake.dialects import DIALECTS, find_dialect, without_other_dialects
from oombench.intake.environment import card_claims, version_claims
from oombench.intake.filling import fill_settings, has_bf16
from oombench.intake.frameworks import fill_framework, read_framework
from oombench.intake.hardware import choose_card
from oombench.intake.launching import count_cards
from oombench.intake.messages import OomMessage, find_oom
from oombench.intake.models import NO_MODEL, choose_model
from oombench.intake.options import find_blocks
from oombench.intake.places import traceback_claims
from oombench.intake.sharding import read_sharding, take_deepspeeds_batch
from oombench.intake.statements import log_claims, prose_claims
from oombench.intake.text import decoded, plain_text, without_cut_line
from oombench.sizes import GiB, MiB, format_size

_KEYS = (
    *("title", "source", "model", "card", "ranks", "recipe", "loader", "prequantized", "load", "config"),
    *("quantization", "resize_embeddings", "prepare_for_kbit", "input_require_grads", "lora", "training", "framework"),
    *("deepspeed", "generation", "merge", "compute_metrics", "data", "env", "reported"),
)
_LABELS = {
    "training.per_device_train_batch_size": "batch size",
    "training.gradient_accumulation_steps": "gradient accumulation",
    "lora.r": "rank",
    "reported.step": "step",
}
_OFFLOADING = re.compile(r"""\.to\(["']cpu["'], non_blocking ?= ?True|pin_memory ?[=(]""")
_WSL_PINNED_LIMIT = 210 * MiB


@dataclass(frozen=True)
class Draft:
    case: dict[str, Any]
    """A valid case, with sizes in bytes."""
    left_out: list[str]
    """The reporter's settings that it does not take."""


def draft_case(content: bytes, release_day: ReleaseDay = lambda package, version: None) -> Draft:
    pasted = decoded(content)
    text, is_cut = without_cut_line(plain_text(pasted))
    evidence, oom = Evidence(), find_oom(text)
    for read in (traceback_claims, log_claims, version_claims, card_claims, prose_claims):
        evidence.add(read(text))
    if logged := re.search(r"\b(20[2-9]\d-\d\d-\d\d)[ T]\d\d:\d\d", pasted):  # `text` has lost the loggers' prefixes
        evidence.add([Claim("logged_on", logged[1], Source.LOG)])
    is_blank = not (oom or evidence.section("version") or evidence.section("gpu"))
    if is_cut:
        evidence.add([Claim("is_cut", True, Source.TEXT)])
        evidence.questions.append("What is the rest of the report? It ends in the middle of its code or its log.")
    _read_settings(pasted, text, oom, evidence)
    if is_blank and evidence.get("model") == NO_MODEL:
        raise UserError("found no OOM message, card, model or version in the report; paste its log and code as text")
    case = _assemble(evidence, oom, release_day)
    return Draft(case, case["left_out"])


def _read_settings(pasted: str, text: str, oom: OomMessage | None, evidence: Evidence) -> None:
    card = choose_card(evidence, oom)
    blocks = find_blocks(text, has_bf16(card))
    dialect = find_dialect(text, blocks)
    blocks = without_other_dialects(blocks, dialect)
    if dialect:
        read_framework(text, blocks, dialect, evidence)
    else:
        read_code(text, evidence, has_bf16(card), blocks)
    choose_model(text, evidence)
    for key, label in _LABELS.items():
        if evidence.get(key) is not None:
            evidence.note_disagreement(label, evidence.by_source(key))
    _describe_oom(text, oom, evidence)
    read_sharding(text, blocks, evidence)
    count_cards(pasted, text, blocks, evidence)
    if dialect:
        fill_framework(evidence, card, dialect)
    else:
        take_deepspeeds_batch(evidence)
        fill_settings(evidence, card)


def _describe_oom(text: str, oom: OomMessage | None, evidence: Evidence) -> None:
    if oom is None or (oom.requested is None and oom.kind == "device"):
        evidence.questions.append("What is the whole error message, with its traceback?")
    if oom is None:
        return
    figures = {"reported.requested_bytes": oom.requested, "reported.allocated_bytes": oom.allocated}
    evidence.add(Claim(key, size, Source.LOG) for key, size in figures.items() if size is not None)
    evidence.contradictions += [oom.remark] if oom.remark else []
    if oom.kind == "bare":
        _describe_bare_error(text, evidence)
    if oom.capacity and oom.allocated and oom.allocated > oom.capacity:
        evidence.contradictions.append("More is allocated than the card has: Windows spills into host memory.")
    if oom.capacity and oom.free is not None and oom.reserved is not None:
        elsewhere = oom.capacity - oom.free - oom.reserved
        if elsewhere > 2 * GiB:
            evidence.questions.append(f"What else uses the card? {format_size(elsewhere)} is held outside PyTorch.")


def _describe_bare_error(text: str, evidence: Evidence) -> None:
    on_wsl = evidence.get("platform") == "wsl"
    if _OFFLOADING.search(text) or (on_wsl and evidence.get("loader") == "unsloth"):
        evidence.guess("reported.kind", "pinned")
        question = "How much host memory can be pinned?" if on_wsl else "Is this WSL2, which limits pinned memory?"
        evidence.guess("card.pinned_memory", _WSL_PINNED_LIMIT, question)
    else:
        evidence.questions.append("Was the card full before the run? This error does not come from torch's allocator.")


def _assemble(evidence: Evidence, oom: OomMessage | None, release_day: ReleaseDay) -> dict[str, Any]:
    case, libraries = _valid_settings(evidence)
    _note_missing_techniques(case, evidence)
    stack = stack_of(evidence, libraries, release_day)
    expectation = {"expect": "oom"} if oom and oom.kind in ("device", "bare") else {}
    kept = {*case, *(["stacks"] if stack else [])}
    return case | {
        "stacks": {"reported": stack | expectation, "latest": {}} if stack else {"latest": {}},
        "assumed": [key.removesuffix(".name") for key in evidence.guessed() if key.split(".")[0] in kept],
        "fitted": [],
        "left_out": [name for name in dict.fromkeys(evidence.left_out) if not evidence.get(f"framework.{name}")],
        "questions": list(dict.fromkeys(evidence.questions)),
        "contradictions": list(dict.fromkeys(evidence.contradictions)),
    }


def _note_missing_techniques(case: dict[str, Any], evidence: Evidence) -> None:
    prose = evidence.get("prose", "")
    settings = json.dumps({key: value for key, value in case.items() if key not in ("title", "source", "reported")})
    frameworks = {each.package: (rf"\b{each.name}\b", each.recipe) for each in DIALECTS if "framework" not in case}
    missing = [
        name
        for name, (mention, sign) in (TECHNIQUES | frameworks).items()
        if re.search(mention, prose, re.IGNORECASE) and not re.search(sign, settings, re.IGNORECASE)
    ]
    if missing:
        evidence.contradictions.append(f"The report mentions {', '.join(missing)}, which the draft runs without.")


def _valid_settings(evidence: Evidence) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The settings, less any value of the report's that a case may not have, and the libraries that they use."""
    while True:
        values = {key: value for key in _KEYS if (value := evidence.section(key) or evidence.get(key))}
        written = json.dumps(values, ensure_ascii=False)
        try:
            return json.loads(written), libraries_for(case_from(parse_document(written), Path("draft.yaml")))
        except (Mistake, Unreadable) as mistake:
            path = getattr(mistake, "path", ())
            key = next((key for key in (".".join(path[:2]), *path[:1]) if evidence.get(key) is not None), None)
            if key is None:
                raise UserError(f"cannot draft a case: {mistake}; write it by hand, as docs/cases.md shows") from None
            evidence.questions.append(f"What is `{key}`? The report's value is not valid: {mistake}.")
            evidence.left_out.append(key)
            evidence.drop(key)
