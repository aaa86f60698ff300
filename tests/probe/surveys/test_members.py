"""Surveys on the real libraries."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from commands import oombench

pytestmark = pytest.mark.cells

SHORT = "--set=data.tokens=[256, 200]"


def picking(*members):
    return [f"--variant={member}" for member in members]


def by_member(records):
    return {record["variant"]: record for record in records}


def test_a_member_has_the_same_bytes_alone_and_one_that_cannot_run_gives_the_librarys_error(run_cells, python):
    survey = "survey/train", f"--stack={python}", SHORT
    together = by_member(run_cells(*survey, *picking("gemma3_text", "llama", "musicgen", "qwen3_moe")))
    [alone] = run_cells(*survey, *picking("qwen3_moe"), "--fresh")

    figures = "peak_allocated_bytes", "peak_reserved_bytes"
    assert [alone[name] for name in figures] == [together["qwen3_moe"][name] for name in figures]
    assert [each["outcome"] for each in together.values()] == ["fits", "fits", "unsupported", "fits"]
    assert "Error: " in together["musicgen"]["failure"]["message"]
    llama, gemma = together["llama"], together["gemma3_text"]["shape"]
    assert (llama["shape"]["hidden_size"], llama["shape"]["num_hidden_layers"]) == ("4096", "2")
    assert llama["peak_allocated_bytes"] > 2 * 2 * llama["work"]["trainable_parameters"]  # weights and gradients
    assert (llama["work"]["batches"], gemma["layer_types"]) == ([[[2, 256]]], "[0, 0, 0, 0, 0, 5]")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("survey", "members", "phase"),
    [
        ("generate", ["llama", "mixtral"], "generate"),
        ("load", ["llama", "mixtral"], "load"),
        ("peft", ["ia3", "gaussian", "prefix_tuning"], "backward"),
        ("optimizers", ["adafactor", "sgd"], "optimizer"),
    ],
)
def test_the_members_of_other_surveys_do_their_work(run_cells, python, survey, members, phase):
    records = run_cells(f"survey/{survey}", f"--stack={python}", *picking(*members))
    assert [record["outcome"] for record in records] == ["fits"] * len(members)
    assert all(phase in [span["phase"] for span in record["phases"]] for record in records)
    assert len({record["peak_allocated_bytes"] for record in records}) == len(members)


@pytest.mark.large
@pytest.mark.parametrize(
    ("survey", "members"),
    [
        ("vision", ["llava", "qwen2_5_vl"]),
        ("trainers", ["DPOTrainer", "GRPOTrainer"]),
        ("unsloth", ["llama", "gemma4"]),
    ],
)
def test_the_surveys_that_need_more_libraries_run(run_cells, survey, members):
    records = run_cells(f"survey/{survey}", "--stack=2026-12-31", *picking(*members))
    assert [(record["outcome"], record["work"]["steps"] > 0) for record in records] == [("fits", True)] * len(members)


def checkout_of(python, folder):
    """The installed transformers, as a project."""
    asking = "import importlib.util as found; print(found.find_spec('transformers').origin)"
    shutil.copytree(Path(subprocess.check_output([python, "-c", asking], text=True)).parent, folder / "transformers")
    project = '[project]\nname = "transformers"\nversion = "5.17.0"\n'
    (folder / "pyproject.toml").write_text(
        f'{project}[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"'
    )
    return folder / "transformers" / "models"


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


@pytest.mark.slow
def test_verify_names_a_regression_in_one_model_file_and_not_a_new_default(python, tmp_path):
    models = checkout_of(python, tmp_path / "checkout")
    edit(
        models / "qwen2" / "modeling_qwen2.py",
        "        return down_proj",
        "        self.kept = x.float().repeat(1, 1, 8)\n        return down_proj",
    )
    edit(
        models / "gemma" / "configuration_gemma.py", "intermediate_size: int = 24576", "intermediate_size: int = 49152"
    )

    options = f"--stack={python}", "--with=./checkout", "--device=virtual", "--jobs=1", "--json"
    ran = oombench("verify", "survey/train", *picking("gemma", "llama", "qwen2", "qwen3"), *options, cwd=tmp_path)

    grown, widened = json.loads(ran.stdout)["cells"]
    assert (ran.returncode, grown["variant"], grown["verdict"]) == (1, "qwen2", "grew")
    assert grown["line"]["where"].endswith("in forward: self.kept = x.float().repeat(1, 1, 8)")
    assert grown["line"]["change_bytes"] == 2 * (2 * 2048 * 4096 * 8 * 4)
    assert (widened["variant"], widened["verdict"]) == ("gemma", "shape changed")
