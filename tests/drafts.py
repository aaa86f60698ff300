"""Drafts of pasted text, for the tests of `import`."""

import json
from pathlib import Path

from oombench.catalogue.changes import value_at
from oombench.catalogue.document import parse_document
from oombench.catalogue.loading import case_from
from oombench.intake.drafting import as_yaml, draft_case

OOM = "\nCUDA out of memory. Tried to allocate 1.00 GiB.\n"


def draft(text, *release_day):
    """The draft as `check` reads it, once its YAML and its JSON are seen to be the same case."""
    drafted = draft_case(text.encode() if isinstance(text, str) else text, *release_day)
    written, as_json = (
        case_from(parse_document(form), Path("draft.yaml"))
        for form in (as_yaml(drafted), json.dumps(drafted, ensure_ascii=False))
    )
    assert written == as_json.model_copy(update={"questions": [], "contradictions": []})
    return as_json


def values(case, expected):
    return {key: value_at(case, key) for key in expected}
