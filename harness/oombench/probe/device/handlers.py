"""What happens around an op on CUDA tensors. torch's own implementation always runs, so it allocates as on a card."""

from __future__ import annotations

import contextlib
import functools
import re
import threading
import zlib
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

import torch

from . import cudnn, reads
from .guesses import guess, keeps_every_row, tests_finiteness
from .indices import check_indices, takes_indices
from .operators import FILLS, Call, Op, has_kernel
from .values import (
    EXACT,
    EXACT_TYPES,
    FILLED,
    HELD,
    MAX_EXACT,
    Doubt,
    Held,
    State,
    Uniform,
    are_copies,
    covers_storage,
    doubt_of,
    is_small,
    note_copy,
    on_host,
    remember,
    stand_in,
    state_of,
    was_written,
    zero,
)

Handler = Callable[[Call], Any]

# Their results come from weights, which are blank here even where they are small.
_NEVER_COMPUTED = re.compile(
    r"_?(addmm|mm|bmm|baddbmm|int_mm|scaled_mm|grouped_mm|addmv|mv|fused_\w+)_?$|.*(conv|attention|cudnn)"
)
# These find their results' sizes with other operators, which are hooked.
_SHAPED_BY_OTHER_OPS = {"index", "masked_select", "bincount", "repeat_interleave", "_ctc_loss", "linalg_lstsq"}
# Filling a large copy touches its pages, and a program may move a whole model to the host.
_bytes_left_to_fill = 1 << 30
_AS_IT_IS = contextlib.nullcontext()
_COPY = Op("aten::copy_")


class _Thread(threading.local):
    on_host = False


thread = _Thread()


class HostWork:
    """Inside, ops are the probe's own, on CPU tensors: autograd and the hooks must not see them."""

    def __enter__(self) -> None:
        thread.on_host = True
        self._guard = torch._C._AutoDispatchBelowAutograd()

    def __exit__(self, *_: object) -> None:
        del self._guard
        thread.on_host = False


def handler_for(op: Op) -> Handler:
    if op.name == "copy_":
        return _copy
    if op.name == "_local_scalar_dense":
        return _item
    if op.name == "equal":
        return _equal
    if op.name in FILLS:
        return _fill
    if op.name == "mode":
        return _mode
    if op.name == "multinomial":
        return _draw
    if op.name == "_assert_async":
        return _assert
    is_dynamic = torch.Tag.dynamic_output_shape in op.overload.tags or op.name == "_unique"  # which was tagged late
    if is_dynamic and op.name not in _SHAPED_BY_OTHER_OPS:
        return _shape_by_values
    if cudnn.has_workspace(op):
        return lambda call: _uncomputed(cudnn.with_workspace(call))
    on_cpu = has_kernel(op.qualified, "CPU") or op.name.startswith("_foreach")
    handler = _compute if on_cpu and not _NEVER_COMPUTED.match(op.name) else _uncomputed
    return functools.partial(_checking_indices, handler) if takes_indices(op) else handler


def is_ordinary(handler: Handler) -> bool:
    """Whether, given an input of which nothing is known, it only runs the op and calls `note_guessed`."""
    return handler in (_compute, _uncomputed)


def _state(tensor: Any) -> State:
    return state_of(tensor) if tensor.is_cuda and tensor.numel() else EXACT


def _uncomputed(call: Call) -> Any:
    result = call.run()
    for output in call.outputs(result):
        remember(output, None)
    return result


def _compute(call: Call) -> Any:
    """Repeats the op on the host where its inputs are held and its outputs are small."""
    doubt = Doubt.NONE
    for tensor in call.inputs:
        state = _state(tensor)
        if not isinstance(state, Held):
            return _guessed(call)
        doubt = max(doubt, state.doubt)
    if doubt >= Doubt.UNCOMPUTED and tests_finiteness(call.op.name, call):
        doubt = Doubt.NONE
    if _is_random(call.op):
        doubt = max(doubt, Doubt.CHANCE)
    if call.op.written and not all(map(is_small, call.outputs(None))):
        return _guessed(call)
    with HostWork():
        # Copied first: the ops that the CUDA implementation is built from write to the same bytes.
        twin = call.converted(on_host, lambda tensor: on_host(tensor).clone())
    result = call.run()
    outputs = call.outputs(result)
    with HostWork():
        with _own_randomness(call, outputs):
            truths = _try_on_host(twin) if all(map(is_small, outputs)) else None
        if truths is None or len(truths) != len(outputs):
            guess(call, outputs)
            return result
        for output, truth in zip(outputs, truths):
            if output.is_cuda and output.shape == truth.shape:
                write(output, truth, Held(doubt, filled=call.op.name in FILLS), fresh=not call.op.written)
    return result


