"""Less work never passes for less memory. Every gate asks here, and nothing else decides it.

Each function gives the reason as a clause, or None. Only a run that fits can fall short: any other passes for nothing.
"""

import math

from oombench.probe.protocol import SHAPES_KEPT
from oombench.records.record import Record

# Samples of several lengths may come in another order, so the first steps of two runs need not hold the same ones.
_SHUFFLING = 0.1
_ACTIVITIES = ("evaluate", "generate")


def shortfall(record: Record) -> str | None:
    """Why this run did not do the work that was asked of it."""
    if record.outcome != "fits":
        return None
    if size := record.work.settled_batch_size:
        return f"it lowered its batch size to {size}"
    if record.fits_so_far and not _steps_asked(record):
        return "it was cut short"
    return _nothing_measured(record) or _steps_missing(record, _steps_asked(record) or _steps_planned(record))


def less_work(old: Record, new: Record) -> str | None:
    """Why `new` did not do as much as `old`."""
    if new.outcome != "fits":
        return None
    return less_progress(old, new) or _smaller_model(old, new) or _smaller_batches(old, new)


def less_progress(old: Record, new: Record) -> str | None:
    """The part of `less_work` that holds even where batches or adapters were changed on purpose."""
    if new.outcome != "fits":
        return None
    if reason := _nothing_measured(new):
        return reason
    if new.fits_so_far:
        return "it was cut short" if _may_have_stopped_before(old, new) else None
    if old.outcome == "oom":
        return _short_of_the_oom(old, new)
    skipped = [name for name in _ACTIVITIES if new.is_program and _did(old, name) and not _did(new, name)]
    return _steps_missing(new, old.work.steps) or (f"it did not {skipped[0]}" if skipped else None)


def _nothing_measured(record: Record) -> str | None:
    return None if record.peak_allocated_bytes else "it never used the GPU"


def _steps_missing(record: Record, wanted: int) -> str | None:
    return f"it made {record.work.steps:,} of {wanted:,} steps" if record.work.steps < wanted else None


def _steps_asked(record: Record) -> int:
    """A recipe that ran to its end was held to its settings by the probe."""
    steps = (record.settings.get("training") or record.settings.get("framework") or {}).get("max_steps")
    return steps if isinstance(steps, int) and steps > 0 and (record.is_program or record.fits_so_far) else 0


def _steps_planned(record: Record) -> int:
    return (record.coverage and record.coverage.steps_planned) or 0


def _did(record: Record, phase: str) -> bool:
    return any(span.phase == phase for span in record.phases)


def _may_have_stopped_before(old: Record, cut: Record) -> bool:
    """How far two runs get before they are stopped varies, so there only the step of the old peak must be reached."""
    if old.outcome == "oom":
        return not (old.oom and old.oom.step and old.oom.step <= cut.work.steps)
    if old.fits_so_far:
        return cut.work.steps < min(old.work.steps, (old.peak_at and old.peak_at.step) or old.work.steps)
    return True


def _short_of_the_oom(old: Record, new: Record) -> str | None:
    if old.oom and old.oom.caught:
        # A program that swallows an OOM may swallow a crash too, so that it ended proves nothing.
        if not new.work.steps:
            return "it made no step, and the program catches errors, so it may have crashed"
        return _steps_missing(new, max(old.work.steps, old.oom.step or 0, _steps_planned(new)))
    if old.work.batches and new.is_program and not new.work.steps and old.oom and old.oom.step:
        return "it made no step"
    return _steps_missing(new, max(old.work.steps, _steps_planned(new)))


def _smaller_model(old: Record, new: Record) -> str | None:
    before, after = old.work.trainable_parameters, new.work.trainable_parameters
    return f"it trained {after:,} of {before:,} parameters" if before and after is not None and after < before else None


def _smaller_batches(old: Record, new: Record) -> str | None:
    if (size := new.work.settled_batch_size) and size < (old.work.settled_batch_size or math.inf):
        return f"it lowered its batch size to {size}"
    if (after := _samples_a_step(new)) < (before := _samples_a_step(old)) and after:
        return f"its steps had {after} samples in place of {before}"
    # The probe checks that a recipe's tokens all reach the model. The rest is padding and images, a library's to save.
    return _fewer_tokens(old, new) if new.is_program and not old.work.settled_batch_size else None


def _samples_a_step(record: Record) -> int:
    """As a trainer was told; 0 without one."""
    batch = record.work.settled_batch_size or record.argument("training.per_device_train_batch_size") or 0
    return int(batch * (record.argument("training.gradient_accumulation_steps") or 1))


def _fewer_tokens(old: Record, new: Record) -> str | None:
    """More but smaller batches are the same work, and so are the same samples with less padding."""
    steps = old.work.batches
    if old.oom and old.oom.step and old.oom.step <= len(steps):  # what followed the refusal may be a second attempt
        steps = [*steps[: old.oom.step - 1], steps[old.oom.step - 1][:1]]
    # A record keeps only the first batches of a step, so a longer row of them cannot be added up.
    pairs = [
        pair for pair in zip(steps, new.work.batches, strict=False) if not len(pair[0]) < SHAPES_KEPT <= len(pair[1])
    ]
    before, after = ([shape for pair in pairs for shape in pair[side] if shape] for side in (0, 1))
    if not (before and after):
        return None
    (tokens, rows, longest), (had_tokens, had_rows, had_longest) = _sizes(after), _sizes(before)
    least = 1 - _SHUFFLING if len({math.prod(shape[1:]) for shape in before}) > 1 else 1
    is_packed = rows == len(after) and longest > had_longest
    if tokens < least * had_tokens and (longest < least * had_longest or (rows < had_rows and not is_packed)):
        return f"its batches held {tokens / had_tokens:.0%} as much"
    return None


def _sizes(shapes: list[list[int]]) -> tuple[int, int, int]:
    """All elements, all rows, and the longest row."""
    return sum(map(math.prod, shapes)), sum(shape[0] for shape in shapes), max(math.prod(shape[1:]) for shape in shapes)
