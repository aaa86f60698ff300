"""Makes a program's saves cheap, and uploads nothing."""

from __future__ import annotations

import contextlib
import filecmp
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from ..hooks import wrap_on_import
from ..libraries import gathered
from ..measuring.context import Context
from .sparse_saves import SparseSaves

_ONLY_STORING = (
    "torch.jit._script:ScriptModule.save",
    "torch.jit._script:RecursiveScriptModule.save",
    "torch.distributed.checkpoint.filesystem:_write_files_from_queue",
)
_SMALLEST_SHARED = 1 << 18


class Saving:
    def __init__(self, context: Context) -> None:
        self._virtual = context.virtual
        self._sparse = SparseSaves()
        self._earlier: dict[str, Path] = {}

    def install(self) -> None:
        for owner in gathered("saved_and_loaded"):
            wrap_on_import(f"{owner}.save_pretrained", self._save_pretrained)
        for upload in gathered("uploads"):
            wrap_on_import(upload, _skip_upload)
        wrap_on_import("transformers.trainer:Trainer._push_from_checkpoint", lambda *_: None)
        wrap_on_import("torch.serialization:save", self._sparse.torch_save)
        wrap_on_import("torch.serialization:_save", self._sparse.fill_archive)
        wrap_on_import("safetensors.torch:save_file", self._sparse.save_safetensors)
        for save in (*_ONLY_STORING, "torch.serialization:save", "safetensors.torch:save_file"):
            wrap_on_import(save, self._only_storing)

    def _save_pretrained(self, save: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("push_to_hub", None)
        folder = Path(args[0] if args else kwargs.get("save_directory", "")).absolute()
        is_checkpoint = re.fullmatch(r"(tmp-)?checkpoint-\d+", folder.name)
        for file in folder.glob("*.json") if is_checkpoint else ():
            if (
                self._earlier.get(file.name) and file.stat().st_nlink > 1
            ):  # saved again, which must not reach the others
                file.unlink()
        saved = self._only_storing(save, owner, *args, **kwargs)
        if is_checkpoint:
            self._share_copies(folder)
        return saved

    def _share_copies(self, checkpoint: Path) -> None:
        """Each of a Trainer's checkpoints holds the same tokenizer, of 10 MB or more."""
        for file in checkpoint.glob("*.json"):
            with contextlib.suppress(OSError):  # the earlier one has been rotated away
                if file.stat().st_size < _SMALLEST_SHARED or file.name == "trainer_state.json":
                    continue
                earlier, self._earlier[file.name] = self._earlier.get(file.name, file), file
                if not earlier.samefile(file) and filecmp.cmp(earlier, file, shallow=False):
                    os.link(earlier, file.with_suffix(".shared"))
                    file.with_suffix(".shared").replace(file)

    def _only_storing(self, save: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (self._virtual and "torch" in sys.modules):
            return save(*args, **kwargs)
        with importlib.import_module("..device.reads", __package__).only_stored():
            return save(*args, **kwargs)


def _skip_upload(upload: Any, /, *_: Any, **__: Any) -> None:
    print(f"oombench: {upload.__name__} was skipped; nothing goes to the Hub.", file=sys.stderr)
