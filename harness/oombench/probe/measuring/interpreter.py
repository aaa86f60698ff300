"""Watches the interpreter on all threads: whose code runs, and which exceptions pass."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Optional

from .frames import is_own

CALL, EXCEPTION, LINE, RETURN = range(4)
Listener = Callable[[FrameType, int, Optional[BaseException]], None]

namespaces: dict[int, dict[str, Any]] = {}
"""The globals of each library module that has run while somebody listened, by address."""
_listeners: list[Listener] = []
_python = ctypes.PyDLL(None)


def listen(listener: Listener) -> None:
    """It hears every event in the program's own code, and exceptions everywhere."""
    if listener not in _listeners:
        _listeners.append(listener)
        _python.oombench_listen(ctypes.py_object(_tell), ctypes.py_object(namespaces))
        _trace_all_threads()


def stop_listening(listener: Listener) -> None:
    if listener in _listeners:
        _listeners.remove(listener)
        _trace_all_threads()


def is_taken() -> bool:
    """A debugger or a coverage tool is tracing, and Python has room for only one."""
    return sys.gettrace() is not None


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For the probe's own work, whose objects must not bring a collection forward."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _tell(frame: FrameType, event: int, raised: Any = (None, None)) -> None:
    if event == EXCEPTION or is_own(frame):
        for listener in _listeners:
            listener(frame, event, raised[1])
    elif getattr(sys.modules.get(frame.f_globals.get("__name__", "")), "__dict__", None) is frame.f_globals:
        namespaces[id(frame.f_globals)] = frame.f_globals


def _trace_all_threads(*_: object) -> None:
    threading.settrace(_trace_all_threads if _listeners else None)  # a new thread calls it once
    function = _python.oombench_trace if _listeners else None
    if sys.version_info >= (3, 12):
        _python.PyEval_SetTraceAllThreads(function, None)
        return
    for name in ("PyInterpreterState_Main", "PyInterpreterState_ThreadHead", "PyThreadState_Next"):
        getattr(_python, name).restype = ctypes.c_void_p
    thread = _python.PyInterpreterState_ThreadHead(ctypes.c_void_p(_python.PyInterpreterState_Main()))
    while thread:
        _python._PyEval_SetTrace(ctypes.c_void_p(thread), function, None)
        thread = _python.PyThreadState_Next(ctypes.c_void_p(thread))
