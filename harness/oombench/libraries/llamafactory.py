"""LLaMA-Factory."""

from oombench.libraries.library import FRAMEWORK, TRAINERS_OWN_KEYS, Library, Recipe

_SUPPLIED = "model_name_or_path adapter_name_or_path dataset eval_dataset dataset_dir tokenized_path output_dir"

LIBRARIES = (
    Library(
        "llamafactory",
        imports=("llamafactory",),
        commands=("llamafactory-cli", "lmf"),
        implies=("transformers", "datasets", "peft", "trl"),
        options_imply=(
            (r"quantization_bit \d", "bitsandbytes"),
            (r"flash_attn fa2", "flash-attn"),
            (r"enable_liger_kernel true", "liger-kernel"),
            (r"use_unsloth true", "unsloth"),
            (r"report_to wandb", "wandb"),
            (r"report_to tensorboard", "tensorboard"),
            (r"use_galore true", "galore-torch"),
            (r"use_apollo true", "apollo-torch"),
            (r"use_badam true", "badam"),
            (r"use_adam_mini true", "adam-mini"),
        ),
        recipes={"llamafactory": Recipe(FRAMEWORK, is_framework=True, supplies=tuple(_SUPPLIED.split()))},
        own_keys={
            **TRAINERS_OWN_KEYS,
            "training.gradient_checkpointing": {True: {"disable_gradient_checkpointing": False}},
            "training.use_liger_kernel": "enable_liger_kernel",
            "training.activation_offloading": "use_unsloth_gc",
            "training.max_length": "cutoff_len",
            "load.attn_implementation": {"sdpa": {"flash_attn": "sdpa"}, "flash_attention_2": {"flash_attn": "fa2"}},
            "quantization.load_in_4bit": {True: {"quantization_bit": 4}},
            "lora.r": "lora_rank",
        },
        decides_memory=True,
        shown=8,
    ),
)
