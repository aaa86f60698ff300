"""axolotl."""

from oombench.libraries.library import FRAMEWORK, Library, Recipe

_SUPPLIED = """base_model base_model_config tokenizer_config lora_model_dir datasets test_datasets pretraining_dataset
    dataset_prepared_path output_dir"""

LIBRARIES = (
    Library(
        "axolotl",
        imports=("axolotl",),
        commands=("axolotl",),
        implies=("transformers", "datasets", "peft", "trl", "bitsandbytes"),
        options_imply=((r"flash_attention true|attn_implementation flash_attention_2", "flash-attn"),),
        recipes={"axolotl": Recipe(FRAMEWORK, is_framework=True, supplies=tuple(_SUPPLIED.split()))},
        own_keys={
            "training.per_device_train_batch_size": "micro_batch_size",
            "training.per_device_eval_batch_size": "eval_batch_size",
            "training.gradient_accumulation_steps": "gradient_accumulation_steps",
            "training.optim": "optimizer",
            "training.gradient_checkpointing": "gradient_checkpointing",
            "training.loss_type": {"chunked_nll": {"chunked_cross_entropy": True}},
            "training.activation_offloading": "activation_offloading",
            "training.max_length": "sequence_len",
            "load.attn_implementation": {
                "sdpa": {"sdp_attention": True},
                "flash_attention_2": {"flash_attention": True},
            },
            "quantization.load_in_4bit": {True: {"load_in_4bit": True, "load_in_8bit": False, "adapter": "qlora"}},
            "lora.r": "lora_r",
        },
        decides_memory=True,
        shown=10,
    ),
)
