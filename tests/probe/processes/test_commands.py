"""`oombench exec`, the recipe `command`, and notebooks."""

import json
import shlex

import pytest

from commands import oombench
from conftest import STACKS
from oombench.catalogue.packages import libraries_for
from oombench.catalogue.scripts import command_case, script_case

GiB = 1 << 30
TRAIN = """
import os, sys, torch
rank = int(os.environ.get("LOCAL_RANK", 0))
torch.empty(int(sys.argv[1]) + rank << 30, dtype=torch.uint8, device=f"cuda:{rank}")
"""


def notebook(path, *cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    path.write_text(json.dumps({"cells": [{"cell_type": "markdown", "source": "import no"}, *cells], "nbformat": 4}))
    return path.name


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(TRAIN)
    return tmp_path


@pytest.mark.cells
@pytest.mark.parametrize(
    ("options", "command", "outcome", "peaks"),
    [
        ([], "HF_TOKEN=not-for-records python -m train 1", "fits", [1]),
        (
            ["--ranks=2"],
            "torchrun --master-port=0 --rdzv-backend=c10d --rdzv-endpoint=localhost:0 train.py 1",
            "fits",
            [1, 2],
        ),
        ([], "sh -c 'accelerate launch train.py 20 || true'", "oom", [0]),
    ],
)
def test_a_command_is_measured_whatever_starts_its_python(python, here, options, command, outcome, peaks):
    options = ["--card=t4", "--stack", python, "--device=virtual", "--json", *options]
    ran = oombench("exec", *options, "--", *shlex.split(command), cwd=here)
    (record,) = json.loads(ran.stdout)
    assert (ran.returncode, record["outcome"]) == (0, outcome), ran.stderr
    assert [card["peak_allocated_bytes"] for card in record["cards"]] == [peak * GiB for peak in peaks]
    assert record["command"][:4] == ["oombench", "exec", "--card", "t4"]
    assert "not-for-records" not in ran.stdout


@pytest.mark.cells
def test_a_notebook_runs_as_colab_saved_it(here):
    name = notebook(
        here / "colab.ipynb",
        "%%capture\nimport os\nif True:\n    !pip install -q flash-attn \\\n  torch==1.0\n%pip install nothing-real",
        "from google.colab import drive\ndrive.mount('/content/drive')\n!nvidia-smi\nsize = 2\n!python train.py {size}",
        "import torch\ntorch.empty(1 << 30, dtype=torch.uint8, device='cuda')",  # a notebook keeps a cell's value
        "%%capture\ntorch.empty(14 << 30, dtype=torch.uint8, device='cuda')",
    )
    case = {"recipe": "script", "script": name, "card": "t4", "stacks": {"old": STACKS["old"]}}
    (here / "colab.yaml").write_text(json.dumps(case))
    ran = oombench("run", "colab.yaml", "--device=virtual", "--json", cwd=here)
    (record,) = json.loads(ran.stdout)
    assert (record["outcome"], record["peak_allocated_bytes"]) == ("oom", 2 * GiB), ran.stderr
    assert record["oom"]["allocated_bytes"] == GiB
    assert "The notebook would install torch 1.0, and the stack has 2.0.1." in record["caveats"]


def test_the_stack_holds_what_a_command_and_its_files_need(here):
    (here / "sft.yaml").write_text("model_name_or_path: Qwen/Qwen2.5-0.5B\nuse_peft: true\nload_in_4bit: false\n")
    (here / "run.sh").write_text("# it's a test\nset -e\ntrl sft \\\n  --config sft.yaml && python -m tools\n")
    (here / "tools.py").write_text("import pandas")
    case = command_case(["bash", "run.sh"], "t4")
    assert case.id == "run"
    assert {"trl", "peft", "pandas", "bitsandbytes"} & set(libraries_for(case)) == {"trl", "peft", "pandas"}


def test_a_notebook_gets_the_releases_that_it_would_install(here):
    installing = "!pip install --no-deps trl==0.22.2 xformers==0.0.29 {other} mamba-ssm rouge-score 'peft>=0.10'"
    case = script_case(notebook(here / "n.ipynb", installing, "%%time\nimport rouge_score\nx = !ls"), [], "t4")
    assert case.stacks["latest"].pins == ["trl==0.22.2", "peft>=0.10"]
    assert {"trl", "peft", "rouge-score", "ipython", "mamba-ssm"} - set(libraries_for(case)) == {"mamba-ssm"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("exec --card t4", "no command to run"),
        ("exec -- python train.py", "needs a card"),
        ("exec --card t4 -- acelerate launch train.py", "no command 'acelerate'. Did you mean accelerate?"),
        ("exec --card t4 -- ./run.sh", "no command './run.sh'"),
        ("exec --card t4 -- accelerate launch --config_file=fsdp.yaml train.py", "names fsdp.yaml, which is not in"),
        ("run broken.ipynb --card t4", "broken.ipynb is not a notebook"),
    ],
)
def test_bad_input_is_named_before_anything_is_installed(here, arguments, said):
    (here / "broken.ipynb").write_text("<html>")
    ran = oombench(*arguments.split(), cwd=here)
    assert (ran.returncode, said in ran.stderr) == (2, True), ran.stderr
