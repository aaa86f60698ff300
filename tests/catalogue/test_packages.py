"""Which cases get flash-attn and vLLM."""

import pytest

from oombench.catalogue.document import parse_document
from oombench.catalogue.loading import case_from
from oombench.catalogue.packages import libraries_for


@pytest.fixture
def libraries(tmp_path):
    def of(text, script=None):
        if script:
            (tmp_path / "train.py").write_text(script)
        start = "recipe: script\nscript: train.py" if script else "model: Qwen/Qwen2.5-0.5B\ndata: {tokens: 8}"
        return libraries_for(case_from(parse_document(f"{start}\ncard: h100\n{text}"), tmp_path / "case.yaml"))

    return of


@pytest.mark.parametrize(
    ("text", "script", "is_held"),
    [
        ("load: {attn_implementation: flash_attention_2}", None, True),
        ("load: {attn_implementation: {text_config: flash_attention_2}}", None, True),
        ("load: {use_flash_attention_2: true}", None, True),
        ("load: {use_flash_attention_2: false, attn_implementation: sdpa}", None, False),
        ("", "from flash_attn.bert_padding import unpad_input", True),
        ("", "load(attn_implementation='flash_attention_2')", True),
        ("args: [--attn_implementation=flash_attention_2]", "import trl", True),
        ("", "load(use_flash_attention_2=False)", False),
    ],
)
def test_a_stack_holds_flash_attn_only_where_it_is_asked_for(libraries, text, script, is_held):
    assert ("flash-attn" in libraries(text, script)) is is_held


@pytest.mark.parametrize(
    ("text", "script", "first"),
    [
        ("recipe: grpo\ntraining: {use_vllm: true}", None, ("trl[vllm]", "vllm")),
        ("", "from trl import GRPOConfig\nGRPOConfig(use_vllm=True)", ("trl[vllm]", "vllm")),
        ("", "import vllm", ("vllm",)),
        ("recipe: grpo\ntraining: {use_vllm: true}\nrequires: [vllm==0.26.0]", None, ("vllm==0.26.0",)),
        ("recipe: grpo\ntraining: {use_vllm: false}", None, ()),
        ("", "from trl import GRPOConfig\nGRPOConfig(use_vllm=False)", ()),
    ],
)
def test_vllm_is_resolved_first_within_what_trl_supports(libraries, text, script, first):
    found = libraries(text, script)

    assert found[: len(first)] == first
    assert not [each for each in found[len(first) :] if "vllm" in each]
