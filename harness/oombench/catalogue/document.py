"""YAML text as mappings, lists and strings, with the line of each value.

Scalars stay strings, because YAML's own typing reads `4.50` as 4.5, `no` as false and `2e-4` as text. The field that
receives a value gives it its type. Slips of pasting and typing that PyYAML would refuse or misread are put right.
"""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from oombench.catalogue.errors import KeyPath, Unreadable
from oombench.catalogue.values import Quoted
from oombench.errors import UserError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000
WIDTH = 120

_NULLS = {"", "~", "null", "Null", "NULL"}
_CURLY_QUOTED = re.compile(r"[“„‘]([^“”‘’]*)[”“’]")
_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)  # copied along from a Markdown page
_COLON = re.compile(r"\s*:")


@dataclass(frozen=True)
class Document:
    value: Any
    lines: dict[KeyPath, int]

    def line_of(self, path: KeyPath) -> int:
        """The line of the value, or of the nearest section around it that the file has."""
        while path not in self.lines:
            path = path[:-1]
        return self.lines[path]


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 1024} KiB for a case file; check that it is one")
    try:
        return parse_document(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: this is neither UTF-8 nor UTF-16 text; save the file as UTF-8") from None
    except Unreadable as error:
        is_named_as_a_case = path.suffix.lower() in (".yaml", ".yml", ".json")
        advice = "" if is_named_as_a_case else f". If this is an OOM report, draft a case with `oombench import {path}`"
        raise UserError(f"{path}:{error.line}: {error}{advice}") from None


def parse_document(text: str) -> Document:
    """Raises Unreadable."""
    text = _repaired_text(text)
    try:
        roots = [root for root in yaml.compose_all(text, _Loader) if root.value != ""]
        if len(roots) > 1:
            raise Unreadable("a second YAML document starts here; keep one case a file", _line_of(roots[1]))
        lines: dict[KeyPath, int] = {(): 1}
        if not roots:
            return Document(None, lines)
        _note_lines(roots[0], (), lines, itertools.count())
        return Document(_Loader("").construct_document(roots[0]), lines)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Unreadable(f"the control character {error.character:#04x} is not allowed; remove it", line) from None


class _Loader(yaml.SafeLoader):
    """PyYAML's own, with no typing of scalars. It stops at the limits while it reads, since composing recurses."""

    _depth = 0
    _nodes = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self._depth += 1
        self._nodes += 1
        if self._depth > MAX_DEPTH + 1:
            raise Unreadable(f"nested more than {MAX_DEPTH} levels deep; flatten it", self.line + 1)
        if self._nodes > MAX_VALUES:
            raise Unreadable(f"over the limit of {MAX_VALUES:,} keys and values; use fewer", self.line + 1)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, yaml.MappingNode):
            node.value = _joined_entries(node)
        elif isinstance(node, yaml.SequenceNode) and not (node.start_mark.buffer or "").lstrip().startswith('{"'):
            _refuse_split_numbers(node)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """By the node's kind, so that no tag builds an object."""
        if isinstance(node, yaml.MappingNode):
            self.flatten_mapping(node)
            return {str(_scalar(key) or key.value): self.construct_object(value) for key, value in node.value}
        return self.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else _scalar(node)


def _scalar(node: Any) -> str | None:
    if "\0" in node.value:
        raise Unreadable("the control character 0x00 is not allowed; remove it", _line_of(node))
    if node.style:
        return Quoted(node.value)
    if quoted := _CURLY_QUOTED.fullmatch(node.value):
        return Quoted(quoted[1])
    return None if node.value in _NULLS else str(node.value)


