import json

from commands import oombench
from made_up import record, saved
from oombench.records.store import save_record
from oombench.reports.summary import tracking_issue_body
from oombench.verdicts.judging import judge

CASE = "model: Qwen/Qwen2.5-0.5B\ncard: t4\ndata: {tokens: 8}\nvariants: %s\n"


def test_shards_hold_each_case_once_and_are_balanced(tmp_path):
    for name, variants in (("large", 2), ("a", 0), ("b", 0), ("c", 0)):
        changes = {f"v{number}": {"set": {"data.tokens": 4}} for number in range(variants)}
        (tmp_path / f"{name}.yaml").write_text(CASE % json.dumps(changes))

    shards = json.loads(oombench("shards", ".", "--count", 2, cwd=tmp_path).stdout)

    assert [[name.rpartition("/")[2] for name in shard["cases"]] for shard in shards] == [
        ["large.yaml"],
        ["a.yaml", "b.yaml", "c.yaml"],
    ]
    assert len(json.loads(oombench("shards", ".", "--count", 9, cwd=tmp_path).stdout)) == 4


def test_gather_copies_records_once_and_replaces_nothing(tmp_path):
    first = save_record(tmp_path / "one", record())
    saved(tmp_path / "two", record(case="other"))
    copy = tmp_path / "results" / "llama" / first.name

    assert [oombench("gather", "one", "two", cwd=tmp_path).returncode for _ in range(2)] == [0, 0]
    assert len(list((tmp_path / "results").rglob("*.json"))) == 2
    assert copy.read_bytes() == first.read_bytes()

    copy.write_text("mine")
    assert (oombench("gather", "one", cwd=tmp_path).returncode, copy.read_text()) == (2, "mine")


def test_the_issue_is_empty_when_cells_only_improve():
    assert tracking_issue_body(judge([record(gib=5)], [record(gib=10)]), []) == ""


def test_the_issue_stays_within_githubs_limit():
    body = tracking_issue_body(judge([record("oom", case=f"c{n}", expect="fits") for n in range(900)], []), [])
    assert len(body) < 65_536
    assert f"lists {900 - body.count('**Worse:**')} more" in body
