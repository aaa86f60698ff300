"""Packages that scripts import. Only known ones are installed: a module need not be the package of its name."""

from oombench.libraries.library import Library

_NAMED_AS_IMPORTED = """einops evaluate huggingface_hub lightning matplotlib numpy pandas psutil pytorch_lightning
    safetensors scipy sentencepiece tiktoken timm tokenizers tqdm"""

LIBRARIES = (
    *(Library(name.replace("_", "-"), imports=(name,)) for name in _NAMED_AS_IMPORTED.split()),
    Library("ipython", imports=("IPython",)),
    Library("pillow", imports=("PIL",)),
    Library("scikit-learn", imports=("sklearn",)),
    Library("pyyaml", imports=("yaml",)),
)
