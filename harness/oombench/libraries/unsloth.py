"""unsloth and its zoo."""

from datetime import timedelta

from oombench.libraries.library import Library

LIBRARIES = (
    Library(
        "unsloth",
        imports=("unsloth", "unsloth_zoo"),
        implies=("transformers", "peft", "bitsandbytes", "trl"),
        is_loader=True,
        companions=("unsloth-zoo",),
        companions_lag=timedelta(hours=1),
        decides_memory=True,
        shown=7,
        dates_reports=True,
        settings_signs=(
            (r"Fast(Language|Vision)?Model\b|use_unsloth:? [Tt]rue", "loader", "unsloth"),
            (r"""use_gradient_checkpointing(: \w+)? ?= ?["']unsloth""", "loader", "unsloth"),
            (r"FastVisionModel\b", "vision", True),
        ),
    ),
    Library("unsloth-zoo", decides_memory=True, dates_reports=True),
)
