"""The plugin's own rules, over a bench that makes up a GiB for each token. test_plugin_cells.py measures."""

import json
import re
from pathlib import Path

from made_up import record, saved

BENCH = f"""
import os, sys
sys.path.append({str(Path(__file__).parents[1])!r})
from made_up import GPU, record, span
from oombench.records.store import save_record
from oombench.runner.bench import Bench
from oombench.cell import Result

def run(bench, cell, fresh=False):
    gib, card = cell.settings.data.tokens, cell.settings.card
    made = record(
        cell.settings.env.get("OUTCOME") or ("fits" if gib * 2**30 < card.memory else "oom"),
        gib,
        case=cell.case.id, variant=cell.variant, changes=cell.changes, expect=cell.expect,
        stack={{"name": cell.stack.name, "overlays": cell.stack.overlays}},
        device={{"card": card.name, **(GPU if bench.options.device == "gpu" else {{}})}},
        steps=[span(None, step, gib) | {{"seconds": step if fresh else 99}} for step in (1, 2, 3)],
    )
    return Result(made, save_record(bench.options.results, made), reused=not fresh)

Bench.run = run
"""


def case(tokens, more=""):
    return f"model: Qwen/Qwen2.5-0.5B\ncard: rtx3090\ndata: {{tokens: {tokens}}}\n{more}\n"


def outcomes(run):
    return {name: outcome for outcome, name in re.findall(r"^(PASSED|FAILED) \S+::(\S+)", run.stdout, re.MULTILINE)}


def test_a_run_without_cases_imports_nothing_more_of_oombench(repository):
    test = """
    import sys

    def test_it():
        loaded = {name for name in sys.modules if name.startswith(("oombench", "pydantic", "yaml"))}
        assert loaded == {"oombench", "oombench.pytest_plugin"}
    """
    assert outcomes(repository(files={"test_it.py": test, "plain.yaml": case(1)})) == {"test_it": "PASSED"}


def test_another_plugins_yaml_is_left_alone_even_when_named(repository):
    assert "not found" in repository("other.yaml", files={"other.yaml": "stages: [{card: 1}]"}).stderr


def test_each_cell_is_a_test_held_to_its_expectation(repository):
    more = """
stacks: {reported: {date: 2024-01-01, expect: oom}, latest: {expect: fits}}
variants: {short: {set: {data.tokens: 8}, expect: fits}, wrong: {set: {data.tokens: 9}, expect: oom}}
"""
    run = repository(files={"conftest.py": BENCH, "oom_a.yaml": case(30, more)})

    assert outcomes(run) == {
        "oom_a[reported]": "PASSED",
        "oom_a[latest]": "FAILED",
        "short[reported]": "PASSED",
        "wrong[reported]": "FAILED",
    }
    assert "asked for 2.00 GiB in step 2, forward" in run.stdout
    assert "Rerun it with: oombench run" in run.stdout


def test_on_another_stack_an_oom_fails_unless_the_case_still_expects_it(repository):
    fixed = "stacks: {old: {date: 2024-01-01, expect: oom}}\nvariants: {control: {set: {data.tokens: 40}, expect: oom}}"
    files = {"oom_fixed.yaml": case(30, fixed), "oom_open.yaml": case(30, "stacks: {latest: {expect: oom}}")}

    run = repository("--oombench-stack=current", "--oombench-with=trl==1", files={"conftest.py": BENCH, **files})

    assert outcomes(run) == {
        "oom_fixed[current+trl==1]": "FAILED",
        "control[current+trl==1]": "PASSED",
        "oom_open[current+trl==1]": "PASSED",
    }


def test_files_are_collected_by_pattern_or_by_name_and_selected_by_tag(repository):
    files = {"conftest.py": BENCH, "cases/a.yaml": case(1, "tags: [vision]"), "cases/b.yaml": case(1)}
    assert list(outcomes(repository("cases/b.yaml", files=files))) == ["b[latest]"]
    chosen = repository("-o", "oombench_cases=cases/*.yaml", "-m", "oombench", "-k", "vision")
    assert list(outcomes(chosen)) == ["a[latest]"]


