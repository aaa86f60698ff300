"""Keeps Python's collector from moving a peak from run to run, and says how much of the peak may be garbage."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import events
from ..hooks import wrap, wrap_on_import

if TYPE_CHECKING:  # a job that measures nothing has no ledger for it to import
    from .meter import Meter

_REAL_SHARE = 0.01
_NEVER = 2**31 - 1


def stop_full_collections() -> None:
    """When one comes depends on every Python object made so far, and it can free a whole forward pass that a
    compiler's traceback kept. In steady training they hardly ever come. `gc.collect()` still works."""
    gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
    wrap_on_import("torch._dynamo.convert_frame:_compile", _keeping_garbage_young)


def _keeping_garbage_young(compile_frame: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Its cycles hold its callers' frames, and so their tensors. One that grew old by chance would keep them."""
    before = gc.get_threshold()
    gc.set_threshold(before[0], _NEVER, _NEVER)
    try:
        return compile_frame(*args, **kwargs)
    finally:
        gc.set_threshold(*before)
        gc.collect(1)


def settle_collector(holds_tensors: bool) -> None:
    """After the imports. Young collections then come at the same moments in a fresh process and in a clone.

    What is there by now is set aside, since going through it takes a third of a second at each `gc.collect()`.
    """
    if holds_tensors:
        gc.collect()
    _freeze_unseen()
    gc.collect()  # which also empties Python's free lists


def _freeze_unseen() -> None:
    """unsloth collects only if nothing is frozen, and a search of all objects must find these too."""
    before, is_ours = gc.get_freeze_count(), True
    gc.freeze()

    def thawing(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        nonlocal is_ours
        if is_ours:
            is_ours = False
            unfreeze()
        return call(*args, **kwargs)

    unfreeze = gc.unfreeze
    for name in ("freeze", "unfreeze", "get_objects", "get_referrers"):
        wrap(gc, name, thawing)
    wrap(gc, "get_freeze_count", lambda count: before if is_ours else count())


def report_garbage(meter: Meter, *_in_use: object) -> None:
    """Call it after the last figure is taken, with what is in use: else the model would be garbage by then too."""
    before = [meter.allocated(card) for card in meter.cards()]
    if not any(before):
        return
    gc.collect()
    freed = max(held - meter.allocated(card) for card, held in enumerate(before))
    if freed >= _REAL_SHARE * meter.peak_allocated:
        events.caveat(
            f"Up to {freed / 2**20:,.0f} MiB, or {freed / meter.peak_allocated:.1%} of the peak, was garbage in "
            "reference cycles. Python frees it whenever a full collection happens to come; gc.collect() does at once."
        )
