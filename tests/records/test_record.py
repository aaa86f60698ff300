import re
from pathlib import Path

from oombench.records import record

PAGE = Path(__file__).parents[2] / "docs" / "records.md"


def test_the_page_on_the_format_names_every_field():
    parts = [record.Record, record.StackFacts, record.DeviceFacts, record.Oom, record.About, record.Span, record.Work]
    fields = {name for part in parts for name in part.model_fields}
    assert fields - set(re.findall(r"`(\w+)`", PAGE.read_text(encoding="utf-8"))) == set()
