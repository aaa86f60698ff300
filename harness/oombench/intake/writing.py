"""A draft as a case file that a person will edit."""

import textwrap
from typing import Any

from oombench.catalogue.document import WIDTH, case_text
from oombench.intake.drafting import Draft
from oombench.sizes import GiB, MiB, parse_size

_REMARKS = {"contradictions": "Contradictions and warnings", "questions": "Questions for the reporter"}


def as_yaml(draft: Draft) -> str:
    comments = ["# A draft. The keys under `assumed` are guesses. List under `fitted` any that you tune to the report."]
    for key, heading in _REMARKS.items():
        if draft.case[key]:
            comments += ["#", f"# {heading}:", *(_comment(remark, "# - ") for remark in draft.case[key])]
    written = [key for key, value in draft.case.items() if (value or key == "fitted") and key not in _REMARKS]
    case = {key: _with_units(key, draft.case[key]) for key in written}
    return "\n".join([*comments, case_text(case)])


def _comment(text: str, opening: str) -> str:
    """Remarks quote the report, whose line breaks must not end the comment."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, WIDTH, initial_indent=opening, subsequent_indent="#   ")


def _with_units(key: str, value: Any) -> Any:
    if key in ("card", "reported"):
        return {
            name: _spelt(size) if name.endswith(("_bytes", "memory", "overhead")) else size
            for name, size in value.items()
        }
    return value


def _spelt(size: int) -> str | int:
    """As the report wrote it, if that gives the same bytes."""
    spellings = [f"{round(size / scale, 3):g}{unit}" for unit, scale in (("GiB", GiB), ("MiB", MiB)) if size >= scale]
    return next((text for text in spellings if "e" not in text and parse_size(text) == size), size)
