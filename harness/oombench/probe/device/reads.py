"""Says in the record's caveats wherever the run depended on something that the virtual device did not compute."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import events
from ..libraries import gathered
from ..measuring.frames import current_frame, current_place, is_own, running_frames, short_path
from ..protocol import NotImitated
from .values import HELD, PLAUSIBLE_FLOAT, Doubt, Held, on_host, remember, state_of

_process = ctypes.CDLL(None)
_take_reads = ctypes.PyDLL(None).oombench_take_reads  # PyDLL keeps the GIL, which makes the call cheap
_answer_reads = ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64)(("oombench_answer_reads", _process))

_SUPPLIED = {
    Doubt.ROUTING: "Expert routing was not computed: tokens were spread evenly. A trained router is less even.",
    Doubt.SAMPLING: "Generated tokens were not computed: every sequence ran to its length limit.",
}
_ONLY_LOGGED = re.compile(f"({'|'.join(gathered('only_logs'))})$")
_GENERATING = re.compile(r"transformers/generation/")
_NEVER_BRANCHES = re.compile(f"({'|'.join(gathered('never_branches'))})$")
_CHECKS_ITSELF = re.compile(f"({'|'.join(gathered('checks_itself'))})$")
_FINDS_NOTHING = re.compile(f"({'|'.join(gathered('never_branches') + gathered('finds_nothing'))})$")

_reads_by_line: collections.Counter[tuple[str, int]] = collections.Counter()
_places: dict[str, None] = {}
_ops: dict[str, None] = {}
_highest_guess = 0
_storing = _is_checking = False
host_has_made_up_integers = False
"""From then on, any integer that comes from the host may be one of them."""
reads = [0, 0, 0]
"""As `steps.batches.Reads`."""
at_made_up_value: list[Callable[[str, bool], None]] = []


@contextlib.contextmanager
def only_stored() -> Iterator[None]:
    """Inside, values leave the device only to be written to a file."""
    global _storing
    before, _storing = _storing, True
    try:
        yield
    finally:
        _storing = before


@contextlib.contextmanager
def finding_nothing() -> Iterator[None]:
    """Inside, an operator of torch's searches its own input for a defect."""
    global _is_checking
    before, _is_checking = _is_checking, True
    try:
        yield
    finally:
        _is_checking = before


def note_read(doubt: Doubt, is_float: bool, is_array: bool = False) -> None:
    """A value has reached Python, or decided a shape."""
    global host_has_made_up_integers
    if doubt < Doubt.ROUTING or _storing:
        return
    host_has_made_up_integers |= doubt >= Doubt.UNCOMPUTED and not is_float
    place, is_supplied = " in ".join(current_place()), doubt < Doubt.UNCOMPUTED
    if _NEVER_BRANCHES.search(place) or (_ONLY_LOGGED.search(place) and (is_float or is_supplied)):
        return
    if is_supplied:
        events.caveat(_SUPPLIED[Doubt.SAMPLING if _GENERATING.search(place) else doubt])
        return
    _places[place] = None
    for notify in at_made_up_value if reader_is_the_program() else ():
        notify(place, is_array)


def count_read(tensor: Any, doubt: Doubt, has_values: bool) -> None:
    """What the batch that a step was given may have decided."""
    is_whole = not tensor.is_floating_point()
    may_hide_contents = has_values and is_whole and doubt >= Doubt.UNCOMPUTED  # token ids that a kernel was given
    reads[0] += is_whole and (tensor.dtype != torch.bool or tensor.numel() > 1)
    reads[1] += doubt is Doubt.CONTENTS or may_hide_contents
    reads[2] += doubt is Doubt.CHANCE


def true_values(tensor: Any) -> Any:
    """As a NumPy array, without counting as a read. None if they were not computed."""
    if tensor.is_meta or tensor.layout is not torch.strided or type(tensor) is not torch.Tensor:
        return None
    state = state_of(tensor) if tensor.is_cuda else Held()
    if not isinstance(state, Held) or state.doubt > Doubt.CHANCE:
        return None
    values = on_host(tensor).detach()
    return (values.float() if values.is_floating_point() else values).numpy()


def mark_as_contents(tensor: Any) -> None:
    if tensor.is_cuda and isinstance(state := state_of(tensor), Held):
        remember(tensor, HELD[max(state.doubt, Doubt.CONTENTS)])


def expects_to_find_nothing() -> bool:
    """Whether the running code searches weights or activations for a rare defect, rather than filtering its data."""
    return _is_checking or _FINDS_NOTHING.search(" in ".join(current_place())) is not None


def expects_agreement() -> bool:
    """Whether the running code tests a kernel against a reference. On a sound card, they do not differ."""
    return any(_checks_itself(frame.f_code.co_filename, frame.f_code.co_name) for frame in running_frames())


@functools.cache
def _checks_itself(file: str, function: str) -> bool:
    return _CHECKS_ITSELF.match(f"{short_path(file)} in {function}") is not None


def is_generating() -> bool:
    return _GENERATING.search(current_place()[0]) is not None


def falling_loss() -> float | None:
    """For the program's own code. Each read at one line is a little lower, so that early stopping sees progress."""
    frame = current_frame()
    if frame is None or not is_own(frame):
        return None
    line = frame.f_code.co_filename, frame.f_lineno
    _reads_by_line[line] += 1
    return PLAUSIBLE_FLOAT * (1 + 1 / (2 + _reads_by_line[line] / 16))


def reader_is_the_program() -> bool:
    frame = current_frame()
    return frame is not None and is_own(frame)


@contextlib.contextmanager
def answered_with(count: int) -> Iterator[None]:
    """Inside, a kernel that copies a number back to the host by itself gets this one."""
    before = _answer_reads(count)
    try:
        yield
    finally:
        _answer_reads(before)
        reads_answered()


def reads_answered() -> None:
    _take_reads()


def check_reads(op: str) -> None:
    """A kernel that copies a count back to the host by itself got zero."""
    if _take_reads():
        _ops[op] = None


def note_workspace(device: Any, at_most: int) -> None:
    """cuDNN may take up to this much more here than is allocated now."""
    global _highest_guess
    _highest_guess = max(_highest_guess, torch.cuda.memory_allocated(device) + at_most)


def report(peak_allocated: int) -> None:
    if _highest_guess > peak_allocated:
        events.caveat("A convolution ran near the peak. Its workspace depends on cuDNN's choice on the real card.")
    check_reads("code outside torch")
    for place in _places:
        events.caveat(f"{place} read a value that the virtual device did not compute, and got a plausible one.")
    for op in _ops:
        events.caveat(f"{op} read a kernel's result, which the virtual device did not compute, and got zero.")
    if calls := _calls_named("oombench_not_understood"):
        events.caveat(f"The virtual device does not understand these calls, and did nothing: {calls}.")
    if calls := _calls_named("oombench_not_answered"):
        events.emit(NotImitated(f"The virtual device does not know what a card answers to {calls}. Use a real GPU."))


def _calls_named(list_in_c: str) -> str:
    return ", ".join(sorted((ctypes.c_char * 4096).in_dll(_process, list_in_c).value.decode().split()))
