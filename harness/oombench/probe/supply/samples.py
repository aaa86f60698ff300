"""Synthetic samples of exact lengths, as text and images that a library's own processor takes."""

from __future__ import annotations

import itertools
import json
import math
import os
import random
import string
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..libraries.framework import Feed, Turn
from ..measuring.work import Work, WorkNotDone


@dataclass(frozen=True)
class Sample:
    tokens: int
    images: tuple[str, ...]
    prompt_tokens: int


def samples_by_step(data: Any, steps: int, per_step: int) -> list[list[Sample]]:
    entries = data if isinstance(data, list) else [data]

    def of_entry(entry: dict[str, Any]) -> list[Sample]:
        lengths = entry["tokens"] if isinstance(entry["tokens"], list) else [entry["tokens"]]
        return [
            Sample(tokens, tuple(entry["images"]), entry["prompt_tokens"] or tokens // 2)
            for tokens in itertools.islice(itertools.cycle(lengths), per_step)
        ]

    return [of_entry(entries[min(step, len(entries) - 1)]) for step in range(steps)]


def has_images(data: Any) -> bool:
    return any(entry["images"] for entry in (data if isinstance(data, list) else [data]))


def lengths_vary(data: Any) -> bool:
    entries = data if isinstance(data, list) else [data]
    return any(entry != entries[0] or isinstance(entry["tokens"], list) for entry in entries)


class Writer:
    """Writes text of an exact token count for any tokenizer. The words vary, so that a MoE router spreads them."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._random = random.Random(0)
        pairs = [f" {a}{b}" for a in string.ascii_lowercase for b in string.ascii_lowercase]
        for candidates in (pairs, list(string.ascii_uppercase)):
            self._words = [word for word in candidates if self._count(word * 3) - self._count(word) == 2]
            if self._words:
                return
        raise WorkNotDone(
            "The tokenizer turns no short word into one token. Give the model's folder a config.json alone."
        )

    def _count(self, text: str, special: bool = False) -> int:
        return len(self._tokenizer(text, add_special_tokens=special)["input_ids"])

    def words(self, count: int) -> str:
        return "".join(self._random.choices(self._words, k=max(count, 0)))

    def document(self, tokens: int) -> str:
        """It ends with the end token, which only some releases would add themselves."""
        end = self._tokenizer.eos_token or ""
        added = self._count(self._words[0] + end, special=True) - 1
        return self.words(tokens - added) + end

    def conversation(self, sample: Sample) -> list[dict[str, Any]]:
        """The chat template's own tokens come on top of the sample's."""
        images = [{"type": "image", "image": image} for image in pictures(sample)]
        question = {"type": "text", "text": self.words(sample.prompt_tokens)}
        answer = {"type": "text", "text": self.words(sample.tokens - sample.prompt_tokens)}
        return [{"role": "user", "content": [*images, question]}, {"role": "assistant", "content": [answer]}]


def pictures(sample: Sample) -> list[Any]:
    from PIL import Image

    sizes = [tuple(map(int, size.split("x"))) for size in sample.images]
    return [Image.linear_gradient("L").resize(size).convert("RGB") for size in sizes]


class FrameworkData:
    """A framework's data file, whose samples have the stated lengths once its template is around them."""

    def __init__(self, feed: Feed, data: Any, steps: int) -> None:
        self._feed, self._writer = feed, Writer(feed.tokenizer)
        self._by_step = samples_by_step(data, steps, feed.samples_a_step)
        self._kinds = list(dict.fromkeys(itertools.chain(*self._by_step)))
        self._template_tokens = feed.length(Turn(self._writer.words(1), *self._answers(1))) - 2
        if (longest := max(sample.tokens for sample in self._kinds)) > (feed.limit or math.inf):
            raise WorkNotDone(
                f"Samples of {longest} tokens would be cut or dropped, since {feed.limit_key} is {feed.limit}. "
                f"Raise framework.{feed.limit_key}, or lower data.tokens."
            )

    def write(self, file: Path) -> None:
        lines = {sample: json.dumps(self._feed.row(self._turn(sample, file))) + "\n" for sample in self._kinds}
        with file.open("w") as written:
            written.writelines(lines[sample] for sample in self._rows())

    def _turn(self, sample: Sample, beside: Path) -> Turn:
        text = sample.tokens - self._template_tokens
        if text < 2:
            raise WorkNotDone(
                f"The template alone takes {self._template_tokens} tokens. Raise data.tokens above {sample.tokens}."
            )
        asked = min(max(sample.prompt_tokens - self._template_tokens, 1), text - 1)
        files = [beside.with_suffix(f".{size}.png") for size in sample.images]
        for picture, file in zip(pictures(sample) if files else (), files):
            picture.save(file)
        return Turn(self._writer.words(asked), *self._answers(text - asked), tuple(map(str, files)))

    def _answers(self, tokens: int) -> tuple[str, str]:
        """ms-swift refuses a rejected answer that equals the chosen one."""
        chosen = rejected = self._writer.words(tokens)
        while rejected == chosen:
            rejected = self._writer.words(tokens)
        return chosen, rejected

    def _rows(self) -> list[Sample]:
        """Those of all ranks, and one step's more: a trainer treats the end of its data specially."""
        feed, ranks, rows = self._feed, int(os.environ.get("WORLD_SIZE", "1")), []
        for samples in [*self._by_step, self._by_step[-1]]:
            in_a_pack = math.ceil(feed.limit / min(each.tokens for each in samples)) if feed.packs and feed.limit else 1
            for first in range(0, len(samples), feed.dealt_together):
                rows += samples[first : first + feed.dealt_together] * ranks * in_a_pack
        held_out = feed.held_out if feed.held_out >= 1 else len(rows) * feed.held_out / (1 - feed.held_out)
        return rows + rows[-1:] * math.ceil(held_out)

    def check(self, work: Work) -> None:
        if len(work.batches) < len(self._by_step):
            raise WorkNotDone(f"Only {len(work.batches)} of {len(self._by_step)} steps ran. Check `framework`.")
        for step, samples in enumerate(self._by_step, 1):
            shapes, lengths = work.batches[step], [sample.tokens - self._feed.kept_free for sample in samples]
            widest = max((shape[-1] for shape in shapes), default=0)
            if sum(map(math.prod, shapes)) < sum(lengths) or widest < max(lengths):
                raise WorkNotDone(
                    f"Step {step} should have had {len(lengths)} samples of up to {max(lengths)} tokens, but the model "
                    f"got batches of {shapes[:4]}. Remove from `framework` what drops, cuts or reorders samples."
                )
            if samples[0].images and self._feed.limit and not self._feed.packs and widest == self._feed.limit:
                raise WorkNotDone(
                    f"With its images, a sample of step {step} was cut to {widest} tokens. "
                    f"Raise framework.{self._feed.limit_key}."
                )
