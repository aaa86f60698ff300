"""Changes that leave the training's mathematics alone, in the order of preference."""

import re
from collections.abc import Iterator
from typing import Any

from oombench.analyses.remedy.change import (
    Candidate,
    Change,
    held_for_a_batch,
    require,
    require_loading,
    require_package,
    require_trainer,
)
from oombench.analyses.remedy.job import Job

_BATCH, _ACCUMULATION = "training.per_device_train_batch_size", "training.gradient_accumulation_steps"
_EVALUATION_BATCH = "training.per_device_eval_batch_size"
_ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"
_OF_LOGITS = re.compile(r"logits|lm_head|loss|entropy|_convert_to_fp32")
_OF_ATTENTION = re.compile(r"attn|attention|mask", re.IGNORECASE)


def _smaller_batch(job: Job) -> Iterator[Change]:
    require_trainer(job)
    batch, accumulation = job.value(_BATCH) or 1, job.value(_ACCUMULATION) or 1
    require(batch > 1, "The batch is 1 already.")
    # Only a divisor keeps the samples of a step as they are.
    for size in dict.fromkeys([max(size for size in range(1, batch) if batch % size == 0), 1]):
        steps = accumulation * batch // size
        yield Change(f"a batch of {size}, accumulated {steps} times", {_BATCH: size, _ACCUMULATION: steps})


def _checkpointing(job: Job) -> Iterator[Change]:
    require_trainer(job)
    changes: dict[str, Any] = {"training.gradient_checkpointing": True}
    # The reentrant kind gives adapters no gradient unless the inputs ask for one, which only a recipe can be told to.
    # Under the other kind, 8-bit layers keep their inputs all the same.
    has_choice = job.takes("training.gradient_checkpointing_kwargs")
    is_reentrant = not has_choice or bool(job.value("load.load_in_8bit") and not job.is_program)
    if has_choice:
        changes["training.gradient_checkpointing_kwargs"] = {"use_reentrant": is_reentrant}
    if is_reentrant and job.settings.lora is not None and not job.is_program:
        changes["input_require_grads"] = True
    if job.settings.recipe == "training-step" and not job.settings.prepare_for_kbit:
        by_hand = "Call trainer.train(). A loop over training_step never switches checkpointing on."
        yield Change("gradient checkpointing, through train()", {**changes, "recipe": "trainer"}, by_hand=by_hand)
        return
    require(not job.value("training.gradient_checkpointing"), "It is on already.")
    yield Change("gradient checkpointing", changes)


def _lighter_loss(job: Job) -> Iterator[Change]:
    require_trainer(job)
    require(not job.uses_unsloth, "unsloth chooses the loss itself.")
    loss = job.value("training.loss_type")
    require(not job.value("training.use_liger_kernel") and loss != "chunked_nll", "It has one already.")
    can_chunk = job.takes("training.loss_type") and loss in (None, "nll")
    require(can_chunk or job.takes("training.use_liger_kernel"), "This release has neither.")
    if can_chunk:
        yield Change("a chunked loss", {"training.loss_type": "chunked_nll"})
    if job.takes("training.use_liger_kernel"):
        require_package(job, "liger-kernel")
        yield Change("Liger's fused loss and kernels", {"training.use_liger_kernel": True})


def _held_for_logits(job: Job) -> float:
    is_at_the_loss = job.holding("logits") or _OF_LOGITS.search(job.oom.where or "")
    return job.holding("logits", "temporaries") if is_at_the_loss else 0


def _attention(job: Job) -> Iterator[Change]:
    require_loading(job)
    require(not job.uses_unsloth, "unsloth chooses the attention itself.")
    kind = job.value("load.attn_implementation")
    require(kind, "This release of transformers has only one.")
    require(kind == "eager" or (kind == "sdpa" and job.capability >= 8), f"It uses {kind} already.")
    if kind == "eager":
        yield Change("SDPA attention", {"load.attn_implementation": "sdpa"})
    else:
        require_package(job, "flash-attn")
        yield Change("FlashAttention 2", {"load.attn_implementation": "flash_attention_2"})


def _held_for_attention(job: Job) -> float:
    """SDPA keeps scores or a mask only where it has no fused kernel, and they are then among the largest blocks."""
    blocks = job.record.breakdown.largest_blocks[:3] if job.record.breakdown else []
    places = [job.oom.where or "", *(block.where for block in blocks)]
    is_costly = job.value("load.attn_implementation") == "eager" or any(
        _OF_ATTENTION.search(place) and "_proj" not in place for place in places
    )
    return held_for_a_batch(job) if is_costly else 0


