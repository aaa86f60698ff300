"""What somebody's own program adds to a record: its status, what it was given, and the likely cause of its failure."""

from typing import Any

from oombench.catalogue.settings import Settings
from oombench.probe.protocol import STAND_IN_ROWS, DatasetRequest, ModelRequest, ProgramExited, StoodIn
from oombench.records.record import MEASURED
from oombench.runner.processes.running import Run

_NO_NETWORK = ("offline", "network is unreachable", "couldn't reach", "couldn't connect", "name or service not known",
               "name resolution", "on the hub", "connection refused")  # fmt: skip
_OTHER_DATA = ("keyerror", "indexerror", "column")


def program_fields(run: Run, settings: Settings, measured: dict[str, Any]) -> dict[str, Any]:
    caveats = [
        f"In place of {each.dataset}, the program got {STAND_IN_ROWS:,} rows of text with the stated data.tokens, "
        f"as {', '.join(each.columns)}. Its own template comes on top, and it may cut them. "
        "The real data has other lengths and another number of steps."
        for each in run.said(StoodIn)
    ]
    if settings.data and not caveats and measured["outcome"] in MEASURED:
        caveats.append("`data` had no effect: it stands in for Hub data sets, and none was loaded.")
    fields: dict[str, Any] = {
        # The first rank to fail speaks for all. A script that crashed never said, so its process does.
        "script_status": next(filter(None, (event.status for event in run.said(ProgramExited))), run.status),
        "held_back": run.held_back,
        "caveats": [*measured["caveats"], *dict.fromkeys(caveats)],
    }
    if (failure := measured.get("failure")) and (cause := _cause(run, failure.message.lower())):
        fields["failure"] = failure.model_copy(update={"message": f"{cause}\n{failure.message}"})
    return fields


def _cause(run: Run, message: str) -> str | None:
    is_offline = any(sign in message for sign in _NO_NETWORK)
    for request, answer in reversed(run.answers):
        if not (answer and answer.why_not):
            continue
        if isinstance(request, DatasetRequest):
            return None if answer.why_not.lower() in message else answer.why_not
        if isinstance(request, ModelRequest) and (is_offline or request.name.lower() in message):
            return answer.why_not
    if is_offline:
        return (
            "A program runs without the network, and reaches no server on this machine. "
            "Save what it downloads to a local file first, and switch its trackers off."
        )
    if (stood_in := run.said(StoodIn)) and any(sign in message for sign in _OTHER_DATA):
        return (
            f"The stand-in for {stood_in[-1].dataset} has few rows, and only {', '.join(stood_in[-1].columns)}. "
            "If the program needs more, have it load a local file."
        )
    return None