def _note_lines(node: yaml.Node, path: KeyPath, lines: dict[KeyPath, int], seen: Iterator[int]) -> None:
    """Also refuses what PyYAML lets pass: duplicate keys, and aliases that multiply."""
    if next(seen) >= MAX_VALUES or len(path) > MAX_DEPTH:
        limits = f"{MAX_VALUES:,} values and {MAX_DEPTH} levels"
        raise Unreadable(f"over the limits of {limits}, with aliases expanded; use fewer", _line_of(node))
    lines.setdefault(path, _line_of(node))
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            _note_lines(item, (*path, str(index)), lines, seen)
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if not isinstance(key, yaml.ScalarNode):
            raise Unreadable("a key cannot be a list or a mapping; check the brackets", _line_of(key))
        inner = (*path, _scalar(key) or key.value)
        if inner in lines and "<<" not in inner:
            message = f"duplicate key {inner[-1]!r}, first set on line {lines[inner]}; keep one of them"
            raise Unreadable(message, _line_of(key))
        lines[inner] = _line_of(key)
        _note_lines(value, inner, lines, seen)


def _syntax_error(error: yaml.MarkedYAMLError) -> Unreadable:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    advice = "check the indentation and brackets, and quote text that holds ': '"
    return Unreadable(f"not valid YAML: {error.problem}{context}; {advice}", line)


def _repaired_text(text: str) -> str:
    """YAML takes no tabs, and takes the no-break spaces of a web page for letters."""
    lines = re.split(r"\r\n?|\n", text.replace("\N{NO-BREAK SPACE}", " "))
    tabbed = [number for number, line in enumerate(lines, 1) if re.match(r" *\t\s*[^\s#]", line)]
    if tabbed and any(re.match(r" +[^\s#]", line) for line in lines):
        raise Unreadable("this line is indented with a tab and others with spaces; use spaces throughout", tabbed[0])
    return _FENCE.sub("", "\n".join(line.expandtabs() for line in lines))


def _is_plain(node: yaml.Node, pattern: str) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and re.fullmatch(pattern, node.value) is not None


def _has_colon(key: yaml.Node) -> bool:
    return _COLON.match(key.end_mark.buffer or "", key.end_mark.pointer or 0) is not None


def _joined_entries(node: yaml.MappingNode) -> list[tuple[yaml.Node, yaml.Node]]:
    """YAML splits `{tokens: 4,096}` at the comma, and takes `096` for a key with no value. This joins them again."""
    entries: list[tuple[yaml.Node, yaml.Node]] = []
    for key, value in node.value:
        last = entries[-1][1] if entries and node.flow_style else None
        if last and _is_plain(last, r".*\d") and _is_plain(key, r"\d[\w. -]*") and _is_plain(value, ""):
            comma = "," if key.start_mark.index == last.end_mark.index + 1 else ", "
            joined = yaml.ScalarNode(last.tag, last.value + comma + key.value, last.start_mark, key.end_mark)
            entries[-1] = (entries[-1][0], joined)
        elif node.flow_style and _is_plain(key, ".*") and not _has_colon(key):
            advice = "write `key: value` with a space after the colon, and put a list in [ ]"
            raise Unreadable(f"{key.value!r} has no value; {advice}", _line_of(key))
        else:
            entries.append((key, value))
    return entries


def _refuse_split_numbers(node: yaml.SequenceNode) -> None:
    for left, right in zip(node.value, node.value[1:], strict=False):
        touching = right.start_mark.index == left.end_mark.index + 1
        if touching and _is_plain(left, r"\d{1,2}") and _is_plain(right, r"\d{3}"):
            one, two = left.value + right.value, f"{left.value}, {right.value}"
            message = f"{left.value},{right.value} in a list can be one number or two; write {one} or {two}"
            raise Unreadable(message, _line_of(left))


def _line_of(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


class _Dumper(yaml.SafeDumper):
    def check_simple_key(self) -> bool:
        """PyYAML would write the empty key of a device map as `? '' : 0`."""
        return getattr(self.event, "value", None) == "" or bool(super().check_simple_key())

    def ignore_aliases(self, data: Any) -> bool:
        return True


# A case reads a bare None as Python's, so that word needs quotes to stay text.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("None$"), ["N"])


def case_text(keys: Mapping[str, Any]) -> str:
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=WIDTH)
