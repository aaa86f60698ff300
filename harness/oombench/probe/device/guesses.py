"""Plausible results for ops whose inputs were not computed, where control flow or a shape may depend on them."""

from __future__ import annotations

import math
from typing import Any

import torch

from . import reads
from .operators import Call
from .values import EXACT_TYPES, Doubt, Held, State, Uniform, doubt_of, is_small, on_host, remember, stand_in, state_of

_SELECTIONS = {"topk", "sort", "argmax", "argmin", "max", "min", "multinomial"}
_ELEMENTWISE = {
    "eq", "ne", "lt", "le", "gt", "ge", "isnan", "isposinf", "isneginf", "logical_not", "logical_and", "logical_or",
    "bitwise_not", "bitwise_and", "bitwise_or", "mul", "add",
}  # fmt: skip
_KEEP_THE_VALUE = {"any", "all", "max", "min", "amax", "amin", "cat", "flip", "roll"}
_COUNT = {"sum", "count_nonzero"}
# A choice among more than this many is a choice of token, not of expert.
_MOST_EXPERTS = 1024
# No simple fraction: beam search lays several vocabularies end to end, and special tokens are at their ends.
_ORDINARY_TOKEN = 0.5 + 1 / 97


def guess(call: Call, outputs: list[Any]) -> None:
    name = call.op.name.rstrip("_")
    if name in _SELECTIONS and outputs and outputs[-1].dtype == torch.int64 and call.inputs[0].is_floating_point():
        for values in outputs[:-1]:
            remember(values, None)
        _select(call, outputs[-1])
        return
    state = _uniform_result(name, call, outputs[0]) if len(outputs) == 1 and outputs[0].dtype in EXACT_TYPES else None
    for output in outputs:
        remember(output, state)


def _select(call: Call, indices: Any) -> None:
    """Rows take turns among the experts, which balances them. A token is always the same ordinary one."""
    scores, dim = call.inputs[0], call.argument("dim", -1)
    if not is_small(indices) or not indices.numel():
        remember(indices, None)
        return
    choices = scores.numel() if dim is None or not scores.dim() else scores.shape[dim]
    keeps_dim = dim is not None and 0 < indices.dim() == scores.dim()
    view = on_host(indices).movedim(dim, -1) if keeps_dim else on_host(indices).unsqueeze(-1)
    picks = view.shape[-1]
    if choices > _MOST_EXPERTS or call.op.name == "multinomial":
        view.copy_((torch.arange(picks, device="cpu") + int(choices * _ORDINARY_TOKEN)) % choices)
        remember(indices, Held(Doubt.SAMPLING))
        return
    # A full sort turns by one a row, so that whichever columns are kept, they are balanced.
    turn = torch.arange(view.numel() // picks, device="cpu").unsqueeze(-1) * (picks if picks < choices else 1)
    view.copy_(((turn + torch.arange(picks, device="cpu")) % choices).view(view.shape))
    remember(indices, Held(Doubt.ROUTING))


def _uniform_result(name: str, call: Call, output: Any) -> State:
    states = [state_of(tensor) if tensor.is_cuda else Held() for tensor in call.inputs]
    if not states or not all(tensor.numel() for tensor in call.inputs):
        return None
    doubt = max(map(doubt_of, states))
    if name in _COUNT and call.inputs[0].dtype == torch.bool and keeps_every_row(call.inputs[0]):
        return Uniform(call.inputs[0].numel() // output.numel(), doubt)
    if len(set(states)) == 1 and isinstance(states[0], Uniform):
        if name in _KEEP_THE_VALUE:
            return states[0]
        if name in _COUNT:
            return Uniform(states[0].value * (call.inputs[0].numel() // output.numel()), doubt)
    if name not in _ELEMENTWISE:
        return None
    if name == "gt" and states == [None, None] and reads.is_generating():
        return Uniform(True, Doubt.SAMPLING)  # A beam that is still running can beat those that have ended.
    if name in ("eq", "ne") and len(states) == 2 and doubt >= Doubt.UNCOMPUTED and reads.expects_agreement():
        return Uniform(name == "eq", doubt)
    if tests_finiteness(name, call):
        doubt = Doubt.NONE  # The device's standing assumption: nothing overflows.
    elif any(isinstance(state, Held) and tensor.numel() > 1 for state, tensor in zip(states, call.inputs)):
        doubt = Doubt.UNCOMPUTED
    return Uniform(call.on_host(_one_element).item(), doubt)


def keeps_every_row(mask: Any) -> bool:
    """A mask that was not computed could keep any number of rows. Only with all of them is a "fits" true."""
    state = state_of(mask)
    is_unknown = doubt_of(state) >= (Doubt.OVERWRITTEN if isinstance(state, Held) else Doubt.UNCOMPUTED)
    return bool(mask.is_cuda and is_unknown and not reads.expects_to_find_nothing())


def tests_finiteness(name: str, call: Call) -> bool:
    """`isfinite` and `isinf` are built from these comparisons."""
    if name in ("isnan", "isposinf", "isneginf"):
        return True
    other = call.args[1] if name in ("eq", "ne", "lt") else None
    return other is call.args[0] or (isinstance(other, float) and math.isinf(other))


def _one_element(tensor: Any) -> Any:
    state = state_of(tensor) if tensor.is_cuda else Held()
    if isinstance(state, Held):
        return on_host(tensor)[(0,) * tensor.dim()].clone()
    return torch.tensor(stand_in(tensor, state), dtype=tensor.dtype, device="cpu")
