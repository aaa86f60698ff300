"""Real cells are run on two dated stacks, with a model small enough that imports take most of the time."""

import json
from textwrap import dedent

import pytest
import yaml

from commands import oombench
from guards import written

STACKS = {
    "old": {"date": "2023-07-28", "pins": ["torch==2.0.1"]},
    # The releases that the H100's calibration records were made with.
    "new": {"date": "2026-12-24", "pins": ["torch==2.11.0", "transformers==5.17.0", "accelerate==1.15.0"]},
}
TINY_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "max_position_embeddings": 8192,
    "vocab_size": 4096,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "torch_dtype": "bfloat16",
}


@pytest.fixture
def tiny_case(tmp_path):
    """Writes tiny.yaml with the stacks `old` and `new`. `shape` changes the model; other keywords are the case's."""

    def write(shape=None, **fields):
        (tmp_path / "model").mkdir(exist_ok=True)
        (tmp_path / "model" / "config.json").write_text(json.dumps(TINY_LLAMA | (shape or {})))
        case = {
            "model": "./model",
            "card": "rtx3090",
            "lora": {"r": 4, "target_modules": ["q_proj", "v_proj"]},
            "training": {"per_device_train_batch_size": 1, "max_steps": 2},
            "data": {"tokens": 256},
            "stacks": STACKS,
        }
        (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(case | fields, sort_keys=False))
        return tmp_path / "tiny.yaml"

    return write


@pytest.fixture
def script_case(tiny_case, tmp_path):
    def write(code, **fields):
        (tmp_path / "job.py").write_text("import torch\n" + dedent(code))
        blank = {"model": None, "lora": None, "data": None, "training": {}}
        return tiny_case(**blank, recipe="script", script="job.py", **fields)

    return write


@pytest.fixture
def run_cells(tmp_path):
    """Runs `oombench run` on the virtual device, and gives its records. One at a time, cells share imports."""

    def run(*arguments):
        ran = oombench("run", "--jobs=1", *arguments, "--device", "virtual", "--json", cwd=tmp_path)
        assert ran.stdout, ran.stderr
        return json.loads(ran.stdout)

    return run


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """The stack `new`. Finding it also shows that a script kept as a case runs in the case's folder."""
    folder, elsewhere = tmp_path_factory.mktemp("case"), tmp_path_factory.mktemp("elsewhere")
    (folder / "where.py").write_text("import sys\nopen('where.yaml')\nopen(sys.argv[1], 'w').write(sys.executable)")
    case = {"recipe": "script", "script": "where.py", "args": ["answer"], "card": "t4"}
    case |= {"requires": ["transformers", "accelerate", "peft"], "stacks": {"new": STACKS["new"]}}
    (folder / "where.yaml").write_text(yaml.safe_dump(case))
    ran = oombench("run", folder / "where.yaml", "--device", "virtual", cwd=elsewhere)
    assert ran.returncode == 0, ran.stderr
    return (written(elsewhere) / "answer").read_text()


@pytest.fixture
def run_script(python, tmp_path):
    """Gives the finished command, with its one record as `record`."""

    def run(text, *arguments, inside=()):
        (tmp_path / "train.py").write_text(dedent(text))
        options = ["--card", "t4", "--stack", python, "--device", "virtual", "--json"]
        ran = oombench("run", "train.py", *options, *arguments, cwd=tmp_path, inside=inside)
        assert ran.stdout, ran.stderr
        (ran.record,) = json.loads(ran.stdout)
        return ran

    return run
