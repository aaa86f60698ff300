"""The scratch memory that cuDNN asks torch for. Its planner needs a card, so the buffers are restated here."""

from __future__ import annotations

import ctypes
import math
from typing import Any

from . import reads
from .operators import Call, Op

_set_workspace = ctypes.CDLL(None).oombench_set_cudnn_workspace
_PLAN_BYTES = 256
_VECTOR_BYTES = 16
_MOST_TIMES_MORE = 4  # than the copies below, of the convolutions traced on an H100. It only decides on a caveat.


def has_workspace(op: Op) -> bool:
    return "cudnn" in op.name or op.name == "convolution_backward"


def with_workspace(call: Call) -> Call:
    name, size = call.op.name, 0
    if name == "_scaled_dot_product_cudnn_attention_backward":
        size = _attention_backward(*map(call.argument, ("query", "key", "value")))
    elif name == "_scaled_dot_product_cudnn_attention":
        size = _PLAN_BYTES
    elif name in ("cudnn_convolution", "convolution_backward"):
        size = _convolution(call)
    elif "attention" in name:  # reached from one of the two above, which has set the size
        return call
    _set_workspace(ctypes.c_int64(size))
    return call


def _attention_backward(query: Any, key: Any, value: Any) -> int:
    """Keys and values that heads share get a gradient for each head. cuDNN's front end adds the rest itself."""
    shared = [tensor for tensor in (key, value) if tensor.shape[1] != query.shape[1]]
    return _PLAN_BYTES + sum(each.numel() * each.element_size() * (query.shape[1] // each.shape[1]) for each in shared)


def _convolution(call: Call) -> int:
    """Most engines copy the operands to channels-last, with channels padded to a vector. Some need less, or more."""
    forward = call.op.name == "cudnn_convolution"
    source, weight = call.argument("self" if forward else "input"), call.argument("weight")
    if call.argument("transposed"):
        reads.note_workspace(source.device, _MOST_TIMES_MORE * call.args[0].numel() * source.element_size())
        return 0
    if call.argument("groups") > 1 or (forward and source.shape[2:] == weight.shape[2:]):
        return 0  # depthwise, or one patch a row, which is a matrix product
    steps = zip(source.shape[2:], weight.shape[2:], *map(call.argument, ("stride", "padding", "dilation")))
    positions = math.prod((size + 2 * pad - gap * (span - 1) - 1) // step + 1 for size, span, step, pad, gap in steps)
    result = source.shape[0] * weight.shape[0] * positions * source.element_size()
    size = _channels_last(source) + _channels_last(weight) + result + _VECTOR_BYTES
    reads.note_workspace(source.device, result + _MOST_TIMES_MORE * size)
    return int(size)


def _channels_last(tensor: Any) -> int:
    channel_bytes = -(-tensor.shape[1] * tensor.element_size() // _VECTOR_BYTES) * _VECTOR_BYTES
    return int(tensor.numel() // tensor.shape[1] * channel_bytes)
