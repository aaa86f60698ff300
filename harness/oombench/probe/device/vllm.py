"""vLLM's newer model runner samples and counts tokens in Triton kernels. This writes what they would have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .handlers import HostWork
from .values import Doubt, Held, on_host, remember


def sample(own: Callable[..., Any], runner: Any, hidden_states: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
    """A request gets one ordinary token a step, once its whole prompt has been read."""
    result = own(runner, hidden_states, batch, *args, **kwargs)
    sampled, token = result[0], torch.tensor(runner.vocab_size // 2, device="cpu")
    has_read_prompt = batch.seq_lens_cpu_upper_bound.numpy()[: batch.num_reqs] >= batch.prefill_len_np
    _write(sampled.num_sampled, torch.from_numpy(has_read_prompt), Doubt.NONE)
    _write(sampled.sampled_token_ids, token, Doubt.SAMPLING)
    if sampled.logprobs_tensors is not None:
        _write(sampled.logprobs_tensors.logprob_token_ids, token, Doubt.SAMPLING)
    return result


def _write(tensor: Any, values: Any, doubt: Doubt) -> None:
    with HostWork():
        on_host(tensor).copy_(values)
    remember(tensor, Held(doubt))
