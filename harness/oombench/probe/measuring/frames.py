"""Names places in the libraries' code, without the paths of the machine."""

from __future__ import annotations

import functools
import linecache
import re
import sys
import threading
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from ..protocol import Fault

_PROBE = str(Path(__file__).parents[1])
_STANDARD_LIBRARY = str(Path(traceback.__file__).parent)
# Frames that every allocation passes through, and so tell nothing about it.
_PLUMBING = re.compile(r"-packages/(torch|triton|IPython)/|/torchinductor|^<(frozen|eval_with_key)")


def is_probes(file: str) -> bool:
    return file.startswith(_PROBE)


def is_telling(file: str) -> bool:
    standard = file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file
    return not (standard or file.startswith(_PROBE) or _PLUMBING.search(file))


def is_installed(file: str) -> bool:
    """Whether it is a library's, installed or generated."""
    return not is_probes(file) and ("-packages/" in file or "_compiled_cache" in file or "/torchinductor" in file)


@functools.cache
def is_users(file: str) -> bool:
    """Whether it is the program's own code."""
    has_no_file = file[:1] == "<" and not file.startswith("<ipython-input")
    return is_telling(file) and not is_installed(file) and not has_no_file


def is_own(frame: FrameType) -> bool:
    """Code that was compiled from a string belongs to the module that it runs in."""
    return is_users(frame.f_globals.get("__file__") or frame.f_code.co_filename)


def running_frames() -> list[FrameType]:
    """Innermost first. torch's backward thread works for a caller, which is taken to be the main thread.

    The caller is not among them: holding the list, it would be in a cycle that keeps every frame's tensors.
    """
    tops = [sys._getframe(1).f_back]
    if isinstance(threading.current_thread(), threading._DummyThread):
        tops.append(sys._current_frames()[threading.main_thread().ident or 0])
    return [frame for top in tops if top for frame, _ in traceback.walk_stack(top)]


def short_path(file: str) -> str:
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    roots = [root for root in sys.path if root and file.startswith(root + "/")]
    return file[len(max(roots, key=len)) + 1 :] if roots else Path(file).name


def describe(file: str, line: int, function: str) -> str:
    return f"{short_path(file)}:{line} in {function}: {linecache.getline(file, line).strip()[:160]}".rstrip(": ")


def _function_name(frame: FrameType) -> str:
    code = frame.f_code
    if hasattr(code, "co_qualname"):
        return str(code.co_qualname)
    owner = frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None
    return code.co_name if owner is None else f"{type(owner).__name__}.{code.co_name}"


def _telling(frames: Iterable[tuple[FrameType, int]]) -> list[str]:
    return [
        describe(frame.f_code.co_filename, line, _function_name(frame))
        for frame, line in frames
        if is_telling(frame.f_code.co_filename)
    ]


def current_frames() -> list[str]:
    """This thread's frames outside torch and the probe, innermost last."""
    return _telling(traceback.walk_stack(sys._getframe()))[::-1]


def current_frame() -> FrameType | None:
    """The innermost such frame, cheaply."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_telling(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def current_place() -> tuple[str, str]:
    frame = current_frame()
    return ("torch", "its own code") if frame is None else (short_path(frame.f_code.co_filename), frame.f_code.co_name)


def describe_frame(frame: FrameType) -> str:
    return describe(frame.f_code.co_filename, frame.f_lineno, _function_name(frame))


def error_frames(error: BaseException) -> list[str]:
    return _telling(traceback.walk_tb(error.__traceback__))


def describe_error(error: BaseException) -> Fault:
    frames = error_frames(error)
    return Fault(f"{type(error).__name__}: {error}"[:2000], frames[-1] if frames else None)
