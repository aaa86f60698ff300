"""Garbage that no automatic collection frees is weighed, on real torch."""

import pytest

pytestmark = pytest.mark.cells


def garbage_caveats(record):
    return [caveat for caveat in record["caveats"] if "garbage" in caveat]


def test_an_oom_says_how_much_was_garbage_and_leaves_out_cycles_in_use(run_script):
    ran = run_script(
        """
        import gc, torch

        def in_a_cycle(mib):
            cycle = [torch.empty(mib << 20, dtype=torch.uint8, device="cuda")]
            cycle.append(cycle)
            gc.collect()  # old objects are beyond the young collections
            return cycle

        def main():
            model = in_a_cycle(768)
            in_a_cycle(256)
            torch.empty(1 << 40, dtype=torch.uint8, device="cuda")

        main()
        """
    )
    [caveat] = garbage_caveats(ran.record)
    assert (ran.record["outcome"], caveat[:27]) == ("oom", "Up to 256 MiB, or 25.0% of ")


def test_the_compilers_garbage_does_not_keep_its_callers_tensors(run_script):
    ran = run_script("""
        import sys, torch

        def backend(graph, inputs):
            cycle = [sys._getframe()]
            cycle.append(cycle)
            enough_to_age_it = [[] for _ in range(100_000)]
            return graph.forward

        def forward():
            logits = torch.empty(1 << 28, device="cuda")
            torch.compile(lambda rows: rows + 1, backend=backend)(torch.ones(4, device="cuda"))

        forward()
        assert torch.cuda.memory_allocated() < 1 << 20
    """)
    assert ran.record["outcome"] == "fits", ran.record["failure"]
