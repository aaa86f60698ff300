from commands import oombench
from made_up import GPU, record, saved
from oombench.records.store import save_record
from oombench.verdicts.baseline import load_baseline


def baseline_peaks(folder):
    return sorted(each.peak_allocated_bytes >> 30 for each in load_baseline(folder / "reports", print))


def test_the_newest_record_replaces_its_cell_byte_for_byte(tmp_path):
    saved(tmp_path / "reports" / "records", record(gib=1), record(gib=2, device=GPU))
    saved(tmp_path / "results", record(gib=3))
    newest = save_record(tmp_path / "results", record(gib=4))
    newest.write_bytes(newest.read_bytes().replace(b"\n", b"\r\n"))

    assert oombench("accept", cwd=tmp_path).returncode == 0

    assert baseline_peaks(tmp_path) == [2, 4]
    assert (tmp_path / "reports" / "records" / "llama" / newest.name).read_bytes() == newest.read_bytes()
    assert "4.00 GiB of 24.00 GiB" in (tmp_path / "reports" / "summary.md").read_text()


def test_a_cell_whose_newest_run_broke_keeps_its_baseline(tmp_path):
    saved(tmp_path / "reports" / "records", record(gib=1))
    saved(tmp_path / "results", record(gib=3), record("timeout"), record(gib=5, case="other"))

    run = oombench("accept", cwd=tmp_path)

    assert (run.returncode, baseline_peaks(tmp_path)) == (3, [1, 5])
    assert "Refused llama on latest" in run.stderr


def test_accepting_the_baseline_itself_only_rewrites_the_summary(tmp_path):
    saved(tmp_path / "reports" / "records", record(gib=1))
    assert oombench("accept", "reports", cwd=tmp_path).returncode == 0
    assert baseline_peaks(tmp_path) == [1]
    assert (tmp_path / "reports" / "summary.md").exists()


def test_calibration_records_are_no_part_of_the_baseline(tmp_path):
    saved(tmp_path / "reports" / "calibration", record(gib=9))
    assert baseline_peaks(tmp_path) == []
    saved(tmp_path / "reports" / "records", record(gib=1))
    assert baseline_peaks(tmp_path) == [1]


def test_no_results_is_bad_input_and_writes_nothing(tmp_path):
    run = oombench("accept", cwd=tmp_path)
    assert (run.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "oombench run" in run.stderr
