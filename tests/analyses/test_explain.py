"""What `explain` makes of records. The records are made up; test_real_cells.py measures."""

from pathlib import Path

import pytest

from made_up import record, traced
from oombench.analyses.explain.lines import Explanation, line_changes
from oombench.analyses.explain.rerun import cell_of
from oombench.analyses.explain.summary import summary
from oombench.catalogue.loading import find_cases
from oombench.errors import UserError
from oombench.options import RunOptions
from oombench.planning.plan import plan_cells
from oombench.records.record import Record
from oombench.records.traces import Trace
from oombench.runner.device.choice import Device
from oombench.runner.measuring.description import described_fields
from oombench.sizes import GiB
from oombench.stacks.provider import requested_facts


def explanation(lines, asked=None, gib=10):
    blocks = [{"bytes": size * GiB, "category": "logits", "where": where} for where, size in lines.items()]
    whole = sum(lines.values()) * GiB
    sizes = {"categories": {"logits": whole, "fragmentation": GiB}, "reserved_bytes": whole + GiB}
    rerun = record(gib=gib, breakdown=traced()["breakdown"] | sizes | {"lines": blocks, "largest_blocks": blocks})
    return Explanation(asked or rerun, rerun, Path("record.json"), rerun.breakdown)


def test_lines_are_matched_although_their_numbers_moved():
    old = explanation({"a.py:10 in load: x[:1]": 9, "a.py:20 in loss: y": 4, "b.py:5 in f: z": 1})
    new = explanation({"a.py:14 in load: x[:1]": 9, "b.py:7 in f: z": 3, "b.py:9 in entropy: e": 3})
    answer = summary([old, new]).as_json()
    assert [(line["where"], line["change_bytes"] // GiB) for line in answer["lines"]] == [
        ("b.py:9 in entropy: e", 3),
        ("b.py:7 in f: z", 2),
        ("a.py:20 in loss: y", -4),
    ]
    assert answer["change_bytes"] == GiB
    assert "| all other lines | 9.00 GiB | 9.00 GiB |" in answer["markdown"]
    assert summary([new, old]).as_json()["lines"][0]["where"] == "b.py:9 in entropy: e"


def test_a_rerun_with_another_peak_says_so_and_why():
    lines = {"a.py:1 in f: x": 1}
    same, moved = explanation(lines, record(gib=10)), explanation(lines, record(gib=11))
    other_probe = explanation(lines, record(gib=11, probe_digest="older"))
    assert [each.tracing_moved_the_peak for each in (same, moved, other_probe)] == [False, True, False]
    assert "to the byte" in summary([same]).markdown
    assert "these changed: oombench's probe" in summary([other_probe]).markdown


def test_source_lines_stay_text():
    hostile = explanation({"a.py:1 in f: <img src=x> | [a](b)": 1})
    for sides in ([hostile], [explanation({"b.py:1 in g: y": 2}), hostile]):
        assert "&lt;img src=x&gt; \\| \\[a\\](b)" in summary(sides).markdown


@pytest.mark.parametrize(
    ("vocabulary", "size", "is_logits"),
    [
        (32768, 2 * 2048 * 32768 * 4, True),
        (32768, 2 * 2047 * 32768 * 2, True),
        (32768, 2 * 2048 * 4096 * 2, False),
        (151936, 128 * 151936 * 4, True),
        (151936, 4096 * 151936 * 2, True),
        (151936, 2 * 2048 * 4096 * 2, False),
    ],
)
def test_hidden_states_are_not_taken_for_logits_of_a_round_vocabulary(vocabulary, size, is_logits):
    assert Trace(0, [], [], [], vocabulary, 4096).holds_logits(size, {(2, 2048)}) is is_logits


def described(cell):
    fields = described_fields(cell, requested_facts(cell.stack), Device("virtual", cell.settings.card), None)
    return Record(**fields, outcome="fits").model_dump(mode="json", exclude={"time"})


@pytest.mark.parametrize("options", [RunOptions(), RunOptions(stacks=("current",), changes=("card.memory=9GiB",))])
def test_every_cell_of_the_catalogue_is_rebuilt_from_its_record(options):
    for cell in plan_cells(find_cases([]), options):
        rebuilt = cell_of(Record(**described(cell), time=options.now))
        assert (rebuilt.stack, described(rebuilt)) == (cell.stack, described(cell))


def test_a_checkout_that_is_elsewhere_has_to_be_named(tmp_path):
    (tmp_path / "trl").mkdir()
    (tmp_path / "trl" / "setup.py").touch()
    options = RunOptions(overlays=(str(tmp_path / "trl"),))
    made = Record(**described(plan_cells(find_cases(["llama2-13b-24gb"]), options)[0]), time=options.now)
    with pytest.raises(UserError, match=r"checkout \./trl.*--with PATH"):
        cell_of(made)
    assert cell_of(made, options.overlays).stack.overlays == options.overlays


@pytest.mark.parametrize(
    ("category", "gib", "is_listed"), [("weights", 5, False), ("weights", 6, True), ("logits", 5, True)]
)
def test_the_same_weights_from_a_rewritten_loader_are_no_change(category, gib, is_listed):
    def holding(*lines):
        held = [{"bytes": size * GiB, "category": kind, "where": where} for size, kind, where in lines]
        return record(**traced() | {"breakdown": traced()["breakdown"] | {"lines": held}}).breakdown

    old = holding((5, category, "old.py:1 in load: copy()"))
    new = holding((gib, category, "new.py:1 in load: move()"), (1, "activations", "layer.py:2 in forward: keep()"))
    assert line_changes(old, new)[0].where.startswith("new.py" if is_listed else "layer.py")
