"""The probe's output: one JSON object a line, written at once, so that a kill leaves what was known."""

from __future__ import annotations

import dataclasses
import json
import os
import time
from pathlib import Path
from typing import Any, NoReturn

from .protocol import Asked, Caveat, CutShort, Event, NotImitated, Request, encode

_POLL_SECONDS = 0.02
_stream: int | None = None
_scratch = Path()
_caveats: set[str] = set()


def rank() -> int:
    return int(os.environ.get("LOCAL_RANK", "0"))


def open_stream(path: Path) -> None:
    global _stream, _scratch
    _scratch = path.parent
    _stream = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def emit(event: Event) -> None:
    assert _stream is not None
    os.write(_stream, (json.dumps({**encode(event), "rank": rank(), "pid": os.getpid()}) + "\n").encode())


def ask(request: Request) -> Any:
    """Waits for the runner, and gives the fields of its answer."""
    asked = Asked(type(request).__name__, dataclasses.asdict(request))
    answer = _scratch / asked.answer_file
    if not answer.exists():
        emit(asked)
    while not answer.exists():
        time.sleep(_POLL_SECONDS)
    return json.loads(answer.read_text())


def caveat(text: str) -> None:
    if text not in _caveats:
        _caveats.add(text)
        emit(Caveat(text))


def refuse(reason: str) -> NoReturn:
    """The cell is then `unsupported`. If the library goes on without what it asked for, the reason is a caveat."""
    emit(NotImitated(reason))
    raise NotImplementedError(reason)


def cut_short(reason: str) -> None:
    emit(CutShort(reason))
