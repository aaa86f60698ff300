"""Which records are of one cell, and which can be compared."""

import pytest

from made_up import GPU, record
from oombench.records.identity import cell_key
from oombench.reports.comparison import pairing_json, pairing_markdown
from oombench.verdicts.comparison import Verdict, compare
from oombench.verdicts.judging import judge
from oombench.verdicts.pairing import pair_records


def script(path="./train.py", card="t4", args=(), gib=10):
    command = ["oombench", "run", path, "--card", card, "--stack", "latest", "--", *args]
    return record(gib=gib, case="train", command=command, settings={"script": path, "args": list(args)})


def on_python(path, gib=10):
    return record(gib=gib, stack="python", command=["oombench", "run", "llama", "--stack", path])


DISTINCT = {
    "a script's card": (script(), script(card="h100")),
    "a script's arguments": (script(args=["--batch", "1"]), script(args=["--batch", "8"])),
    "scripts of one name": (script("./a/train.py"), script("./b/train.py")),
    "two Pythons": (on_python("./a/bin/python"), on_python("./b/bin/python")),
    "two real cards": (record(device=GPU), record(device=GPU | {"used_capability": "8.0"})),
    "changes that overwrite": (record(changes=["lora=null", "lora.r=4"]), record(changes=["lora.r=4", "lora=null"])),
}


@pytest.mark.parametrize("what", DISTINCT)
def test_distinct_cells_have_distinct_keys(what):
    first, second = DISTINCT[what]
    assert cell_key(first) != cell_key(second)


def test_the_order_of_options_does_not_make_another_cell():
    changes, overlays = ["lora.r=4", "data.tokens=8"], ["trl==1", "peft==1"]
    first = record(changes=changes, stack={"name": "latest", "overlays": overlays})
    second = record(changes=changes[::-1], stack={"name": "latest", "overlays": overlays[::-1]})
    assert cell_key(first) == cell_key(second)


def test_a_baseline_made_under_other_paths_still_gates():
    baseline = [script("/ci/train.py"), on_python("/ci/bin/python")]
    grown = [script(gib=12), on_python("./.venv/bin/python", gib=12), script(card="h100", gib=12)]
    assert [each.is_regression for each in judge(grown, baseline)] == [True, True, False]


def test_hub_kernels_on_one_side_only_are_not_the_packages_doing():
    assert compare(record(hub_kernels=True), record(gib=11, hub_kernels=False)).verdict is Verdict.NOT_COMPARABLE
    assert compare(record(), record(gib=11, hub_kernels=True)).verdict is Verdict.GREW


def test_another_probe_is_named_and_does_not_switch_the_gate_off():
    pairing = pair_records([record()], [record(gib=11, probe_digest="newer")])
    assert pairing.exit_status == 1
    assert "another probe" in pairing_markdown(pairing)
    assert pairing_json(pairing)["comparisons"][0]["doubt"] == "measured by another probe"
    assert "another probe" not in pairing_markdown(pair_records([record()], [record(gib=11)]))


def test_a_corrected_card_table_does_not_switch_the_gate_off():
    corrected = compare(record(), record(gib=11, device={"memory_bytes": int(23.7 * 2**30)}))
    assert (corrected.verdict, corrected.doubt) == (Verdict.GREW, "measured on another size of the card")
    assert compare(record(), record(gib=11, device={"memory_bytes": 20 << 30})).verdict is Verdict.NOT_COMPARABLE


def test_a_run_that_was_cut_short_can_show_a_rise_but_no_fix():
    def cut(gib, steps):
        return record(gib=gib, coverage={"steps_run": steps}, work={"steps": steps})

    late_oom = record("oom", oom={"step": 9})
    assert [compare(late_oom, cut(5, steps)).verdict for steps in (3, 9)] == [Verdict.NOT_COMPARABLE, Verdict.FIXED]
    assert [compare(record(), cut(gib, 3)).verdict for gib in (5, 11)] == [Verdict.NOT_COMPARABLE, Verdict.GREW]
    assert "fits so far, ≥ 5.00 GiB" in pairing_markdown(pair_records([late_oom], [cut(5, 3)]))
