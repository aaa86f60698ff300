"""The four questions, asked on the command line and answered by real cells on the virtual device."""

import json
import pickle
import shutil
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from commands import oombench
from oombench.catalogue.loading import load_case
from oombench.planning.stack_choice import request_for
from oombench.sizes import MiB
from oombench.stacks.provider import StackProvider

pytestmark = pytest.mark.cells

PROJECT = """
[build-system]
requires = ["setuptools>=61"]
build-backend = "setuptools.build_meta"

[project]
name = "peft"
version = "{version}"
"""
KEEPS_A_TENSOR = """
_plain_init = PeftModel.__init__

def _hoarding_init(self, *args, **kwargs):
    _plain_init(self, *args, **kwargs)
    self.hoard = torch.empty({size}, dtype=torch.uint8, device="cuda")

PeftModel.__init__ = _hoarding_init
"""


class Checkout:
    """The stack's own peft, as a maintainer's git checkout."""

    def __init__(self, path, stack):
        self.path = path
        [installed] = stack.python.parents[1].glob("lib/python*/site-packages/peft")
        shutil.copytree(installed, path / "src" / "peft", ignore=shutil.ignore_patterns("__pycache__"))
        (path / "pyproject.toml").write_text(PROJECT.format(version=stack.facts.packages["peft"]))
        self._module = path / "src" / "peft" / "peft_model.py"
        self._released = self._module.read_text()
        self._git("init")
        self.first = self.commit("Release")

    def keep(self, size):
        self._module.write_text(self._released + KEEPS_A_TENSOR.format(size=size))

    def commit(self, subject):
        self._git("add", ".")
        self._git("-c", "user.name=t", "-c", "user.email=t@t.invalid", "commit", "--allow-empty", "-m", subject)
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.path, capture_output=True, text=True, check=True).stdout[
            :40
        ]


@pytest.fixture
def peft(tiny_case, tmp_path):
    case, provider = load_case(tiny_case()), StackProvider(print)
    try:
        return Checkout(
            tmp_path / "peft", provider.provide(request_for(case, case, "old", (), datetime.now(timezone.utc)))
        )
    finally:
        provider.close()


@pytest.fixture
def ask(tmp_path):
    def answer(*arguments, status=0):
        ran = oombench(*arguments, "--device", "virtual", "--json", cwd=tmp_path)
        assert ran.returncode == status, ran.stderr + ran.stdout
        return json.loads(ran.stdout)

    return answer


def test_verify_follows_a_checkout_from_edit_to_edit_and_explain_names_the_line(peft, ask):
    cells = []
    for size in (32 * MiB, 80 * MiB):
        peft.keep(size)
        [cell] = ask("verify", "tiny.yaml", "--stack", "old", "--with", peft.path, status=1)["cells"]
        assert (cell["verdict"], cell["change_bytes"]) == ("grew", size)
        cells.append(cell)
    assert [(cell["before"]["reused"], cell["after"]["reused"]) for cell in cells] == [(False, False), (True, False)]

    difference = ask("explain", cells[1]["before"]["record"], cells[1]["after"]["record"])
    [line] = difference["lines"]
    assert "self.hoard = torch.empty" in line["where"]
    assert line["change_bytes"] == difference["change_bytes"] == 80 * MiB
    assert [side["peak_unchanged"] for side in difference["records"]] == [True, True]


@pytest.mark.slow
def test_bisect_finds_the_commit_that_keeps_a_tensor(peft, ask):
    innocent = peft.commit("Tidy")
    peft.keep(32 * MiB)
    guilty, last = peft.commit("Keep a tensor"), peft.commit("Tidy again")
    found = ask("bisect", "tiny.yaml", "--checkout", peft.path, "--good", peft.first, "--bad", last)
    assert (found["before"], found["after"], found["change_bytes"]) == (innocent, guilty, 32 * MiB)
    assert "Keep a tensor" in found["markdown"]


def test_a_matrix_exits_1_for_a_rise_and_shows_what_does_not_resolve(peft, ask):
    peft.keep(32 * MiB)
    records = ask("run", "tiny.yaml", "--matrix", f"peft={peft.path},0.4.0,0.4.99", status=1)
    assert [record["outcome"] for record in records] == ["fits", "unsupported", "fits"]
    assert records[2]["peak_allocated_bytes"] - records[0]["peak_allocated_bytes"] == 32 * MiB


def test_fit_ends_with_a_run_on_each_side_of_the_limit(tiny_case, ask):
    tiny_case(card={"name": "rtx3090", "memory": "1GiB"})
    found = ask("fit", "tiny.yaml", "--vary", "training.per_device_train_batch_size")
    outcomes = {trial["value"]: trial["outcome"] for trial in found["trials"]}
    assert (outcomes[found["largest"]], outcomes[found["largest"] + 1]) == ("fits", "oom")
    assert found["runs"] <= 8


@pytest.mark.parametrize("stack", ["old", "new"])
def test_explain_adds_up_without_the_case_file_and_exports_a_snapshot(tiny_case, run_cells, ask, tmp_path, stack):
    case = tiny_case()
    [record] = run_cells(case, "--stack", stack)
    case.unlink()
    [path] = (tmp_path / "results" / "tiny").glob("*.json")
    found = ask("explain", path, "--snapshot", "memory.pickle")

    assert (found["peak_unchanged"], found["peak_allocated_bytes"]) == (True, record["peak_allocated_bytes"])
    categories = found["categories"]
    assert sum(categories.values()) == found["reserved_bytes"]
    assert found["reserved_bytes"] - categories["fragmentation"] == pytest.approx(
        found["peak_allocated_bytes"], rel=0.02
    )
    assert categories["adapters"] == 4 * record["work"]["trainable_parameters"]
    assert categories["optimizer state"] == pytest.approx(2 * categories["adapters"], abs=100)
    logits = [line for line in found["lines"] if line["category"] == "logits"]
    assert logits and not any("down_proj" in line["where"] for line in logits)
    assert pickle.loads((tmp_path / "memory.pickle").read_bytes())["device_traces"][0]
    assert json.loads(Path(found["record"]).read_text())["command"] == record["command"]


def test_explain_leads_with_the_request_that_an_oom_refused(tiny_case, run_cells, ask, tmp_path):
    case = tiny_case(card={"name": "rtx3090", "memory": "1GiB"}, data={"tokens": 6000})
    [record] = run_cells(case, "--stack", "old", "--trace")
    [path] = (tmp_path / "results" / "tiny").glob("*.json")
    found = ask("explain", path)
    assert (found["moment"], found["peak_unchanged"]) == ("oom", None)
    assert found["refused"]["bytes"] == record["oom"]["requested_bytes"]
    assert "attn_weights" in found["refused"]["where"]
    in_tensors = found["reserved_bytes"] - found["categories"]["fragmentation"]
    assert in_tensors == pytest.approx(record["oom"]["allocated_bytes"], rel=0.02)
