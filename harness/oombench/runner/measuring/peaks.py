"""The figures of a record, from the phases that each of a cell's processes told."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from oombench.probe.protocol import DETAILED_STEPS, DriverMemory, PhaseEnded
from oombench.records.record import CardPeak, PeakAt, Span

_FIGURES = ("peak_allocated_bytes", "peak_reserved_bytes")
# From when, in which process, and its two peaks from then on.
Level = tuple[float, int, tuple[int, ...]]


def card_peaks(spans: Sequence[PhaseEnded], unprobed: Sequence[DriverMemory]) -> list[CardPeak]:
    """Processes that use a card at the same time are added up. One without a probe counts with all that it held."""
    peaks = []
    for card in sorted({card for span in spans for card in span.cards} | {each.card for each in unprobed}):
        held = _held_unprobed(unprobed, card)
        now: dict[int, tuple[int, ...]] = {}
        highest = [0, 0]
        for _, pid, level in sorted(_levels(spans, card), key=lambda level: level[0]):
            now[pid] = level
            highest = list(map(max, highest, map(sum, zip(*now.values(), strict=True))))
        figures = {name: peak + held for name, peak in zip(_FIGURES, highest, strict=True)}
        peaks.append(CardPeak(card=card, **figures))
    return peaks


def _held_unprobed(unprobed: Sequence[DriverMemory], card: int) -> int:
    rising = sorted(unprobed, key=lambda each: each.peak_bytes)
    return sum({each.pid: each.peak_bytes for each in rising if each.card == card}.values())


def _levels(spans: Sequence[PhaseEnded], card: int) -> Iterator[Level]:
    for pid, own in _by_process([span for span in spans if card in span.cards]).items():
        so_far = (0, 0)
        for span in own:
            peaks = span.cards[card].peak_allocated_bytes, span.cards[card].peak_reserved_bytes
            so_far = max(so_far[0], peaks[0]), max(so_far[1], peaks[1])
            yield span.ended_at - span.seconds, pid, peaks
            if (
                span is not own[-1] and (span.step or 0) >= DETAILED_STEPS
            ):  # phases that set no new peak may follow untold
                yield span.ended_at, pid, so_far
        yield own[-1].ended_at, pid, (0, 0)


def _by_process(spans: Sequence[PhaseEnded]) -> dict[int, list[PhaseEnded]]:
    groups: dict[int, list[PhaseEnded]] = {}
    for span in spans:
        groups.setdefault(span.pid, []).append(span)
    return groups


def fullest_process(spans: Sequence[PhaseEnded], card: int) -> list[PhaseEnded]:
    """The spans of the process that took most of the card."""
    groups = _by_process([span for span in spans if card in span.cards]).values()
    return max(groups, key=lambda own: max(span.cards[card].peak_allocated_bytes for span in own), default=[])


def timeline_fields(own: Sequence[PhaseEnded], card: int, steps_done: int | None) -> dict[str, Any]:
    """With `steps_done`, what follows the last step is not taken for one more."""

    def place(span: PhaseEnded) -> dict[str, Any]:
        is_after = steps_done is not None and (span.step or 0) > steps_done > 0
        return {"phase": "script", "step": None} if is_after else {"phase": span.phase, "step": span.step}

    highest = max(own, key=lambda span: span.cards[card].peak_allocated_bytes, default=None)
    late = sorted({span.step for span in own if span.step and span.step > DETAILED_STEPS})
    dropped = set(late[:-DETAILED_STEPS]) - {highest and highest.step}
    spans = [
        Span(**place(span), seconds=span.seconds, **vars(span.cards[card])) for span in own if span.step not in dropped
    ]
    return {
        "phases": _merged(spans, lambda span: (span.phase, span.step)),
        "steps": _merged([span for span in spans if span.step], lambda span: span.step, phase=None),
        "peak_at": highest and PeakAt(**place(highest), batches=highest.batches),
    }


def sharing_caveats(
    cards: Sequence[CardPeak], spans: Sequence[PhaseEnded], unprobed: Sequence[DriverMemory]
) -> list[str]:
    caveats = [
        f"A process that oombench could not look into used card {card}. All that it took counts as allocated."
        for card in sorted({each.card for each in unprobed})
    ]
    for card in cards:
        own = (span.cards[card.card].peak_allocated_bytes for span in spans if card.card in span.cards)
        if card.peak_allocated_bytes > max(own, default=0) + _held_unprobed(unprobed, card.card):
            caveats.append(
                f"Several processes used card {card.card} at once. Their peaks are added, though they may not coincide."
            )
    return caveats


def _merged(spans: Sequence[Span], key: Callable[[Span], Hashable], **override: Any) -> list[Span]:
    """Under gradient accumulation a phase comes several times a step."""
    groups: dict[Hashable, list[Span]] = {}
    for span in spans:
        groups.setdefault(key(span), []).append(span)
    return [
        group[-1].model_copy(
            update={
                "peak_allocated_bytes": max(span.peak_allocated_bytes for span in group),
                "peak_reserved_bytes": max(span.peak_reserved_bytes for span in group),
                "seconds": round(sum(span.seconds for span in group), 3),
                **override,
            }
        )
        for group in groups.values()
    ]
