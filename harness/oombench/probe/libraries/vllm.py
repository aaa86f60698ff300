"""vLLM. Its own engine and compiled kernels run on both devices."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import Any

from .. import events
from ..hooks import after_import, wrap, wrap_on_import
from . import Library

_SERVER = (
    "vLLM's server mode is not imitated. Use `vllm_mode: colocate`, or measure the trainer's card with "
    "`use_vllm: false`, which adds generation to it."
)
_FLASHINFER = (
    "vLLM chose FlashInfer's attention, which has to be compiled and is not imitated. "
    "Choose a card on which it takes its own kernels, such as a100-80gb or h100, or run on a GPU with a CUDA toolkit."
)
_UNCONFIRMED = (
    "No card has confirmed vLLM's figures. What its CUDA graphs take outside torch's allocator was not counted."
)
_CLIENTS = (
    "trl.extras.vllm_client",
    "trl.generation.vllm_client",
    "swift.rlhf_trainers.vllm_client",
    "swift.trainers.rlhf_trainer.vllm_client",
)
_SERVERS = ("vllm.entrypoints.cli.serve:ServeSubcommand.cmd", "trl.scripts.vllm_serve:main")
_WITHOUT_A_COMPILER = {"VLLM_USE_FLASHINFER_SAMPLER": "0", "HUMMING_DISABLE_PARALLEL_BUILD": "1"}


def hold_back_end_token() -> None:
    def generate(own: Callable[..., Any], llm: Any, *args: Any, sampling_params: Any, **kwargs: Any) -> Any:
        sampling_params.ignore_eos = True
        return own(llm, *args, sampling_params=sampling_params, **kwargs)

    wrap_on_import("vllm.entrypoints.llm:LLM.generate", generate)


def _install(virtual: bool) -> None:
    for target in (*(f"{module}:VLLMClient.__init__" for module in _CLIENTS), *_SERVERS):
        wrap_on_import(target, lambda *_, **__: events.refuse(_SERVER))
    settings = {"VLLM_HOST_IP": "127.0.0.1", **(_WITHOUT_A_COMPILER if virtual else {})}  # a cell has no other address
    after_import("vllm.envs", lambda _: os.environ.update({**settings, **os.environ}))
    wrap_on_import("vllm.platforms.cuda:NvmlCudaPlatform.get_device_total_memory", _total_memory)
    if virtual:
        wrap_on_import("vllm.v1.attention.backends.flashinfer:FlashInferImpl.__init__", _refuse_flashinfer)
        # A fresh Python, which takes longer than the rest of a small cell, only keeps CUDA from starting early.
        wrap_on_import("vllm.model_executor.models.registry:_run_in_subprocess", lambda _, inspect: inspect())
        after_import("vllm.model_executor.model_loader", _note_engine)
        after_import("vllm.v1.worker.gpu.model_runner", _supply_tokens)


def _total_memory(*_: Any, **__: Any) -> int:
    """It would ask NVML, which knows nothing of the case's card."""
    return int(os.environ["OOMBENCH_CARD_MEMORY"])


def _refuse_flashinfer(*_: Any, **__: Any) -> None:
    events.refuse(_FLASHINFER)


def _note_engine(_: Any) -> None:
    events.caveat(_UNCONFIRMED)


def _supply_tokens(module: Any) -> None:
    wrap(module.GPUModelRunner, "sample", importlib.import_module("..device.vllm", __package__).sample)


LIBRARY = Library(
    install=_install,
    gives_up=(
        "No available memory for the cache blocks",
        "is less than desired GPU memory utilization",
        "is larger than the available KV cache memory",
        "is larger than the maximum number of tokens that can be stored in KV cache",
    ),
    never_branches=(r"vllm/v1/outputs\.py in (to_cpu_nonblocking|tolists)",),  # the tokens' log-probabilities and ranks
)
