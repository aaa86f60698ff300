"""Seeded property tests of the case and size parsers."""

import datetime
from pathlib import Path

import pytest
import yaml
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from oombench.catalogue.case import Case
from oombench.catalogue.document import Unreadable, parse_document
from oombench.catalogue.errors import Mistake
from oombench.catalogue.loading import case_from
from oombench.catalogue.values import parse_date
from oombench.sizes import format_size, parse_size

EXAMPLES = [path.read_text(encoding="utf-8") for path in sorted((Path(__file__).parent / "examples").iterdir())]
SMALLEST = {"model": "Qwen/Qwen2.5-0.5B", "card": "t4", "data": {"tokens": 5}}


def seeded(test):
    return seed(2024)(settings(max_examples=200, deadline=None, database=None)(test))


def parse(text):
    return case_from(parse_document(text), Path("case.yaml").absolute())


def assert_loads_or_names_a_line(text):
    """Any other exception would reach the user as a traceback."""
    try:
        parse(text)
    except Unreadable as error:
        assert 1 <= error.line <= len(f"{text}\n ".splitlines())
    except Mistake as mistake:
        assert 1 <= parse_document(text).line_of(mistake.path) <= len(f"{text} ".splitlines())


@seeded
@given(st.integers(0, 1 << 42))
def test_a_formatted_size_reads_back_to_its_two_decimals(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.006)


@seeded
@given(st.integers(0, 999), st.sampled_from("KMGT"), st.sampled_from(["", "B", "iB", "b"]), st.sampled_from(["", " "]))
def test_every_spelling_of_a_unit_is_binary(number, prefix, suffix, space):
    assert parse_size(f"{number}{space}{prefix}{suffix}") == number << 10 * ("KMGT".index(prefix) + 1)


@seeded
@given(st.text("0123456789.,_-e GMiB٣", max_size=12))
def test_any_text_is_a_size_or_is_quoted_in_the_refusal(text):
    try:
        assert parse_size(text) >= 0
    except ValueError as error:
        assert repr(text) in str(error)


@seeded
@given(
    st.dates(datetime.date(2015, 1, 1), datetime.date(2040, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "%B %d, %Y", "%d %b %Y"]),
)
def test_a_date_is_read_right_or_called_ambiguous(day, layout):
    if layout in ("%d.%m.%Y", "%m/%d/%Y") and day.month != day.day <= 12:
        with pytest.raises(Mistake, match=str(day)):
            parse_date(day.strftime(layout))
    else:
        assert parse_date(day.strftime(layout)) == day


@seeded
@given(
    st.lists(st.integers(1, 10**6), min_size=1, max_size=4),
    st.floats(1e-9, 1),
    st.booleans(),
    st.sampled_from([True, False, None]),
)
def test_values_survive_any_yaml_style(lengths, rate, switch, flow_style):
    written = {"data": [{"tokens": n} for n in lengths], "training": {"learning_rate": rate, "bf16": switch}}
    case = parse(yaml.safe_dump(SMALLEST | written, default_flow_style=flow_style))
    assert [step.tokens for step in case.data] == lengths
    assert case.training == written["training"]


@seeded
@given(st.sampled_from(EXAMPLES), st.data())
def test_a_damaged_case_loads_or_names_a_line(text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.sampled_from(range(len(text))))
        typed = data.draw(st.text("{}[]:,.&*!|>'\"#-?%\n\t 0aé", max_size=3))
        text = text[:start] + typed + text[start + data.draw(st.integers(0, 12)) :]
    assert_loads_or_names_a_line(text)


WORDS = st.sampled_from([*Case.model_fields, "name", "tokens", "set", "date", "pins", "card.count", "data.0", "t4"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 10**20) | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@seeded
@given(st.dictionaries(WORDS, VALUES, min_size=1, max_size=2))
def test_any_value_under_any_key_loads_or_names_a_line(keys):
    assert_loads_or_names_a_line(yaml.safe_dump(SMALLEST | keys))
    assert_loads_or_names_a_line(yaml.safe_dump(SMALLEST | {"variants": {"a": {"set": keys}}}))
