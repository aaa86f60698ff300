"""What cells cost the host. Run with `pytest -s benchmarks/test_cell_speed.py` where the libraries are installed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from oombench.analyses.calibrate import calibration_cases
from oombench.options import RunOptions
from oombench.planning.plan import plan_cell
from oombench.records.store import read_records
from oombench.runner.device.choice import visible_gpus
from oombench.runner.processes.running import Listener
from oombench.runner.supply.models import model_of, weightless_checkpoint
from oombench.runner.supply.shapes import Shapes
from oombench.runner.supply.tasks import Tasks
from oombench.sizes import GiB
from oombench.stacks.provider import StackProvider

HERE = Path(__file__).parent
OOMBENCH = [sys.executable, "-m", "oombench"]
VIRTUAL = ["--stack", "current", "--device", "virtual", "--fresh"]


def seconds(command, cwd, **env):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.monotonic()
    ran = subprocess.run(command, cwd=cwd, env=inherited | env, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr[-3000:]
    return time.monotonic() - started


def checkpoint_of(case):
    stacks = StackProvider(print, None)
    stack = stacks.provide(plan_cell(case, None, "current", RunOptions()).stack)
    stacks.close()
    tasks = Tasks(stack, Listener())
    return weightless_checkpoint(Shapes().for_case(model_of(case), tasks), case.prequantized, tasks)


@pytest.mark.skipif(not visible_gpus(), reason="the plain script needs a GPU")
@pytest.mark.parametrize("job", ["quantised", "unsloth"])
def test_a_virtual_cell_takes_half_the_time_of_a_plain_script(job, tmp_path):
    [case] = calibration_cases([job])
    script = [sys.executable, HERE / "plain_job.py", job, checkpoint_of(case)]
    env = {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"), "HF_HUB_OFFLINE": "1", "UNSLOTH_DISABLE_STATISTICS": "1"}
    _, plain = (seconds(script, tmp_path, **env) for _ in range(2))
    _, virtual = (seconds([*OOMBENCH, "run", case.path, "--variant", "none", *VIRTUAL], tmp_path) for _ in range(2))

    print(f"{job}: virtual {virtual:.1f} s, plain script {plain:.1f} s, ratio {virtual / plain:.2f}")
    assert virtual <= plain / 2


def test_a_whole_fit_takes_three_cold_runs(tmp_path):
    [case] = calibration_cases(["limit"])
    subject = [case.path, "--set", "data.tokens=2048", *VIRTUAL]
    cold = seconds([*OOMBENCH, "run", *subject, "--variant", "none"], tmp_path, OOMBENCH_CACHE=str(tmp_path / "run"))
    fit = seconds([*OOMBENCH, "fit", *subject, "--vary", "data.tokens"], tmp_path, OOMBENCH_CACHE=str(tmp_path / "fit"))

    print(f"fit {fit:.1f} s, one cold run {cold:.1f} s, ratio {fit / cold:.2f}")
    assert fit <= 3 * cold


def test_no_virtual_cell_of_the_baseline_took_4_gib_of_the_host():
    records = read_records(HERE.parent / "reports" / "records", pytest.fail).values()
    taken = {(r.case, r.variant, r.stack.label): r.peak_host_bytes for r in records if r.device.kind == "virtual"}

    print(f"most host memory: {max(taken.values()) / GiB:.2f} GiB, by {max(taken, key=taken.get)}")
    assert max(taken.values()) < 4 * GiB
