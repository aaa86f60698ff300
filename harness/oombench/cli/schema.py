"""`oombench schema`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from oombench.catalogue.schema import case_schema, reference_page
from oombench.cli.console import say
from oombench.errors import UserError

# What every release has written near the top of each file.
_SIGNS = {"case.schema.json": b'"title": "oombench case"', "case-reference.md": b"`oombench schema --out docs` writes"}


def schema(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write case.schema.json and case-reference.md to this folder.")
    ] = None,
) -> None:
    """Print the JSON Schema of case files, for an editor's completion."""
    text = json.dumps(case_schema(), indent=1) + "\n"
    if out is None:
        print(text, end="")
        return
    try:
        for name, sign in _SIGNS.items():
            if os.path.lexists(out / name) and sign not in (out / name).read_bytes()[:1000]:
                raise UserError(f"{out / name} exists and was not written by oombench; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        for name, content in (("case.schema.json", text), ("case-reference.md", reference_page())):
            (out / name).write_text(content, encoding="utf-8")
            say(f"Wrote {out / name}")
    except OSError as error:
        raise UserError(f"cannot write to {out}: {error.strerror}; choose another --out") from None