def _fill(call: Call) -> Any:
    target, value = call.args[0], call.argument("value", 0)
    whole = target.is_cuda and target.numel() and target.is_contiguous() and covers_storage(target)
    if not (whole and is_small(target) and isinstance(value, (int, float)) and value == 0):
        return _compute(call)
    result = call.run()
    zero(target)
    remember(target, FILLED)
    return result


@functools.cache
def _is_random(op: Op) -> bool:
    return torch.Tag.nondeterministic_seeded in op.overload.tags


def _own_randomness(call: Call, outputs: list[Any]) -> Any:
    """On a card, dropout draws nothing from the host's generator, which decides the order of shuffled data."""
    is_random = _is_random(call.op)
    return _seeded_by_the_card(call, outputs[0]) if is_random and outputs and outputs[0].is_cuda else _AS_IT_IS


@contextlib.contextmanager
def _seeded_by_the_card(call: Call, output: Any) -> Iterator[None]:
    on_card = call.argument("generator") or torch.cuda.default_generators[output.device.index]
    host, state = torch.default_generator, torch.default_generator.get_state()
    host.manual_seed(zlib.crc32(bytes(on_card.get_state()[-16:].tolist())))
    try:
        yield
    finally:
        host.set_state(state)


def _try_on_host(twin: Call) -> list[Any] | None:
    try:
        return twin.outputs(twin.run_on_host())
    except (RuntimeError, IndexError):  # no CPU kernel for this dtype; the result is then simply not known
        return None


def _guessed(call: Call) -> Any:
    result = call.run()
    note_guessed(call, call.outputs(result))
    return result


def note_guessed(call: Call, outputs: list[Any]) -> None:
    if outputs and not outputs[-1].is_floating_point():
        with HostWork():
            guess(call, outputs)
    else:
        for output in outputs:
            remember(output, None)


def write(tensor: Any, values: Any, state: Held, fresh: bool = False) -> None:
    if not tensor.numel():
        return
    _COPY.run("CPU", (on_host(tensor), values), {})
    if not fresh and not covers_storage(tensor):
        before = state_of(tensor)
        if isinstance(before, Held):
            state = Held(max(state.doubt, before.doubt))
        elif before is not None or not _is_assembled_in_parts(tensor):
            remember(tensor, None)  # the rest of the storage is not known, and states are kept for whole storages
            return
    remember(tensor, state)


def _is_assembled_in_parts(tensor: Any) -> bool:
    """Whether the rest of its storage is still empty, as when padding or rolling indices, rather than uncomputed."""
    return not tensor.is_floating_point() and not was_written(tensor)


def _readable(tensor: Any, may_lose_rows: bool = True) -> Any:
    """A host tensor for a value that leaves the device. One that was not computed is supplied, and noted."""
    state = _state(tensor)
    is_array = may_lose_rows and tensor.numel() > 1 and _is_data(tensor)
    reads.note_read(doubt_of(state), tensor.is_floating_point(), is_array)
    reads.count_read(tensor, doubt_of(state), has_values=isinstance(state, Held))
    if isinstance(state, Held):
        return on_host(tensor)
    return torch.tensor(stand_in(tensor, state), device="cpu").to(tensor.dtype).expand(tensor.shape)


def _is_data(tensor: Any) -> bool:
    return not isinstance(tensor, torch.nn.Parameter)


