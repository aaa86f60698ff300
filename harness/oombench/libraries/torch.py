"""torch, and the packages that are released with it."""

from datetime import timedelta

from oombench.libraries.library import Library, Recipe

LIBRARIES = (
    Library(
        "torch",
        imports=("torch",),
        commands=("torchrun",),
        recipes={
            "command": Recipe(
                "processes.command:run_command", needs=("command",), has_max_steps=False, also_uses=("numpy",)
            ),
            "script": Recipe(
                "processes.script:run_script", needs=("script",), has_max_steps=False, also_uses=("numpy",)
            ),
        },
        memory_variables=(
            *("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING", "CUDA_MODULE_LOADING"),
            *("CUBLAS_WORKSPACE_CONFIG", "CUBLASLT_WORKSPACE_SIZE", "TORCH_COMPILE_DISABLE", "TORCHDYNAMO_DISABLE"),
        ),
        undeclared=(
            (">=0", "setuptools"),  # its builders and triton's import it, and uv's environments start without it
            ("<2.3", "numpy<2"),  # compiled against NumPy 1
        ),
        companions=("torchvision", "torchaudio", "xformers", "triton"),
        companions_lag=timedelta(days=30),
        decides_memory=True,
        shown=1,
        dates_reports=True,
        release_months="""1.13=2022-10 2.0=2023-03 2.1=2023-10 2.2=2024-01 2.3=2024-04 2.4=2024-07 2.5=2024-10
            2.6=2025-01 2.7=2025-04 2.8=2025-08 2.9=2025-10 2.10=2026-01""",
    ),
    Library(
        "torchvision",
        imports=("torchvision",),
        implies=("pillow",),
        sign=r"Auto(Image)?Processor|AutoModelFor(Vision2Seq|ImageTextToText)|FastVisionModel",
        built_for_one_torch=True,
        decides_memory=True,
    ),
    Library("torchaudio", built_for_one_torch=True),
    Library("xformers", built_for_one_torch=True, decides_memory=True),
    Library("triton", decides_memory=True),
    Library("torchao", decides_memory=True),
)
