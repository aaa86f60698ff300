"""The recipes beyond supervised training, and the ways in which they could fit by doing too little."""

import pytest

pytestmark = pytest.mark.cells

QWEN = {"architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2"}
# Its experts dwarf all else.
MOE = {
    "architectures": ["OlmoeForCausalLM"],
    "model_type": "olmoe",
    "num_hidden_layers": 1,
    "hidden_size": 64,
    "intermediate_size": 32768,
    "num_experts": 64,
    "num_experts_per_tok": 8,
    "pad_token_id": 0,
}
BF16, FP32 = 2, 4


@pytest.fixture
def run_variants(tiny_case, run_cells):
    """Runs a case and its variants side by side, and gives the records by variant. The case's own is under None."""

    def run(variants, **fields):
        variants = {name: {"set": changes, "expect": {"new": None}} for name, changes in variants.items()}
        # One list of libraries, so that all of these cells share a stack.
        case = tiny_case(variants=variants, requires=["peft", "trl"], **fields)
        return {record["variant"]: record for record in run_cells(case, "--stack", "new")}

    return run


def batches_of(record):
    assert record["outcome"] == "fits", record["failure"]
    return record["work"]["batches"]


def error_of(record):
    assert record["outcome"] == "error"
    return record["failure"]["message"]


def taken_by(phase, record):
    """What a phase took on top of the prepared model."""
    assert record["outcome"] == "fits", record["failure"]
    prepared = next(span for span in record["phases"] if span["phase"] == "prepare")
    peak = max(span["peak_allocated_bytes"] for span in record["phases"] if span["phase"] == phase)
    return peak - prepared["allocated_bytes"]


def has_caveat(record, text):
    return any(text in caveat for caveat in record["caveats"])


def test_dpo_with_qwens_own_tokenizer_class_sees_all_its_tokens(run_variants):
    variants = {"cut": {"training.max_length": 200}}
    records = run_variants(variants, shape=QWEN, recipe="dpo", lora_by_trainer=True)

    chosen_and_rejected = [2, 256]
    assert batches_of(records[None]) == [[chosen_and_rejected] * 2] * 2  # the policy and the reference, each step
    assert records[None]["work"]["trainable_parameters"] == 2 * 2 * 2 * 4 * 256  # layers, targets, A and B, r, width
    assert "up to 256 tokens" in error_of(records["cut"])


def test_grpo_generates_to_its_limit_and_keeps_the_order_of_steps(run_variants):
    training = {"per_device_train_batch_size": 2, "num_generations": 2, "max_completion_length": 4, "max_steps": 3}
    record = run_variants({}, recipe="grpo", training=training, data=[{"tokens": n} for n in (30, 10, 20)])[None]

    assert batches_of(record) == [[[2, prompt], *[[2, 1]] * 3, [2, prompt + 4]] for prompt in (30, 10, 20)]
    assert has_caveat(record, "ran to its length limit")


def test_generate_runs_to_its_limit_when_the_end_token_is_id_0(run_variants):
    variants = {"cut": {"generation.max_time": 1e-9}}
    fields = {"generation": {"max_new_tokens": 6}, "data": {"tokens": [40, 25]}}
    records = run_variants(variants, shape={"eos_token_id": 0}, recipe="generate", **fields)

    assert batches_of(records[None]) == [[[2, 40], *[[2, 1]] * 5]]
    assert has_caveat(records[None], "ran to its length limit")
    assert "stopped after 1 of 6 tokens" in error_of(records["cut"])


@pytest.mark.slow
def test_eager_moe_above_1024_tokens_runs_every_expert_evenly(run_variants):
    tokens = 4096
    variants = {"prefill": {"recipe": "generate", "generation": {"max_new_tokens": 1}}}
    load = {"experts_implementation": "eager", "device_map": "auto"}
    training = {"per_device_train_batch_size": 1, "max_steps": 1}
    records = run_variants(variants, shape=MOE, load=load, training=training, data={"tokens": tokens})

    of_all_experts = tokens * MOE["num_experts_per_tok"] * MOE["intermediate_size"] * BF16
    of_one_expert = of_all_experts // MOE["num_experts"]
    # Training keeps what every expert computed: at least the gate's and the up projection's outputs.
    assert taken_by("forward", records[None]) > 2 * of_all_experts
    # Inference holds four such tensors of the busiest expert: eight times as much if all tokens chose the same ones.
    assert 4 * of_one_expert < taken_by("generate", records["prefill"]) < 8 * of_one_expert
    assert all(has_caveat(record, "spread evenly") for record in records.values())


def test_evaluate_gathers_logits_only_for_compute_metrics(run_variants):
    training = {"per_device_eval_batch_size": 4, "max_steps": 16}
    records = run_variants({"metrics": {"compute_metrics": True}}, recipe="evaluate", training=training)

    all_logits = 16 * 4 * 256 * 4096 * BF16
    assert batches_of(records[None]) == batches_of(records["metrics"]) == [[[4, 256]]] * 16
    assert taken_by("evaluate", records[None]) < all_logits < taken_by("evaluate", records["metrics"])


def test_load_puts_the_model_on_the_card_and_merge_adds_a_weight_to_it(run_variants):
    variants = {"merge": {"recipe": "merge"}}
    records = run_variants(variants, shape={"hidden_size": 4096}, recipe="load", data=None)

    attention = 2 * 4 * 4096 * 4096 * BF16
    assert records[None]["outcome"] == "fits"
    assert records[None]["peak_allocated_bytes"] > attention
    assert taken_by("merge", records["merge"]) >= 4096 * 4096 * FP32