def _copy(call: Call) -> Any:
    target, source = call.args[:2]
    if (
        not source.is_cuda
        and not is_small(source)
        and source.dtype != target.dtype
        and not call.argument("non_blocking")
    ):
        # torch would convert on the host first, and so touch every page of a weight.
        call.args = (target, torch.empty_like(source, dtype=target.dtype), *call.args[2:])
    result = call.run()
    if target.is_cuda:
        note_copied(target, source)
        return result
    with HostWork():
        reads.reads_answered()
        values = _readable(source)
        if isinstance(_state(source), Held) or source.dtype in EXACT_TYPES or _may_fill(source):
            target.copy_(values)
    return result


def _may_fill(source: Any) -> bool:
    """Otherwise the copy holds zeros, which take no memory."""
    global _bytes_left_to_fill
    size = source.numel() * source.element_size()
    if is_small(source) or not (size <= _bytes_left_to_fill and _is_data(source) and reads.reader_is_the_program()):
        return is_small(source)
    _bytes_left_to_fill -= size
    return True


def note_copied(target: Any, source: Any) -> None:
    """For a target on the card."""
    state = _state(source)
    if isinstance(state, Held) and is_small(target):
        with HostWork():
            write(target, on_host(source), HELD[state.doubt])
    else:
        remember(target, state if isinstance(state, Uniform) and covers_storage(target) else None)
        if source.dtype is target.dtype and source.is_cuda and source.is_floating_point():
            note_copy(target, source)


def _item(call: Call) -> Any:
    call.run()
    reads.reads_answered()
    with HostWork():
        value = call.on_host(_readable)
    is_made_up = isinstance(value, float) and _state(call.args[0]) is None
    if is_made_up and reads.expects_agreement():
        return 0.0
    return (reads.falling_loss() or value) if is_made_up else value


def _equal(call: Call) -> Any:
    """Its CUDA implementation compares with a kernel that no hook sees."""
    first, second = call.args
    with HostWork():
        call.run()
        reads.reads_answered()
        if first.shape != second.shape or are_copies(first, second):
            return first.shape == second.shape
        if all(isinstance(_state(tensor), Held) for tensor in call.args):
            return call.on_host(_readable)
    reads.note_read(Doubt.UNCOMPUTED, is_float=False)
    return reads.expects_agreement()


def _worst_mask(mask: Any) -> Any:
    keeps_all = keeps_every_row(mask)
    values = _readable(mask, may_lose_rows=not keeps_all)
    return torch.ones((), dtype=mask.dtype, device="cpu").expand(mask.shape) if keeps_all else values


def _shape_by_values(call: Call) -> Any:
    """The CUDA implementation copies back a count that no kernel made, so it is given the host's."""
    doubt = max(doubt_of(_state(tensor)) for tensor in call.inputs)
    is_mask = call.op.name == "nonzero"
    with HostWork():
        twin = call.converted(_worst_mask if is_mask else _readable, lambda out: out.new_empty(0, device="cpu"))
        count = int(twin.args[0].count_nonzero()) if is_mask else 0
        truths = twin.outputs(twin.run_on_host()) if count <= MAX_EXACT else []
        with reads.answered_with(count if is_mask else truths[0].shape[call.argument("dim") or 0]):
            result = call.run()
        for output, truth in zip_longest(call.outputs(result), truths):
            if truth is None:
                remember(output, None)
            else:
                write(
                    output.resize_(truth.shape) if output.shape != truth.shape else output,
                    truth,
                    Held(doubt),
                    fresh=True,
                )
    return result


def _checking_indices(handler: Handler, call: Call) -> Any:
    with HostWork():
        check_indices(call)
    return handler(call)


def _draw(call: Call) -> Any:
    with reads.finding_nothing():  # older torch counts the rows whose probabilities are all zero
        return _compute(call)


def _mode(call: Call) -> Any:
    with reads.answered_with(1):  # for long rows, it asks the card whether it has found the value
        return _compute(call)


def _assert(call: Call) -> Any:
    state = _state(call.args[0])
    with HostWork():
        if isinstance(state, Held) and state.doubt <= Doubt.CHANCE and not on_host(call.args[0]).all():
            raise RuntimeError(f"CUDA error: device-side assert triggered. {call.argument('assert_msg', '')}")
    return call.run()
