import json

import pytest


@pytest.mark.cells
def test_a_real_cell_as_a_collected_test_and_through_the_fixture(repository, tiny_case, tmp_path):
    tests = """
    def test_under(oombench):
        oombench.assert_peak_under("tiny.yaml", "1GiB")

    def test_over(oombench):
        oombench.assert_peak_under("tiny.yaml", "1MiB")
    """
    options = ["--oombench-stack=old", "--oombench-device=virtual", "--oombench-results=results"]

    run = repository(tiny_case(), "test_it.py", *options, "--benchmark-json=out.json", files={"test_it.py": tests})

    assert "1 failed, 2 passed" in run.stdout
    assert "over the limit of 1.00 MiB: tiny on old, virtual rtx3090" in run.stdout
    [record] = [json.loads(path.read_text()) for path in tmp_path.glob("results/*/*.json")]  # one run served all three
    cells = json.loads((tmp_path / "out.json").read_text())["oombench"]
    assert [cell["peak_allocated_bytes"] for cell in cells] == [record["peak_allocated_bytes"]] * 3


@pytest.mark.cells
def test_the_fixture_takes_a_script_and_a_command(repository, python):
    script = "import sys, torch; kept = torch.empty(int(sys.argv[1]) << 30, dtype=torch.uint8, device='cuda')"
    tests = """
    def test_script(oombench):
        assert oombench.assert_fits("train.py", card="t4", args=["3"]).peak_allocated_bytes == 3 << 30

    def test_command(oombench):
        assert oombench.run(["python", "train.py", "20"], card="t4").outcome == "oom"

    def test_idle(oombench):
        oombench.assert_fits(["python", "-c", "pass"], card="t4")

    def test_short(oombench):
        oombench.assert_fits("train.py", card="t4", args=["3"], set={"training.max_steps": 5})
    """
    options = [f"--oombench-stack={python}", "--oombench-device=virtual"]
    run = repository("test_it.py", *options, files={"test_it.py": tests, "train.py": script})
    assert "2 failed, 2 passed" in run.stdout, run.stdout
    assert ("since it never used the GPU" in run.stdout, "since it made 0 of 5 steps" in run.stdout) == (True, True)