def _lighter_evaluation(job: Job) -> Iterator[Change]:
    require_trainer(job)
    require(job.oom.phase == "evaluate", "It did not run out in an evaluation.")
    to_the_host = {"training.eval_accumulation_steps": 1} if job.takes("training.eval_accumulation_steps") else {}
    moves_outputs = to_the_host and job.value("training.eval_accumulation_steps") != 1
    require(moves_outputs or job.value(_EVALUATION_BATCH) != 1, "Both are 1 already.")
    if moves_outputs:
        yield Change("evaluation's outputs moved to the host after each batch", to_the_host)
    if job.value(_EVALUATION_BATCH) != 1:
        yield Change("evaluation one sample at a time", {_EVALUATION_BATCH: 1, **to_the_host})


def _expandable_segments(job: Job) -> Iterator[Change]:
    env = job.record.environment | job.settings.env
    name = "PYTORCH_ALLOC_CONF" if "PYTORCH_ALLOC_CONF" in env else _ALLOCATOR
    options = [option for option in env.get(name, "").split(",") if option]
    require("expandable_segments:True" not in options, "They are on already.")
    kept = [option for option in options if not option.startswith("expandable_segments")]
    yield Change("expandable segments", {f"env.{name}": ",".join([*kept, "expandable_segments:True"])})


def _unsloths_checkpointing(job: Job) -> str:
    return f"{'lora' if job.settings.lora is not None or job.calls('lora') else 'load'}.use_gradient_checkpointing"


def _activation_offload(job: Job) -> Iterator[Change]:
    key, value = (
        (_unsloths_checkpointing(job), "unsloth") if job.uses_unsloth else ("training.activation_offloading", True)
    )
    require(job.uses_unsloth or job.takes(key), "This trainer has none.")
    require(job.value(key) not in (value, *[None] * job.uses_unsloth), "It is on already.")
    yield Change("activations offloaded to the host", {key: value})


def _activations_on_the_card(job: Job) -> Iterator[Change]:
    require(job.oom.kind == "pinned", "It did not run out of pinned memory.")
    require(job.uses_unsloth or job.value("training.activation_offloading"), "It offloads no activations.")
    changes = {_unsloths_checkpointing(job): True} if job.uses_unsloth else {"training.activation_offloading": False}
    yield Change("activations kept on the card", changes)


def _sharding(job: Job) -> Iterator[Change]:
    settings, count = job.settings, job.settings.card.count
    require(count > 1, "It has one card.")
    if not (settings.ranks or job.record.ranks_run):
        require_loading(job)
        require(job.value("load.device_map") != "auto", "Its model is spread over the cards already.")
        yield Change(f"the model's layers spread over the {count} cards", {"load.device_map": "auto"})
    elif job.is_program:
        require_trainer(job)
        yield Change(f"FSDP over the {count} cards", {"training.fsdp": "full_shard auto_wrap"})
    else:
        require(not {"fsdp", "fsdp_config"} & {*settings.training, *settings.framework}, "It uses FSDP already.")
        require_package(job, "deepspeed")
        yield from _higher_zero(job)


def _higher_zero(job: Job) -> Iterator[Change]:
    if preset := job.settings.framework.get("deepspeed"):  # ms-swift's
        higher = [name for name in ("zero3", "zero3_offload") if not str(preset).startswith(name)]
        require(higher, "It uses ZeRO-3 with offload already.")
        yield from (Change(f"DeepSpeed's preset {name}", {"framework.deepspeed": name}) for name in higher)
        return
    zero = (job.settings.deepspeed or {}).get("zero_optimization", {})
    offloads = zero.get("offload_optimizer", {}).get("device") not in (None, "none")
    require(zero.get("stage") != 3 or not offloads, "It uses ZeRO-3 with offload already.")
    third = {"deepspeed.zero_optimization.stage": 3}
    if zero.get("stage") != 3:
        yield Change("ZeRO-3", third)
    if not offloads:
        yield Change("ZeRO-3 with offload", {**third, "deepspeed.zero_optimization.offload_optimizer.device": "cpu"})


def _newer_releases(job: Job) -> Iterator[Change]:
    stack = job.record.stack
    require(stack.name != "latest", "It runs on the latest already.")
    require(stack.date, "It ran in your own environment. Run this again with --stack latest to try them.")
    yield Change("today's releases", {"stack": "latest"})


HARMLESS = (
    Candidate("A smaller batch with more accumulation", _smaller_batch, held_for_a_batch, eases_pinned_memory=True),
    Candidate("Gradient checkpointing", _checkpointing, lambda job: job.holding("activations")),
    Candidate("A fused or chunked loss", _lighter_loss, _held_for_logits),
    Candidate("Another attention implementation", _attention, _held_for_attention),
    Candidate("Evaluation's batch and accumulation", _lighter_evaluation),
    Candidate("Expandable segments", _expandable_segments, lambda job: float("inf") if job.missing < 0 else 0),
    Candidate("Activation offload", _activation_offload, lambda job: job.holding("activations")),
    Candidate("No activation offload", _activations_on_the_card, eases_pinned_memory=True),
    Candidate("Sharding over the cards", _sharding),
    Candidate("Newer releases", _newer_releases, eases_pinned_memory=True),
)
