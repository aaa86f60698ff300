"""Builds of torch that a card cannot run, and Pythons and caches in awkward places."""

import subprocess
from pathlib import Path

import pytest

from oombench.runner.device.native import find_compiler
from oombench.runner.device.torch_build import asked_targets, listed_targets, runs_on
from oombench.storage import cache_root


@pytest.mark.parametrize(
    ("targets", "capability", "runs"),
    [
        ("sm_75 sm_80 sm_86", "8.9", True),
        ("sm_75 sm_86", "8.0", False),
        ("sm_80 sm_90", "10.0", False),
        ("sm_80 sm_90 compute_90", "12.0", True),
        ("sm_75 sm_120 compute_120", "7.0", False),
        ("sm_90a compute_90a", "9.0", True),
        ("sm_100a compute_100a", "10.3", False),
        ("sm_100f", "10.3", True),
        ("compute_100f", "12.0", False),
    ],
)
def test_kernels_run_on_the_cards_that_cuda_allows(targets, capability, runs):
    assert runs_on(targets.split(), capability) == runs


@pytest.mark.cells
def test_the_list_in_torchs_library_is_torchs_own_answer(python):
    [folder] = Path(python).parents[1].glob("lib/*/site-packages/torch")
    asked = asked_targets(python, {})

    assert "sm_90" in asked
    assert listed_targets(folder) == asked


@pytest.mark.cells
def test_a_torch_without_kernels_for_the_card_is_unsupported(tiny_case, run_cells, tmp_path):
    (tmp_path / "job.py").write_text("import torch")
    case = tiny_case(model=None, lora=None, data=None, training={}, recipe="script", script="job.py", card="b200")
    [record] = run_cells(case, "--stack", "old")

    assert record["outcome"] == "unsupported"
    assert "no kernels for the b200" in record["failure"]["message"]
    assert "sm_86" in record["failure"]["message"]


@pytest.mark.cells
def test_an_awkward_cache_and_a_python_that_needs_a_library_path_run(python, run_cells, tmp_path, monkeypatch):
    (tmp_path / "needed.c").write_text("int needed(void) { return 1; }")
    (tmp_path / "python.c").write_text(
        "#include <unistd.h>\nint needed(void);\n"
        f'int main(int count, char **words) {{ execv(words[0] = "{python}", words); return needed(); }}'
    )
    for arguments in ("-shared -fPIC needed.c -o libneeded.so", "python.c -L. -lneeded -o python"):
        subprocess.run([*find_compiler(), *arguments.split()], cwd=tmp_path, check=True)
    (tmp_path / "job.py").write_text("import torch\ntorch.empty(1 << 20, device='cuda')")
    cache = tmp_path / "my cache: old"
    (cache / "oombench-cache").mkdir(parents=True)
    (cache / "oombench-cache" / "bytecode").symlink_to(cache_root() / "bytecode")  # compiling torch again takes long
    monkeypatch.setenv("OOMBENCH_CACHE", str(cache))
    monkeypatch.setenv("LD_LIBRARY_PATH", ".")

    [record] = run_cells("job.py", "--card", "t4", "--stack", tmp_path / "python")

    assert (record["outcome"], record["peak_allocated_bytes"]) == ("fits", 4 << 20), record["failure"]
