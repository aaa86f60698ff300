"""peft."""

from oombench.libraries.library import Library, Recipe

LIBRARIES = (
    Library(
        "peft",
        imports=("peft",),
        implies=("transformers",),
        used_by=lambda settings: settings["lora"] is not None or settings["prepare_for_kbit"] is not False,
        sign=r"get_peft_config|(--)?use_peft",
        recipes={"merge": Recipe("recipes.inference:run_merge", needs=("model",), has_max_steps=False)},
        decides_memory=True,
        shown=4,
        dates_reports=True,
        settings_signs=(
            (r"prepare_model_for_(kbit|int8)_training\(", "prepare_for_kbit", True),
            (r"\bget_peft_model\(", "wraps_model_itself", True),
            (r"finetuning_type:? lora|adapter: q?lora|--use_peft", "uses_lora", True),
        ),
    ),
)
