"""The `customSmallerIsBetter` input of github-action-benchmark."""

import json
import re
from collections.abc import Sequence

from oombench.reports.labels import cell_label, outcome_label
from oombench.sizes import MiB
from oombench.verdicts.judging import Judgement

# That action pastes names into Markdown tables and code spans as they are.
_MARKUP = re.compile(r"[`|<>\x00-\x1f]")


def benchmark_action_json(judgements: Sequence[Judgement]) -> str:
    """Only cells that fit: an OOM cuts the peak short, which would be charted as an improvement."""
    entries = [
        {"name": _MARKUP.sub(_escaped, cell_label(record)), "unit": "MiB", "value": record.peak_allocated_bytes / MiB}
        | ({} if outcome_label(record) == "fits" else {"extra": outcome_label(record)})
        for record in (judgement.record for judgement in judgements)
        if record.outcome == "fits" and record.peak_allocated_bytes is not None
    ]
    return json.dumps(entries, indent=1) + "\n"


def _escaped(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"
