import json
import os
import subprocess
import sys

from oombench.sizes import MiB
from oombench.stacks.cache import hold_to_budget, list_entries, total_usage
from oombench.storage import build_once, cache_root


def oombench_cache(*arguments):
    command = [sys.executable, "-m", "oombench", "cache", "--json", *arguments]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def labels():
    return [entry.label for entry in list_entries() if entry.kind == "stack"]


def publish_heavy(index):
    for name in ("first", "second", "third"):
        index.publish(name, "1", "2024-01-01", code=f"# {name}".ljust(MiB))  # uv stores equal contents once


def test_counts_blocks_and_each_link_once(index, tmp_path):
    folder = cache_root() / "checkpoints" / ("0" * 16)
    build_once(folder, lambda _: None)
    with (folder / "sparse").open("wb") as file:
        file.truncate(1 << 30)
    (folder / "real").write_bytes(os.urandom(MiB))
    (folder / "link").hardlink_to(folder / "real")
    assert MiB <= oombench_cache()["own_bytes"] < 2 * MiB
    (tmp_path / "outside").hardlink_to(folder / "real")
    listing = oombench_cache()
    assert listing["own_bytes"] < MiB <= listing["bytes"] < 2 * MiB


def test_prune_spares_what_another_process_uses_and_what_is_not_ours(new_run, dated, tmp_path):
    running, finished = new_run(), new_run()
    running.provide(dated("2024-02-01", "models==1.1"))
    finished.provide(dated("2024-12-01"))
    finished.close()
    build_once(cache_root() / "checkpoints" / ("0" * 16), lambda _: None)

    oombench_cache("--prune")
    assert sorted(labels()) == ["2024-02-01", "2024-02-01 + models==1.1"]
    assert (cache_root() / "checkpoints").exists()

    running.close()
    assert oombench_cache("--prune")["entries"] == []
    assert any((tmp_path / "uv-cache").rglob("models/__init__.py"))


def test_prune_takes_every_folder_of_its_own_and_nothing_beside_them(index, tmp_path):
    own = ["checkpoints/data-set/rows", "scratch/killed/work/a", "stacks/unfinished/a", "a-new-kind/a", ".hidden/a"]
    theirs = ["cache/checkpoints/run-1/model.pt", "cache/stacks/0123456789abcdef/.complete", "linked/.complete"]
    files = [*(cache_root() / name for name in own), *(tmp_path / name for name in theirs)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("something")
    (cache_root() / "scratch/killed/work").chmod(0)
    for link in ("linked", "checkpoints/linked"):
        (cache_root() / link).symlink_to(tmp_path / "linked")

    assert oombench_cache("--prune")["entries"] == []
    assert [file for file in files if file.exists()] == [tmp_path / name for name in theirs]


def test_older_than_keeps_what_was_used_lately(new_run, dated):
    run = new_run()
    old, _ = run.provide(dated("2024-02-01")), run.provide(dated("2024-12-01"))
    run.close()
    os.utime(old.python.parents[1] / ".complete", (0, 0))
    oombench_cache("--older-than", "30")
    assert labels() == ["2024-12-01"]


def test_a_budget_evicts_the_least_recently_used(index, new_run, dated):
    publish_heavy(index)
    run = new_run()
    for day, name in [
        ("2024-01-01", "first"),
        ("2024-01-02", "second"),
        ("2024-01-03", "third"),
        ("2024-01-01", "first"),
    ]:
        run.provide(dated(day, libraries=(name,)))
    assert not hold_to_budget(MiB, print)
    run.close()
    assert hold_to_budget(total_usage().bytes - MiB // 2, print)
    assert labels() == ["2024-01-03", "2024-01-01"]


def test_a_run_on_a_budget_frees_its_released_stacks_and_rebuilds_them(index, new_run, dated, imported, tmp_path):
    publish_heavy(index)
    run = new_run(disk_budget=MiB // 2)
    first, second = dated("2024-01-01", libraries=("first",)), dated("2024-01-02", libraries=("second",))
    run.provide(first)
    run.release(first)
    run.provide(second)
    assert labels() == ["2024-01-02"]
    assert not any(tmp_path.rglob("first/__init__.py"))  # not in a download cache either
    assert imported(run.provide(first), "first") == "1"


def test_contents_that_stacks_share_count_until_the_last_of_them_goes(index, new_run, dated):
    run = new_run(disk_budget=100 * MiB)
    for day, name in [("2024-01-01", "first"), ("2024-01-02", "second")]:
        index.publish(name, "1", "2024-01-01", code="#" * MiB)
        run.provide(dated(day, libraries=(name,)))
    run.close()
    assert hold_to_budget(total_usage().bytes - 1, print)
    assert (labels(), total_usage().bytes > MiB) == (["2024-01-02"], True)
    assert hold_to_budget(MiB // 2, print)
    assert (labels(), total_usage().bytes < MiB // 2) == ([], True)
