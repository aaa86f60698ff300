"""ms-swift."""

from oombench.libraries.library import FRAMEWORK, TRAINERS_OWN_KEYS, Library, Recipe

_SUPPLIED = "model adapters dataset val_dataset cached_dataset cached_val_dataset output_dir"

LIBRARIES = (
    Library(
        "ms-swift",
        imports=("swift",),
        commands=("swift",),
        implies=("transformers", "datasets", "peft", "trl"),
        options_imply=(
            (r"quant_method bnb", "bitsandbytes"),
            (r"attn_impl flash_(attn|attention_2)", "flash-attn"),
            (r"report_to wandb", "wandb"),
            (r"tuner_backend unsloth", "unsloth"),
            (r"model \S*qwen\S*-vl\S*", "qwen-vl-utils"),
        ),
        recipes={"swift": Recipe(FRAMEWORK, is_framework=True, supplies=tuple(_SUPPLIED.split()))},
        own_keys={
            **TRAINERS_OWN_KEYS,
            "training.max_length": "max_length",
            "load.attn_implementation": {
                "sdpa": {"attn_impl": "sdpa"},
                "flash_attention_2": {"attn_impl": "flash_attn"},
            },
            "load.dtype": "torch_dtype",
            "quantization.load_in_4bit": {True: {"quant_method": "bnb", "quant_bits": 4}},
            "lora.r": "lora_rank",
        },
        decides_memory=True,
        shown=9,
    ),
)
