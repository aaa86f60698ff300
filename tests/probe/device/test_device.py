"""The card's limits and the virtual device, seen from plain torch."""

import json
import subprocess
import sys

import pytest

from commands import oombench
from oombench.runner.device.native import find_compiler, virtual_library

MiB = 1 << 20


@pytest.mark.cells
@pytest.mark.parametrize("stack", ["old", "new"])
def test_libraries_see_the_cases_card_and_pinned_memory_has_its_limit(script_case, run_cells, stack):
    code = """
        free, total = torch.cuda.mem_get_info()
        assert free < total == torch.cuda.get_device_properties(0).total_memory == 2 << 30
        parked = [torch.empty(32 << 20, dtype=torch.uint8, pin_memory=True) for _ in range(4)]
    """
    case = script_case(code, card={"name": "t4", "memory": "2GiB", "pinned_memory": "100MiB"})
    [record] = run_cells(case, "--stack", stack)

    assert record["outcome"] == "oom", record["failure"]
    assert (record["oom"]["kind"], record["oom"]["requested_bytes"]) == ("pinned", 32 * MiB)
    assert 96 * MiB <= record["peak_pinned_bytes"] <= 100 * MiB


@pytest.mark.cells
def test_only_what_was_not_computed_or_understood_is_a_caveat(script_case, run_cells):
    code = """
        import ctypes
        def computed():
            assert torch.arange(10, device="cuda").gt(6).nonzero().flatten().tolist() == [7, 8, 9]
        def blind():
            weights = torch.randn(2048, 2048, device="cuda")
            return (weights @ weights).gt(0).nonzero()
        computed(), blind()
        ctypes.CDLL(None).cudaGraphClone(None, None)
    """
    [record] = run_cells(script_case(code), "--stack", "new")

    assert record["outcome"] == "fits", record["failure"]
    read, call = (caveat for caveat in record["caveats"] if "virtual device" in caveat)
    assert read.startswith("job.py in blind read a value")
    assert "cudaGraphClone" in call


@pytest.mark.cells
@pytest.mark.parametrize("stack", ["old", "new"])
def test_no_value_reaches_the_host_as_garbage_or_without_a_caveat(script_case, run_cells, stack):
    code = """
        import ctypes
        def copied(count, dtype):
            into = torch.full((count,), 3, dtype=dtype)
            return into.copy_(torch.empty(count, dtype=dtype, device="cuda")).float().unique().tolist()
        def after_an_address_was_taken():
            counts, kept = torch.arange(4, device="cuda"), torch.zeros(4, device="cuda")
            counts.data_ptr(), kept.data_ptr()
            assert len(counts[kept > 0]) == 4
        def after_torchs_own_kernels():
            assert (counts * 2).sum().item() == 12
        def after_an_extensions_kernel():
            process = ctypes.CDLL(None)
            process.cudaLaunchKernel(process.strlen)
            return counts.tolist()
        assert copied(5000, torch.float32) == copied(1 << 20, torch.float16) == [0.5]
        assert copied(1 << 20, torch.uint8) == [0]
        parked, library = torch.full((1 << 20,), 3.0), {"__file__": "/site-packages/library.py"}
        eval("lambda to, tensor: to.copy_(tensor)", library)(parked, torch.empty(1 << 20, device="cuda"))
        assert not parked.any()
        counts = torch.arange(4, device="cuda")
        after_an_address_was_taken(), after_torchs_own_kernels(), after_an_extensions_kernel()
    """
    [record] = run_cells(script_case(code), "--stack", stack)

    assert record["outcome"] == "fits", record["failure"]
    places = [caveat.split()[2] for caveat in record["caveats"] if "read a value" in caveat]
    assert places == ["copied", "<lambda>", "after_an_address_was_taken", "after_an_extensions_kernel"]


