"""The forms of an OOM message, whole and as pasting damages them."""

import json
import textwrap

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from oombench.intake.oom import find_oom
from oombench.intake.text import plain_text
from oombench.sizes import GiB, MiB, format_size, parse_size

OLD = (
    "RuntimeError: CUDA out of memory. Tried to allocate {0} (GPU 0; {1} total capacity; {2} already allocated;"
    " 12.00 MiB free; 21.00 GiB reserved in total by PyTorch)"
)
NEW = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {0}. GPU 0 has a total capacity of {1} of which"
    " 12.00 MiB is free. Process 7 has 17179869184.00 GiB memory in use. Of the allocated memory {2} is allocated by"
    " PyTorch, and 1.00 GiB is reserved by PyTorch but unallocated."
)
FORMS = {
    "to 1.3": OLD.replace("reserved in total by PyTorch", "cached"),
    "to 2.0": OLD,
    "2.1": NEW.replace("capacity", "capacty"),
    "2.3 on another card": NEW.replace("GPU 0", "GPU \x01"),
    "2.4": NEW,
    "private pools": NEW.replace(", and", ", with 9.00 MiB allocated in private pools (e.g., CUDA Graphs), and"),
    "ROCm": NEW.replace("CUDA", "HIP"),
    "XPU": NEW.replace("CUDA", "XPU").replace(" of which 12.00 MiB is free", ""),
    "MPS": "MPS backend out of memory (MPS allocated: {2}, other allocations: 1.00 MB, max allowed: {1})."
    " Tried to allocate {0} on private pool.",
    "async": "Allocation on device 0 would exceed allowed memory. (out of memory)\nCurrently allocated     : {2}\n"
    "Requested               : {0}\nDevice limit            : {1}\nFree (according to CUDA): 0 bytes",
}
PREFIXES = [
    *("", "> ", "> > ", "[rank5]: ", "[default0]:", "(RayTrainWorker pid=123) ", "E   ", "0: ", "trainer-1  | "),
    *("2024-12-03T10:11:12.1234567Z ", "[2024-12-03 10:11:12,123] [ERROR] ", "ERROR 12-03 10:11:12 [core.py:387] "),
    *("12/03/2024 10:11:12 - ERROR - __main__ - ", "2024-12-03 10:11:12,123 - train - ERROR - ", "ERROR:root:", "# "),
    *("node17: ", "[36m(main_task pid=9)[0m ", "(EngineCore_DP0 pid=41) ", "[1,0]<stderr>:", "512.3s 88 "),
]
DRESSINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "boxed": lambda text: "\n".join(f"│ {line:<90} │" for line in text.split("\n")),
    "coloured": lambda text: "\n".join(f"\x1b[0;31m{line}\x1b[0m" for line in text.split("\n")),
    "in JSON": lambda text: json.dumps({"error": f"Traceback (most recent call last):\n{text}"}),
}


def seeded(test):
    return seed(2024)(settings(max_examples=400, deadline=None, database=None)(test))


def read(text):
    return find_oom(plain_text(text))


def figures(text):
    message = read(text)
    return message and (message.requested, message.capacity, message.allocated)


sizes = st.lists(st.integers(1, 1 << 40).map(format_size), min_size=3, max_size=3)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_figures(form):
    assert figures(FORMS[form].format("20.00 MiB", "24.00 GiB", "20.50 GiB")) == (20 * MiB, 24 * GiB, 20.5 * GiB)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_on_every_wrapped_line_is_no_part_of_the_message(prefix):
    message = NEW.format("20.00 MiB", "24.00 GiB", "20.50 GiB")
    for width in range(30, 70):
        lines = [prefix + line for line in textwrap.wrap(message, width)]
        assert figures("\n".join(lines)) == (20 * MiB, 24 * GiB, 20.5 * GiB)


@seeded
@given(
    st.sampled_from([OLD, NEW]), sizes, st.integers(20, 200), st.sampled_from(PREFIXES), st.sampled_from([*DRESSINGS])
)
def test_figures_survive_wrapping_at_any_column(form, written, width, prefix, dressing):
    message = form.format(*written)
    lines = [prefix + message[start : start + width] for start in range(0, len(message), width)]
    assert figures(DRESSINGS[dressing]("\n".join(lines))) == tuple(map(parse_size, written))


@seeded
@given(st.sampled_from([*FORMS.values()]), sizes, st.integers(0, 300))
def test_a_message_cut_short_gives_no_wrong_figure(form, written, length):
    kept = form.format(*written)[:length]
    for found, size in zip(figures(kept) or (None,) * 3, written, strict=True):
        assert found in (None, parse_size(size))


@seeded
@given(st.lists(st.sampled_from([*NEW.split(), *OLD.split(), "1.5 bytes", "9" * 40, "GiB", "1,024.00", "\n", "..."])))
def test_any_jumble_of_its_words_is_read_without_a_crash(words):
    assert all(size is None or size >= 0 for size in figures(" ".join(words)) or ())


def test_torch_2_3_stops_after_the_request():
    assert figures("CUDA out of memory. Tried to allocate 1.00 GiB. GPU ") == (GiB, None, None)


def test_the_full_message_counts_and_not_the_title_that_repeats_its_start():
    text = "# CUDA out of memory. Tried to allocate 1.00 GiB\n" + NEW.format("1.00 GiB", "8.00 GiB", "7.00 GiB")
    assert figures(text) == (GiB, 8 * GiB, 7 * GiB)


def test_of_two_ranks_on_one_line_the_first_counts():
    text = NEW.format("1.00 GiB", "8.00 GiB", "7.00 GiB") + NEW.format("2.00 GiB", "9.00 GiB", "6.00 GiB")
    assert figures(text) == (GiB, 8 * GiB, 7 * GiB)


def test_reserved_memory_and_the_fraction():
    message = read(NEW.format("1.00 GiB", "24.00 GiB", "7.00 GiB").replace("Of the", "8.00 GiB allowed; Of the"))
    assert (message.reserved, message.allowed, message.free) == (8 * GiB, 8 * GiB, 12 * MiB)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("torch.AcceleratorError: CUDA error: out of memory", "bare"),
        ("RuntimeError: Triton Error [CUDA]: out of memory", "device"),
        ("Error out of memory at line 380 in file /src/csrc/pythonInterface.c", "device"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "device"),
        ('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "../c10/cuda/CUDACachingAllocator.cpp":830', "device"),
        ("Unsloth: No or negligible GPU memory available for fused cross entropy.", "device"),
        ("OutOfMemoryError: out of resource: shared memory, Required: 114688, Hardware limit: 101376", "other"),
        ("ValueError:\n    Some modules are dispatched on the CPU\n    or the disk.", "other"),
        ("CUDA out of memory. Tried to allocate more than 1EB memory.", "other"),
        ("allocation failed with OOM on device 0 while trying to allocate 512 bytes (free: 1, total: 9)", "other"),
        ("Loading shards\nKilled", "host"),
        ("exitcode  : -9 (pid: 12)", "host"),
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 5 bytes", "host"),
        ("Unsloth: Will smartly offload gradients to save VRAM!", None),
        ("I killed the job myself.", None),
    ],
)
def test_messages_without_figures_are_told_apart(text, kind):
    assert getattr(read(text), "kind", None) == kind
