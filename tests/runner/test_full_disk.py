"""A small tmpfs in a mount namespace of the run's own, which needs no privilege where user namespaces are on."""

import subprocess

import pytest


def with_a_disk(folder, size, afterwards=":"):
    mount = f"mkdir -p {folder} && mount -t tmpfs -o size={size} tmpfs {folder} || exit 99"
    script = f'{mount}; "$@"; status=$?; {afterwards}; exit $status'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]


@pytest.fixture(autouse=True)
def _needs_namespaces(tmp_path):
    if subprocess.run([*with_a_disk("trial", "4k"), "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs here")


# A record, a log and the summary take a page each.
@pytest.mark.parametrize("size", ["4k", "16k"])
def test_full_results_keep_whole_records_and_say_what_to_do(night, size):
    cases = [night.script(name, "print('something')") for name in ("a", "b")]

    status, _, said = night.run(*cases, "--jobs=1", inside=with_a_disk("results", size, "cp -r results kept"))

    assert (status, "Traceback" in said) == (2, False), said
    assert "No space left on device. Make room" in said
    (night.folder / "kept").replace(night.folder / "results")
    assert {record.outcome for record in night.records().values()} == {"fits"}
    assert list(night.folder.rglob("*.partial")) == []
    assert night.run(*cases)[0] == 0


@pytest.mark.parametrize("size", ["4k", "128k"])
def test_a_full_cache_is_never_a_regression_and_the_next_run_recovers(night, size):
    night.env["OOMBENCH_CACHE"] = str(night.folder / "cache")
    case = night.script("a", "")

    status, _, said = night.run(case, inside=with_a_disk("cache", size, "cp -a cache kept"))

    assert (status in (2, 3), "Traceback" in said, "No space left on device" in said) == (True, False, True), said
    (night.folder / "kept").replace(night.folder / "cache")
    assert night.run(case)[0] == 0
