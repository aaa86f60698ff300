"""Operators that need more of the virtual device than running their CUDA implementation."""

import pytest

pytestmark = pytest.mark.cells

PEAKS = """
import gc, torch
def peak_of(job):
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces(), torch.cuda.empty_cache(), torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    job()
    return torch.cuda.max_memory_allocated() - before
"""


def test_closed_libraries_take_what_they_take_on_a_card(run_script):
    """The figures are an H200's, with the same torch."""
    code = """
def lstm():
    model, rows = torch.nn.LSTM(1024, 1024, 2).cuda(), torch.randn(512, 32, 1024, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        model(rows)[0].sum().backward(), optimizer.step(), optimizer.zero_grad()
def stft():
    sound, window = torch.randn(32, 160000, device="cuda", requires_grad=True), torch.hann_window(400, device="cuda")
    torch.stft(sound, 400, 160, window=window, return_complex=True).abs().sum().backward()
found = peak_of(lstm), peak_of(stft)
assert found == (1_635_517_952, 330_175_488), found

matrix = torch.randn(4096, 1024, device="cuda")
u_s_v_and_copy, workspace = (2 * 4096 * 1024 + 1024 * 1024 + 1024) * 4, 6_883_584 * 4
assert 0 <= peak_of(lambda: torch.linalg.svd(matrix, full_matrices=False)) - u_s_v_and_copy - workspace < 3 << 20
torch.linalg.svd(matrix, driver="gesvda")
"""
    record = run_script(PEAKS + code, "--card=h100").record

    assert record["outcome"] == "unsupported", record["failure"]
    assert "what a card answers to cusolverDnSgesvdaStridedBatched_bufferSize" in record["failure"]["message"]


@pytest.mark.parametrize("stack", ["old", "new"])
def test_known_values_decide_shapes_and_fail_assertions_as_on_a_card(script_case, run_cells, stack):
    code = """
        def fails(call, *args):
            try:
                call(*args)
            except RuntimeError as error:
                return "device-side assert" in str(error)
        table, scores = torch.nn.Embedding(1024, 512).cuda(), torch.randn(2, 1 << 20, device="cuda")
        good, bad = torch.tensor([0, 1023]).cuda(), torch.tensor([0, 1 << 20]).cuda()
        loss = torch.nn.functional.cross_entropy
        gather = lambda at: scores.gather(1, at[None])
        for call in (table, table.weight.__getitem__, gather, lambda at: loss(scores, at)):
            assert fails(call, bad) and not fails(call, good)
        assert not fails(loss, scores, good - 100 * (good == 0)) and not fails(table.weight.__getitem__, -good)
        assert not fails(table, scores.argmax(1))

        assert torch.tensor([3, 1, 3]).cuda().unique().tolist() == [1, 3]
        assert scores.masked_select(torch.tensor([[True], [False]]).cuda()).shape == (1 << 20,)
        twice = torch.sparse_coo_tensor([[0, 0, 2]], [1.0, 2.0, 3.0], (3,), device="cuda")
        assert twice.coalesce().to_dense().tolist() == [3, 0, 3]
        assert torch.multinomial(scores.softmax(1), 2).shape == (2, 2)
    """
    [record] = run_cells(script_case(code), "--stack", stack)

    assert record["outcome"] == "fits", record["failure"]


@pytest.mark.parametrize("stack", ["old", "new"])
def test_a_mask_that_was_not_computed_counts_the_rows_that_it_keeps(script_case, run_cells, stack):
    code = """
        rows = torch.randn(8, 1 << 18, device="cuda")
        def plain():
            return rows.sum(1) > 9
        def partly_written():
            mask = plain()
            mask[0] |= ~mask.any()
            return mask
        joined, picked = torch.cat([plain()[:3], plain()[3:]]), plain()[torch.arange(8).cuda()]
        for mask in (plain(), partly_written(), joined, picked, plain().flip(0), plain().roll(1)):
            counts = mask.view(2, 4).sum(1).tolist()
            assert [len(part) for part in rows[mask].split(counts)] == [4, 4], counts
            assert mask.sum().item() == mask.count_nonzero().item() == 8
        assert rows.isnan().sum().item() == torch.stack([row.isnan().any() for row in rows]).sum().item() == 0
    """
    [record] = run_cells(script_case(code), "--stack", stack)

    assert record["outcome"] == "fits", record["failure"]


def test_gradients_are_added_in_place_and_beam_search_runs_to_its_limit(run_script):
    code = """
import transformers
rows = torch.randn(4, 1 << 20, device="cuda", requires_grad=True)
loss = rows[:2].sum() + rows[2:].sum()
assert peak_of(loss.backward) < 33 << 20

config = transformers.LlamaConfig(hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2)
model, calls = transformers.LlamaForCausalLM(config).cuda(), []
model.register_forward_hook(lambda *_: calls.append(1))
found = model.generate(torch.arange(5, 21).view(2, 8).cuda(), max_new_tokens=6, num_beams=4, pad_token_id=0)
assert (len(calls), found.shape) == (6, (2, 14)), (calls, found.shape)
"""
    record = run_script(PEAKS + code).record

    assert record["outcome"] == "fits", record["failure"]
