"""axolotl."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from ..hooks import wrap_on_import
from .framework import Feed, Framework, NotFed, Supplied, Turn, source_of


def _command(given: Supplied) -> list[str]:
    import yaml

    for key in ("rl", "reward_model", "process_reward_model"):
        if given.keys.get(key):
            raise NotFed(f"axolotl's `{key}`")
    if given.has_images:
        raise NotFed("axolotl with images")
    folder = given.data.parent
    keys = {
        **({"curriculum_sampling": True, "shuffle_merged_datasets": False} if given.lengths_vary else {}),
        **given.keys,
        "base_model": given.model,
        # This format has no template. Others cut a long text into several samples, or need a tokenizer's own template.
        "datasets": [{"path": str(given.data), "ds_type": "json", "type": "input_output"}],
        "dataset_prepared_path": str(folder / "prepared"),
        "output_dir": given.output,
    }
    (folder / "train.yaml").write_text(yaml.safe_dump(keys))
    # Its first releases have no command of their own.
    start = ["axolotl", "train"] if shutil.which("axolotl") else ["accelerate", "launch", "-m", "axolotl.cli.train"]
    return [*start, str(folder / "train.yaml")]


def _feed(called: dict[str, Any]) -> Feed:
    import transformers

    config = called["cfg"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(config.base_model)

    def row(turn: Turn) -> dict[str, Any]:
        return {"segments": [{"label": False, "text": turn.question}, {"label": True, "text": turn.answer}]}

    return Feed(
        tokenizer,
        row,
        lambda turn: sum(
            len(tokenizer.encode(text, add_special_tokens=False)) for text in (turn.question, turn.answer)
        ),
        samples_a_step=config.micro_batch_size * config.gradient_accumulation_steps,
        dealt_together=config.micro_batch_size,
        limit_key="sequence_len",
        limit=config.sequence_len,
        packs=bool(config.sample_packing),
        held_out=config.val_set_size or 0,
    )


def _watch_keys(dropped: Any) -> None:
    def validate(validate_config: Any, /, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        import yaml

        # Not `cfg` itself, which also holds the command line's own options.
        written = yaml.safe_load(Path(cfg.axolotl_config_path).read_bytes()) if cfg.axolotl_config_path else {}
        kept = validate_config(cfg, *args, **kwargs)
        lost = [key for key, value in written.items() if value is not None and key not in kept]
        # A key that its checks mention was renamed there.
        checks = source_of("axolotl", "utils/schemas/**/*.py", "utils/config/**/*.py")
        dropped([key for key in lost if f'"{key}"' not in checks])
        return kept

    wrap_on_import("axolotl.utils.config:validate_config", validate)


LIBRARY = Framework(
    only_logs=(r"<string> in axolotl_maybe_log_save_evaluate",),  # the Trainer's, compiled again from patched source
    takes_settings=(("keys", "axolotl.utils.config:validate_config"),),
    command=_command,
    reads_data=("axolotl.common.datasets:load_datasets", "axolotl.cli:load_datasets"),
    feed=_feed,
    watch_keys=_watch_keys,
)
