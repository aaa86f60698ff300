"""Fetches a Hub model's config and tokenizer files, never its weights. This runs outside a cell, with the network."""

from __future__ import annotations

import posixpath
import shutil
import time
from pathlib import Path
from typing import Any

from ..protocol import FetchShape, ModelRequest

_BUSY = (429, 500, 502, 503, 504)
_PAUSES = (1, 4, 15)
_LONGEST_PAUSE = 60


class Unreachable(Exception):
    """The Hub gave no answer, and its client's cache does not hold the file."""


def run(job: FetchShape, scratch: Path) -> None:
    """Without the network it takes what the client has cached."""
    out, offline = Path(job.out), False
    for name in job.files:
        try:
            if found := _fetch(job.request, name, offline):
                shutil.copyfile(found, out / name)
        except Unreachable:
            if name == "config.json":
                raise
            offline = True
    if not any(out.iterdir()):
        raise FileNotFoundError("the Hub has no config.json for it")


def _fetch(request: ModelRequest, name: str, offline: bool) -> str | None:
    """None only where the Hub itself says that there is no such file."""
    import huggingface_hub

    path, pauses = posixpath.join(request.subfolder, name), iter(_PAUSES)
    while True:
        try:
            return str(
                huggingface_hub.hf_hub_download(request.name, path, revision=request.revision, local_files_only=offline)
            )
        except Exception as error:
            answer = _answer_behind(error)
            if answer is None:
                raise Unreachable(error) from error
            if answer.status_code == 404:
                return None
            if answer.status_code not in _BUSY:
                raise PermissionError(f"the Hub answers {answer.status_code} for {name}") from error
            if (pause := next(pauses, None)) is None:
                raise ConnectionError(f"the Hub is busy, and still answers {answer.status_code}") from error
            asked = answer.headers.get("Retry-After", "")
            time.sleep(min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else pause)


def _answer_behind(error: BaseException | None) -> Any:
    """The client reports a busy or refusing Hub as a missing entry, whose cause holds the response."""
    while error is not None and getattr(error, "response", None) is None:
        error = error.__cause__
    return getattr(error, "response", None)
