"""Notices where a program's own training loop may have been cut short by a value that was not computed.

What becomes of such a value cannot be followed. So from the first one on, each loop that trains must be seen to use up
its iterator, and no pass of it may run the model for training and then leave out the backward pass.
"""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import NamedTuple

from .. import events
from ..measuring import interpreter
from ..measuring.frames import is_own, running_frames, short_path

_JUMPS = {*dis.hasjabs, *dis.hasjrel}
_YIELDS = {dis.opmap[name] for name in ("YIELD_VALUE", "YIELD_FROM", "RESUME") if name in dis.opmap}


class Loop(NamedTuple):
    code: CodeType
    offsets: range
    line: int
    heads: tuple[int, ...]
    """Where a `for` asks for its next item. A `while` has none."""


@functools.cache
def _loops_in(code: CodeType) -> list[Loop]:
    instructions = list(dis.get_instructions(code))
    if sys.version_info >= (3, 12):  # exception handlers come last there, and jump back without being loops
        instructions = list(itertools.takewhile(lambda each: each.opname != "PUSH_EXC_INFO", instructions))
    jumps_back = {
        each.argval: each.offset
        for each in instructions
        if each.opcode in _JUMPS and each.argval <= each.offset and "NO_INTERRUPT" not in each.opname
    }
    loops = []
    for start, jump in jumps_back.items():
        head = next(each for each in instructions if each.offset >= start and each.opname != "EXTENDED_ARG")
        line = [number for offset, number in dis.findlinestarts(code) if offset <= start and number][-1]
        if head.opname == "FOR_ITER":  # within one line, Python 3.13 tells the jump back and not its target
            loops.append(Loop(code, range(start, head.argval), line, (start, head.offset, jump)))
        else:
            loops.append(Loop(code, range(start, jump + 1), line, ()))
    return loops


def loops_around(frames: Iterable[FrameType]) -> set[Loop]:
    """Those of the program's own code."""
    return {loop for each in frames if is_own(each) for loop in _loops_in(each.f_code) if each.f_lasti in loop.offsets}


class _Counts(NamedTuple):
    backward_passes: int
    forward_passes: int
    calls: int
    """Of the program's own functions."""


@dataclass
class _Run:
    """One call of a function, as it was last seen."""

    offset: int
    counts: _Counts
    passes: dict[Loop, _Counts] = field(default_factory=dict)
    """As each loop's present pass began."""
    training: set[Loop] = field(default_factory=set)


class EarlyStopping:
    def __init__(self) -> None:
        self.training_loops: set[Loop] = set()
        self._counts = _Counts(0, 0, 0)
        self._runs: dict[int, _Run] = {}
        self._doubted: set[Loop] = set()
        self._skipping: set[Loop] = set()
        self._has_read = False
        self._data_read_at: str | None = None

    def note_forward(self) -> None:
        self._counts = self._counts._replace(forward_passes=self._counts.forward_passes + 1)

    def note_backward(self) -> None:
        for frame in running_frames():
            self.training_loops |= (loops := loops_around([frame]))
            if run := self._runs.get(id(frame)):
                run.training |= loops
        self._counts = self._counts._replace(backward_passes=self._counts.backward_passes + 1)
        if self._data_read_at:
            events.cut_short(f"{self._data_read_at} read values that were not computed before training began. "
                             "If they chose the data, a card may train on more.")  # fmt: skip
            self._data_read_at = None

    def note_read(self, place: str, is_array: bool) -> None:
        """The program's own code is reading such a value."""
        if is_array and not self._counts.backward_passes:
            self._data_read_at = self._data_read_at or place
        if self._has_read:
            return
        self._has_read = True
        for frame in filter(is_own, running_frames()):
            loops, before = loops_around([frame]), self._counts._replace(forward_passes=0)
            passes = dict.fromkeys(loops - self.training_loops, before)
            self._runs[id(frame)] = _Run(frame.f_lasti, self._counts, passes, loops & self.training_loops)
        if not interpreter.is_taken():
            interpreter.listen(self._follow)

    def _follow(self, frame: FrameType, event: int, error: BaseException | None) -> None:
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        if event == interpreter.CALL and not is_generator:
            self._counts = self._counts._replace(calls=self._counts.calls + 1)
        if isinstance(error, StopIteration) or not is_own(frame) or not (loops := _loops_in(frame.f_code)):
            return
        now, offset = self._counts, frame.f_lasti
        # A generator that is first seen as it resumes has handed out the batches so far.
        run = self._runs.setdefault(id(frame), _Run(offset, now._replace(backward_passes=0) if is_generator else now))
        is_leaving = event == interpreter.RETURN and frame.f_code.co_code[offset] not in _YIELDS
        for loop in loops:
            if is_generator and run.offset in loop.offsets and run.counts.backward_passes != now.backward_passes:
                run.training.add(loop)
            if event == interpreter.LINE and offset in loop.heads:
                began, run.passes[loop] = run.passes.get(loop, now), now
                if began.forward_passes != now.forward_passes and began.backward_passes == now.backward_passes:
                    self._skipping.add(loop)
            elif run.offset in loop.heads and not error and (is_leaving or offset not in loop.offsets):
                run.passes.pop(loop, None)
                if run.counts.calls == now.calls:  # or the program's own iterator said that it was done
                    run.training.discard(loop)
            elif loop in run.training and offset < loop.offsets.start:  # it starts again, and was never used up
                self._doubted.add(loop)
        run.offset, run.counts = -1 if error else offset, now
        if is_leaving:
            self._doubted |= self._runs.pop(id(frame)).training

    def report(self) -> None:
        unfinished = self._doubted.union(*(run.training for run in self._runs.values()))
        for loop in sorted(unfinished | (self._skipping & self.training_loops), key=lambda loop: loop.line):
            events.cut_short(
                f"The loop at {short_path(loop.code.co_filename)}:{loop.line} ended early or skipped a batch, after "
                "the program had read a value that was not computed. If that value decided it, a card may go on."
            )
