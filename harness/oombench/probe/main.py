"""Reads one job and does its task."""

from __future__ import annotations

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

from . import events
from .import_cache import compile_dataclasses_once, share_bytecode_between_stacks
from .measuring.frames import describe_error
from .measuring.garbage_collection import stop_full_collections
from .protocol import EVENTS_FILE, Ended, Job, decode_job


def main(job_file: Path) -> None:
    job, scratch = _begin(job_file)
    stop_full_collections()  # a job that measures nothing is only quicker for it
    status = 0
    try:
        module, function = job.task.split(":")
        status = getattr(importlib.import_module(f".{module}", __package__), function)(job, scratch) or 0
    except Exception as error:
        traceback.print_exc()
        events.emit(Ended("error", failure=describe_error(error)))
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    # Tearing the libraries down takes seconds and can hang; everything has been written.
    os._exit(status)


def follow(job_file: str) -> None:
    """Measures a process that a program started, from its first line on."""
    importlib.import_module(".measured_run", __package__).follow(*_begin(Path(job_file)))


def _begin(job_file: Path) -> tuple[Job, Path]:
    scratch = job_file.parent
    events.open_stream(scratch / EVENTS_FILE)
    share_bytecode_between_stacks(str(scratch))
    compile_dataclasses_once()
    return decode_job(json.loads(job_file.read_text())), scratch
