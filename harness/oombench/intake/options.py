"""The settings in pasted command lines, YAML, JSON and Python mappings, each read by its own parser."""

import contextlib
import itertools
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from oombench.catalogue.document import parse_document
from oombench.catalogue.errors import Mistake, Unreadable
from oombench.catalogue.values import library_value
from oombench.intake.shell import Command, find_commands
from oombench.intake.snippets import Unknown, Values, find_calls, find_mappings

_MOST_ENTRIES = 1500
_LONGEST_ENTRY = 4000
_KEY = re.compile(r"""( {0,40})(?:- )?["']?([a-z][a-z0-9]{0,40}(?:(?:_\w{1,60}) ?)?)["']?:(?!//|:)""")
_ANNOTATED = re.compile(r"\w{1,80}: ?[\w\[\], .|]{1,60} = ")  # Python's
_NAME = re.compile(r"[a-z][\w.]{0,80}")
_TAKES_LIST = re.compile(r"\w*target_modules|modules_to_save|(freeze|trainable)_parameters|fsdp")
# A paste that lost its indentation still shows which keys belong to these.
_CHILDREN = {
    "gradient_checkpointing_kwargs": r"use_reentrant",
    "fsdp_config": r"fsdp_\w+",
    "deepspeed_config": r"zero\w+|offload_\w+|deepspeed_\w+|gradient_clipping",
}
_ARGUMENT_CLASSES = r"(?:Train|Sft|RLHF)Arguments"  # ms-swift's


@dataclass(frozen=True)
class Block:
    """The settings of one command or file."""

    values: dict[str, Any]
    """`Unknown` where the paste names a setting but does not give its value."""
    command: Command | None = None


def find_blocks(text: str, has_bf16: bool = True) -> list[Block]:
    values = Values(text, has_bf16)
    nodes = [*find_mappings(text), *(call for _, call in find_calls(text, _ARGUMENT_CLASSES))]
    commands = [
        Block(_typed({name: _option_value(name, words) for name, words in command.options.items()}), command)
        for command in find_commands(text)
    ]
    mappings = [{name: _value_of(node, values) for name, node in values.entries(each).items()} for each in nodes]
    return [*commands, *(Block(_typed(each)) for each in (*mappings, *_yaml_blocks(text)))]


def known_options(blocks: list[Block]) -> Iterator[tuple[str, Any]]:
    options = [option for block in blocks for option in block.values.items() if option[1] not in (None, Unknown)]
    # Where a script has both, `batch_size` is the total over accumulation steps and cards.
    for name, value in sorted(options, key=lambda option: option[0] == "batch_size"):
        if re.fullmatch(r"(lora_)?target_modules|lora_target|modules_to_save", name):
            modules = re.findall(r"\w[\w.-]*", str(value))
            value = "all-linear" if modules in (["all"], ["all-linear"]) else modules
        yield name, value


def _typed(values: dict[str, Any]) -> dict[str, Any]:
    return {name: _typed_value(name, value) for name, value in values.items() if _NAME.fullmatch(name)}


def _typed_value(name: str, value: Any) -> Any:
    if isinstance(value, str):
        value = value.strip().rstrip(",")
        if value.startswith(("$", "<", "{{")) and "/" not in value:
            return Unknown
        if thousands := re.fullmatch(r"(\d{1,4})[kK]", value):
            return int(thousands[1]) * 1024
    try:
        return library_value(name, value)
    except Mistake:  # somebody's own option may take values that the libraries' do not
        return Unknown


def _value_of(node: Any, values: Values) -> Any:
    try:
        return values.of(node)
    except (Unknown, RecursionError):
        return Unknown


def _option_value(name: str, words: list[str]) -> Any:
    if not words:
        return True
    if words[0].startswith(("{", "[")):
        with contextlib.suppress(Unreadable):
            return parse_document(words[0][:_LONGEST_ENTRY]).value
    # Any further words are a sentence that goes on.
    return words if len(words) > 1 and _TAKES_LIST.fullmatch(name) else words[0]


def _yaml_blocks(text: str) -> Iterator[dict[str, Any]]:
    """Each entry is parsed alone, so that a damaged one costs no other. A block ends at prose or at a repeated key."""
    block: dict[str, Any] = {}
    parent = ""
    for name, source in itertools.islice(_yaml_entries(text), _MOST_ENTRIES):
        if block and (not name or name in block):
            yield block
            block, parent = {}, ""
        if not name:
            continue
        try:
            value = next(iter(parse_document(source).value.values()))
        except (Unreadable, AttributeError):
            value = Unknown
        if parent and re.fullmatch(_CHILDREN[parent], name):
            block[parent] = (block[parent] or {}) | {name: value}
        else:
            block[name] = value
            parent = name if name in _CHILDREN and value is None else ""
    yield block


def _yaml_entries(text: str) -> Iterator[tuple[str, str]]:
    """A key and its lines. An empty key stands for whatever else lies between two entries."""
    name, indent, is_open = "", 0, False
    lines: list[str] = []
    for line in (re.sub(r"^`(?=\w)|(?<=\w)`$", "", each) for each in text.split("\n")):
        content = line.lstrip()
        if not content or content.startswith("#"):
            continue
        depth, key = len(line) - len(content), None if _ANNOTATED.match(content) else _KEY.match(line)
        if name and is_open and (depth > indent or content.startswith(("- ", "]", "}"))):
            lines.append(" " * max(depth, indent) + content)
            continue
        if name:
            yield name, textwrap.dedent("\n".join(lines))[:_LONGEST_ENTRY]
            if not key:
                yield "", ""
        name = key[2].strip() if key else ""
        if key:
            rest = line[key.end() :].partition(" #")[0].strip().removesuffix(",")
            indent, is_open = depth, rest in ("", "|", ">", "|-", ">-") or rest.endswith(("[", "{"))
            lines = [f"{' ' * depth}{name}: {rest}"]
    if name:
        yield name, textwrap.dedent("\n".join(lines))[:_LONGEST_ENTRY]