@pytest.mark.cells
def test_a_second_communicator_that_the_card_has_no_room_for_is_an_oom(run_script):
    record = run_script(
        """
        import torch, torch.distributed as ranks
        ranks.init_process_group("nccl", store=ranks.HashStore(), rank=0, world_size=1)
        taken = torch.ones(1000 << 20, dtype=torch.uint8, device="cuda")
        ranks.all_reduce(taken)
        ranks.all_reduce(taken, group=ranks.new_group([0]))
        """,
        "--set=card.memory=1800MiB",
    ).record

    assert record["outcome"] == "oom", record["failure"]
    assert (record["oom"]["requested_bytes"], record["oom"]["where"][:10]) == (388 * MiB, "train.py:6")
    assert record["peak_process_bytes"] == (1000 + 26 + 388) * MiB + record["device"]["overhead_bytes"]
    assert any("may go the other way" in caveat for caveat in record["caveats"])


@pytest.mark.cells
def test_the_words_out_of_memory_do_not_make_an_oom(script_case, run_cells):
    [record] = run_cells(script_case("raise RuntimeError('CUDA out of memory.')"), "--stack", "old")

    assert (record["outcome"], record["oom"]) == ("error", None)


@pytest.mark.cells
def test_memory_that_something_else_holds_is_no_oom(script_case, run_cells):
    code = """
        import ctypes
        beneath_the_limit = ctypes.CDLL("libcuda.so.1")
        assert beneath_the_limit.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(22 << 30)) == 0
        torch.empty(4 << 30, dtype=torch.uint8, device="cuda")
    """
    [record] = run_cells(script_case(code), "--stack", "old")

    assert record["outcome"] == "error"
    assert "another process held about 22" in record["failure"]["message"]


@pytest.mark.parametrize("cuda", [(11, 7), (12, 4), (13, 0)])
def test_the_virtual_device_compiles_without_a_cuda_toolkit(tmp_path, monkeypatch, cuda):
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\nexec {find_compiler()[0]} -H "$@" 2>>{tmp_path}/headers\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    monkeypatch.setenv("OOMBENCH_CACHE", str(tmp_path / "cache"))

    library = virtual_library([], cuda)

    headers = [line.split()[-1] for line in (tmp_path / "headers").read_text().splitlines() if line.startswith(".")]
    assert any(header.endswith("/stdlib.h") for header in headers)
    assert [header for header in headers if header.rpartition("/")[2].startswith(("cud", "nv", "nccl"))] == []
    assert "libcu" not in subprocess.run(["ldd", library], capture_output=True, text=True, check=True).stdout


def test_a_missing_compiler_is_named_before_anything_is_installed(tiny_case, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    ran = oombench("run", tiny_case(), cwd=tmp_path)

    assert ran.returncode == 2
    assert "No C compiler was found" in ran.stderr
    assert "install:" not in ran.stderr


def test_too_few_cards_are_unsupported_and_no_fault(tiny_case, tmp_path):
    case = tiny_case(card={"name": "b200", "count": 64})
    ran = oombench("run", case, "--stack", sys.executable, "--device", "gpu", "--json", cwd=tmp_path)

    assert (ran.returncode, [record["outcome"] for record in json.loads(ran.stdout)]) == (0, ["unsupported"])


@pytest.mark.cells
def test_unsloths_tests_of_its_kernels_pass_and_the_same_questions_elsewhere_do_not(run_script, tmp_path):
    questions = """
import torch

def agreement():
    rows = torch.randn(1024, 1024, device="cuda")
    got, reference = rows @ rows, rows @ rows
    causal = torch.ones(1024, 1024, dtype=torch.bool, device="cuda").tril()
    return [torch.equal(got, reference), (got - reference).abs().max().item() < 0.01, not ((got > 1) != causal).any()]

def _view_probe():
    return agreement()
"""
    (tmp_path / "unsloth_zoo").mkdir()
    for file in ("unsloth_zoo/kernels.py", "unsloth_tuning.py"):
        (tmp_path / file).write_text(questions)
    ran = run_script("""
        import unsloth_tuning as own
        from unsloth_zoo import kernels
        assert kernels._view_probe() == [True] * 3
        assert kernels.agreement() == own._view_probe() == [False] * 3
    """)
    assert ran.record["outcome"] == "fits", ran.record["failure"]
