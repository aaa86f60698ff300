import json

import pytest

from commands import oombench
from made_up import GPU, record, release, saved
from oombench.records.store import save_record
from oombench.sizes import GiB
from oombench.verdicts.pairing import pair_records


def test_two_files_as_json(tmp_path):
    old, new = save_record(tmp_path, release("1", 10)), save_record(tmp_path, release("2", 15))

    run = oombench("compare", old, new, "--json", cwd=tmp_path)

    [comparison] = json.loads(run.stdout)["comparisons"]
    assert (run.returncode, comparison["verdict"], comparison["change_bytes"]) == (1, "grew", 5 * GiB)
    assert comparison["packages"] == {"trl": {"old": "1", "new": "2"}}


def test_two_folders_as_markdown(tmp_path):
    saved(tmp_path / "old", record(gib=1), record("oom", 20), record(case="dropped"))
    saved(tmp_path / "new", record(gib=10), record(case="added"))

    run = oombench("compare", "old", "new", cwd=tmp_path)

    assert run.returncode == 0
    assert "| OOM, ≥ 20.00 GiB | fits, 10.00 GiB | at least 10.00 GiB less | fixed |" in run.stdout
    assert "dropped on latest" in run.stdout
    assert "added on latest" in run.stdout


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 99}'])
def test_a_file_that_is_no_record_is_bad_input(tmp_path, content):
    (tmp_path / "bad.json").write_text(content)
    run = oombench("compare", "bad.json", "bad.json", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert "bad.json" in run.stderr


def test_a_branch_is_paired_with_its_base_on_each_stack():
    def side(checkout, peaks):
        return [record(gib=gib, stack={"name": name, "overlays": [checkout]}) for name, gib in peaks.items()]

    pairing = pair_records(side("base", {"a": 10, "b": 20}), side("head", {"b": 20, "a": 12}))
    assert [comparison.text for comparison in pairing.comparisons] == ["unchanged", "grew 20.0%"]


def test_an_ambiguous_partner_is_not_guessed():
    pairing = pair_records([release("1"), release("2")], [release("3", outcome="error")])
    assert (pairing.comparisons, len(pairing.only_old), pairing.exit_status) == ([], 2, 3)


def test_devices_are_paired_with_their_own_kind_first():
    pairing = pair_records([record(), record(gib=20, device=GPU)], [record(gib=20, device=GPU), record()])
    assert [comparison.verdict for comparison in pairing.comparisons] == ["unchanged", "unchanged"]
