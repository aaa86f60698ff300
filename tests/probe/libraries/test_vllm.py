"""vLLM's own engine on the virtual device, beside trl's GRPO."""

import shutil
from pathlib import Path

import pytest
import yaml

from conftest import STACKS
from oombench.storage import shipped_cases

pytestmark = [pytest.mark.cells, pytest.mark.large]

GiB = 2**30
GRPO = {"per_device_train_batch_size": 2, "num_generations": 2, "max_completion_length": 8, "bf16": True}
COLOCATED = GRPO | {"max_steps": 2, "use_vllm": True, "vllm_mode": "colocate"}
OLDER_RUNNER = {"date": "2025-10-07"}  # vLLM 0.11 samples with torch's own operators


@pytest.fixture
def run_grpo(tiny_case, run_cells):
    def run(stack=STACKS["new"], **training):
        fields = {"recipe": "grpo", "card": "a100-40gb", "lora": None, "load": {"torch_dtype": "bfloat16"}}
        case = tiny_case(**fields, training=COLOCATED | training, data={"tokens": 64}, stacks={"it": stack})
        (record,) = run_cells(case)
        return record

    return run


def peak_in(record, phase):
    return max(span["peak_allocated_bytes"] for span in record["phases"] if span["phase"] == phase)


@pytest.mark.parametrize("stack", [STACKS["new"], OLDER_RUNNER], ids=["new", "2025"])
def test_a_sleeping_cache_has_its_share_of_the_card_only_while_it_generates(run_grpo, stack):
    record = run_grpo(stack, vllm_gpu_memory_utilization=0.3, vllm_enable_sleep_mode=True)

    assert record["outcome"] == "fits", record["failure"]
    assert peak_in(record, "forward") == pytest.approx(0.3 * record["device"]["memory_bytes"], rel=0.02)
    assert peak_in(record, "backward") < GiB / 4
    assert any("No card has confirmed vLLM" in caveat for caveat in record["caveats"])
    assert not [caveat for caveat in record["caveats"] if caveat.startswith(("vllm/", "Up to", "The virtual device"))]


def test_a_share_that_is_not_free_is_an_oom(run_grpo):
    record = run_grpo(vllm_gpu_memory_utilization=0.999)

    assert record["outcome"] == "oom", record["failure"]
    assert "less than desired GPU memory utilization" in record["oom"]["message"]


def test_server_mode_is_unsupported(run_grpo):
    record = run_grpo(vllm_mode="server")

    assert record["outcome"] == "unsupported"
    assert "vllm_mode: colocate" in record["failure"]["message"]


def test_unsloths_fast_inference_is_unsupported(run_cells):
    case = shipped_cases() / "calibration" / "unsloth.yaml"
    chosen = ["--stack", "2024-12-03", "--card", "t4", "--variant", "none"]
    (record,) = run_cells(case, *chosen, "--set", "load.fast_inference=true")

    assert record["outcome"] == "unsupported", record["failure"]
    assert "fast_inference" in record["failure"]["message"]


def test_sleeping_pages_are_free_and_waking_them_is_held_to_the_card(run_cells, tmp_path):
    shutil.copy(Path(__file__).parent / "programs" / "sleeping_pool.py", tmp_path)
    case = {"recipe": "script", "script": "sleeping_pool.py", "card": {"name": "h100", "memory": "10GiB"}}
    case |= {
        "requires": ["trl", "accelerate"],
        "stacks": {"new": STACKS["new"]},
        "variants": {"keep": {"set": {"args": ["keep"]}}},
    }
    (tmp_path / "pool.yaml").write_text(yaml.safe_dump(case))
    freed, kept = run_cells("pool.yaml")

    # As on an H100.
    assert (freed["outcome"], freed["peak_allocated_bytes"], freed["peak_reserved_bytes"]) == ("fits", 7 * GiB, 7 * GiB)
    assert (kept["outcome"], kept["peak_allocated_bytes"]) == ("oom", 9 * GiB)
    assert (kept["oom"]["requested_bytes"], kept["oom"]["allocated_bytes"]) == (2 * GiB, 13 * GiB)