def test_a_mistake_in_a_case_is_shown_with_its_line_and_no_traceback(repository):
    run = repository(files={"oom_a.yaml": case(1, "lorra: {r: 4}")})
    assert (run.returncode, "oom_a.yaml:4:" in run.stdout, "UserError" in run.stdout) == (2, True, False)


def test_growth_over_the_baseline_fails_and_a_misspelt_baseline_does_not_pass(repository, tmp_path):
    saved(tmp_path / "accepted", record(gib=10, case="oom_a"))
    run = repository("--oombench-baseline=accepted", files={"conftest.py": BENCH, "oom_a.yaml": case(12)})
    assert (run.returncode, "grew 20.0%" in run.stdout) == (1, True)
    assert "acepted does not exist" in repository("--oombench-baseline=acepted").stdout


def test_a_broken_cell_fails_and_only_a_missing_gpu_skips(repository):
    files = {f"oom_{name}.yaml": case(1, f"env: {{OUTCOME: {name}}}") for name in ("timeout", "unsupported")}
    assert "2 failed" in repository(files={"conftest.py": BENCH, **files}).stdout
    assert "1 failed, 1 skipped" in repository("--oombench-device=gpu").stdout


def test_the_fixture(repository):
    tests = """
    def test_fits(oombench):
        assert oombench.assert_fits("case.yaml").stack.name == "current"

    def test_other_card(oombench):
        oombench.assert_fits("case.yaml", card="t4")

    def test_changed(oombench):
        changed = oombench.assert_fits("tests/case.yaml", card="t4", set={"data.tokens": 8, "env.A": "b: c"})
        assert changed.changes == ["card=t4", "data.tokens=8", 'env.A="b: c"']

    def test_under(oombench):
        oombench.assert_peak_under("case.yaml", "20.1GiB")

    def test_over(oombench):
        oombench.assert_peak_under("case.yaml", 19 * 2**30)

    def test_under_but_cut_short(oombench):
        oombench.assert_peak_under("case.yaml", "80GiB", card="t4")

    def test_own_assertion(oombench):
        assert oombench.run("llama2-13b-24gb", variant="truncated", stack="reported").oom.step == 2

    def test_misspelt_argument(oombench):
        oombench.assert_fits("case.yaml", cards="t4")
    """
    run = repository(files={"conftest.py": BENCH, "tests/case.yaml": case(20), "tests/test_it.py": tests})

    failed = [name for name, outcome in outcomes(run).items() if outcome == "FAILED"]
    assert failed == ["test_other_card", "test_over", "test_under_but_cut_short", "test_misspelt_argument"]
    assert "4 failed, 4 passed" in run.stdout
    assert "The peak is 1.00 GiB over the limit of 19.00 GiB" in run.stdout


def test_benchmark_json_has_the_peaks_and_only_a_gpus_fresh_step_times(repository, tmp_path):
    test = "def test_two(oombench):\n  for tokens in (3, 4): oombench.run('oom_a.yaml', set={'data.tokens': tokens})"
    files = {"conftest.py": BENCH, "oom_a.yaml": case(2), "test_it.py": test}
    for device in ("virtual", "gpu"):
        assert repository(f"--oombench-device={device}", f"--benchmark-json={device}.json", files=files).returncode == 0
    virtual, gpu = (json.loads((tmp_path / f"{device}.json").read_text()) for device in ("virtual", "gpu"))

    assert virtual["benchmarks"] == []
    assert [
        (cell["name"], cell["peak_allocated_bytes"] >> 30, cell["step_seconds"]) for cell in virtual["oombench"]
    ] == [
        ("oom_a[latest]", 2, None),
        ("test_two", 3, None),
        ("test_two (2)", 4, None),
    ]
    assert [entry["stats"]["data"] for entry in gpu["benchmarks"]] == [[2, 3]] * 3
    assert [entry["extra_info"]["peak_allocated_bytes"] >> 30 for entry in gpu["benchmarks"]] == [2, 3, 4]


def test_it_works_without_pytest_benchmark_and_without_a_cache(repository, tmp_path):
    run = repository("-pno:benchmark", "-pno:cacheprovider", files={"conftest.py": BENCH, "oom_a.yaml": case(2)})
    assert (outcomes(run), len(list(tmp_path.glob("results/*/*.json")))) == ({"oom_a[latest]": "PASSED"}, 1)
