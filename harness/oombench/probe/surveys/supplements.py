"""What default configs lack in order to build and run, and to have a layer of each kind.

A dotted key is set on a part of the config. A stated number of layers or experts is kept.
"""

from __future__ import annotations

from typing import Any

Keys = dict[str, Any]


def _text(**keys: Any) -> Keys:
    return {f"text_config.{key}": value for key, value in keys.items()}


def _vision(**keys: Any) -> Keys:
    return {f"vision_config.{key}": value for key, value in keys.items()}


_ROPE = {"rope_type": "default", "rope_theta": 10000.0}
_ROPE_BY_KIND = {"full_attention": _ROPE, "sliding_attention": _ROPE}
_INDEXER = {"n_heads": 4, "kv_heads": 1, "head_dim": 256, "budget": 512, "compress_ratio": 4}
_QWEN4 = {f"{prefix}_{name}": size for prefix in ("index", "indexer") for name, size in _INDEXER.items()}
_GEMMA3N = {"num_hidden_layers": 7, "num_kv_shared_layers": 2}
_SIGLIP = {"image_size": 896, "patch_size": 14}
_PERCEPTION = {
    "embed_dim": 1024,
    "depth": 2,
    "img_size": (448, 448),
    "global_pool": "",
    "use_post_transformer_norm": False,
}
_ENCODERS = """bert bert-generation big_bird camembert data2vec-text electra ernie megatron-bert rembert roberta
    roberta-prelayernorm roc_bert roformer xlm-roberta xlm-roberta-xl"""

_TABLE: dict[str, Keys] = {
    _ENCODERS: {"is_decoder": True},
    "bamba": {"attn_layer_indices": [1]},
    "cohere2_moe": {"num_experts": 4},
    "cohere_compass_text": {"rope_parameters": _ROPE_BY_KIND},
    "dbrx": {"attn_config.rope_theta": 10000.0, "attn_config.clip_qkv": 8.0, "ffn_config.hidden_size": 2048},
    "deepseek_v2": {"num_experts_per_tok": 6, "moe_intermediate_size": 1408},
    "dots1": {"n_routed_experts": 16, "n_shared_experts": 1, "num_experts_per_tok": 6},
    "gemma3n_text": _GEMMA3N,
    "granitemoehybrid": {"num_hidden_layers": 2, "layer_types": ["mamba", "attention"]},
    "hrm_text": {"num_layers_per_stack": 2, "num_hidden_layers": 16},
    "glm4_moe hunyuan_v1_dense hunyuan_v1_moe ministral": {"head_dim": 128},
    "lfm2": {"full_attn_idxs": [1]},
    "lfm2_moe": {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]},
    "nemotron": {"num_key_value_heads": 8},
    "qwen4_exp_text": _QWEN4,
    "reformer": {"is_decoder": True, "axial_pos_shape": [32, 64]},
    "kolibri1_1": {"num_hidden_layers": 10, "index_layers": [4]},
    "xmod": {"is_decoder": True, "default_language": "en_XX"},
    # Without their kernels these loop over the tokens, or keep a state for each. The batch shrinks to the positions.
    "bailing_hybrid": {"max_position_embeddings": 512},
    "falcon_mamba jamba mamba rwkv": {"max_position_embeddings": 256},
    "recurrent_gemma": {"max_position_embeddings": 512, "num_hidden_layers": 3},
    "zamba": {"max_position_embeddings": 128, "num_hidden_layers": 14},
    # Image-text models.
    "aria": _vision(image_size=980, patch_size=14),
    "aya_vision": _vision(num_attention_heads=16, image_size=364),
    "cohere_compass": _text(rope_parameters=_ROPE_BY_KIND),
    "deepseek_ocr2": {
        **_text(
            num_hidden_layers=2, mlp_layer_types=["dense", "sparse"], num_experts_per_tok=6, moe_intermediate_size=896
        ),
        "vision_config.encoder_config.hidden_size": 896,
        "vision_config.encoder_config.head_dim": 28,
    },
    "deepseek_vl_hybrid": {"high_res_vision_config.num_hidden_layers": 4},
    "gemma3 shieldgemma2": _vision(**_SIGLIP),
    "gemma3n": _text(**_GEMMA3N),
    "gemma4 gemma4_unified": {"vision_config": {}},
    "glm46v glm4v glmga": _text(rope_parameters={**_ROPE, "partial_rotary_factor": 0.5}),
    "glm4v_moe": _text(head_dim=128),
    "granite4_vision": {
        "downsample_rate": "4/8",
        "deepstack_layer_map": [[-1, 0]],
        **_vision(image_size=336, patch_size=14),
    },
    "kosmos-2.5": {"latent_query_num": 64},
    "hunyuan_vl": {
        **_text(head_dim=128, rope_parameters={**_ROPE, "mrope_section": [16] * 4}),
        **_vision(text_hidden_size=4096),
    },
    "idefics3 smolvlm": _vision(image_size=364, patch_size=14),
    "janus": _vision(projection_dim=4096),
    "llama4": _vision(hidden_size=1408, vision_output_dim=4096),
    "mllama": {
        **_text(num_hidden_layers=4, cross_attention_layers=[3]),
        **_vision(num_global_layers=2, intermediate_layers_indices=[0, 0, 0, 1, 1]),
    },
    "molmo2": {**_vision(num_hidden_layers=25), "adapter_config.text_hidden_size": 4096},
    "emu3": {"vocabulary_map": {"<image>": 7, "<|extra_200|>": 8, "<|visual token 032767|>": 9}},
    "chameleon": {"vocabulary_map": {"<image>": 7, "IMGIMGIBJBZ": 8}},
    "perception_lm": {"vision_config": {"architecture": "vit_pe_core_large_patch14_336", "model_args": _PERCEPTION}},
    "diffusion_gemma": {"vision_config": {}, **_text(num_experts=16, top_k_experts=8, moe_intermediate_size=704)},
    "ovis2": {"hidden_size": 4096},
    "qwen2_5_omni_thinker": {"vision_start_token_id": 6},
    "qwen3_omni_moe_thinker": {"vision_start_token_id": 6, **_text(head_dim=128)},
    "qwen2_vl": _vision(hidden_size=8192),
    "qwen3_vl qwen3_vl_moe": _vision(deepstack_visual_indexes=[0]),
    "qwen4_exp": {"text_config": _QWEN4},
    "step3p7": _text(sliding_window=512),
    "t5gemma2": {f"encoder.{key}": value for key, value in _vision(**_SIGLIP).items()},
    "udop vision-encoder-decoder": {"decoder_start_token_id": 0, "pad_token_id": 0},
    "vipllava": {"vision_feature_layers": [-1, -2]},
}
SUPPLEMENTS = {name: keys for names, keys in _TABLE.items() for name in names.split()}
