"""Lets a few processes stand for all the ranks of a job, and ends the run where they cannot."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from typing import Any

from .. import events
from ..hooks import wrap_on_import
from ..protocol import RanksRequest

_running: list[int] = []
_all: list[int] = []


def stand_for_all(ranks: list[int], count: int) -> None:
    """torchrun starts a process for each of `ranks`. If this is one, it takes its place among `count`."""
    if os.environ.get("WORLD_SIZE") != str(len(ranks)):  # a launcher, or a rank's own child
        return
    _running[:], _all[:] = ranks, range(count)
    own = str(ranks[int(os.environ["RANK"])])
    os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), own))
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(count)))
    wrap_on_import("torch.distributed.rendezvous:_create_c10d_store", _store_of_the_running)
    groups = "torch.distributed.distributed_c10d"
    wrap_on_import(f"{groups}:_store_based_barrier", lambda *_, **__: None)  # it counts arrivals
    wrap_on_import(f"{groups}:_new_process_group_helper", _new_group)
    wrap_on_import(f"{groups}:split_group", _split_group)
    wrap_on_import("torch.distributed.fsdp.fully_sharded_data_parallel:FullyShardedDataParallel.__init__", _shard)


def running() -> list[int] | None:
    """None if all are."""
    return _running or None


def stood_for() -> int:
    """How many ranks this process is."""
    return 1 + len(_all) - len(_running) if _running and events.rank() == _running[-1] else 1


def require(ranks: Iterable[int]) -> None:
    """Ends the process unless they all run. The runner then starts the job again."""
    if _running and (absent := sorted(set(ranks) - set(_running))):
        events.ask(RanksRequest(absent))
        os._exit(1)


def _store_of_the_running(create: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(create).bind(*args, **kwargs).arguments
    return create(**{**given, "world_size": len(_running)})


def _new_group(create: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Groups of some ranks give those a part of their own, and any backend but NCCL really connects to each rank."""
    given = inspect.signature(create).bind(*args, **kwargs).arguments
    if 1 < len(given["global_ranks_in_group"]) < len(_all) or str(given["backend"]) not in ("nccl", "cuda:nccl"):
        require(_all)
    return create(*args, **kwargs)


def _split_group(*_: Any, **__: Any) -> None:
    require(_all)


def _shard(initialise: Callable[..., Any], unit: Any, /, *args: Any, **kwargs: Any) -> None:
    """With `use_orig_params`, frozen and trained parameters may share a shard. Only some ranks then get the state."""
    initialise(unit, *args, **kwargs)
    for flat in getattr(unit, "params", ()):
        if len({weight.requires_grad for weight in getattr(flat, "_params", None) or ()}) > 1:
            require(_all)
