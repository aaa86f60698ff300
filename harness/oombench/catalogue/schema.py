"""A case file's JSON Schema, for editors, and its reference page. `oombench check` takes more spellings than either."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from oombench.catalogue.cards import card_table
from oombench.catalogue.case import Case
from oombench.catalogue.settings import WELL_KNOWN
from oombench.sizes import format_size

Schema = dict[str, Any]

_OPENING = """# Case reference

Every key of a case file. [Writing a case](cases.md) explains them by example.
`oombench schema --out docs` writes this page and [the JSON Schema](case.schema.json) from the case model."""
_TYPES = {"object": "mapping", "string": "text"}


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """An editor reads `4.50` and `true` as YAML does, where oombench keeps the text."""
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}


def case_schema() -> Schema:
    schema = Case.model_json_schema(schema_generator=_AsWritten)
    keys, sections = schema["properties"], schema["$defs"]
    for name, field in Case.model_fields.items():
        if field.exclude:
            del keys[name]
    keys["stacks"]["default"] = {"latest": {}}
    _let_the_table_fill_the_card(keys["card"], sections["Card"])
    for name, arguments in WELL_KNOWN.items():
        mapping = next(form for form in keys[name].get("anyOf", [keys[name]]) if form["type"] == "object")
        mapping["properties"] = {argument: {} for argument in sorted(arguments)}
    sections["StackEntry"]["type"] = ["object", "null"]
    heading = {"$schema": _AsWritten.schema_dialect, "title": "oombench case", "required": ["card"]}
    return {**heading, **schema, **heading}


def _let_the_table_fill_the_card(key: Schema, section: Schema) -> None:
    name = {"type": ["string", "number"], "examples": list(card_table())}
    section["properties"]["name"] |= name
    section["required"] = ["name"]
    key["anyOf"] = [name, {"$ref": key.pop("$ref")}]


def reference_page() -> str:
    schema = case_schema()
    parts = [_OPENING, "## Case", _keys(schema)]
    for name, section in schema["$defs"].items():
        parts += [f"## {name}", section.get("description", ""), _keys(section)]
    return "\n\n".join(filter(None, [*parts, "## Card table", _cards()])) + "\n"


def _keys(section: Schema) -> str:
    rows = [
        [
            f"`{name}`",
            _kind(key),
            "required" if name in section.get("required", ()) else _default(key),
            key.get("description", ""),
        ]
        for name, key in section["properties"].items()
    ]
    return _table(["Key", "Value", "Default", "Meaning"], rows)


def _default(key: Schema) -> str:
    default = key.get("default")
    if default in (None, [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _kind(key: Schema) -> str:
    if "$ref" in key:
        name = key["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "enum" in key:
        return ", ".join(f"`{choice}`" for choice in key["enum"])
    if "anyOf" in key:
        kinds = [_kind(form) for form in key["anyOf"] if form.get("type") != "null"]
        if kinds[0].startswith("list of"):  # the other forms are shorthands for the list
            return "list of text" if "text" in kinds else kinds[0]
        return "size" if kinds == ["integer", "text"] else " or ".join(kinds)
    kind = key["type"] if isinstance(key["type"], str) else key["type"][0]
    inner = key.get("items") or key.get("additionalProperties")
    if isinstance(inner, dict):
        entries = _kind(inner)
        return f"{'list of' if kind == 'array' else 'name →'} {f'({entries})' if ' or ' in entries else entries}"
    return str(key.get("format") or _TYPES.get(kind, kind))


def _cards() -> str:
    rows = [
        [f"`{card.name}`", card.product, card.capability, format_size(card.memory), format_size(card.overhead)]
        for card in card_table().values()
    ]
    return _table(["Name", "Product", "Capability", "Memory", "Overhead"], rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) for row in (headings, *rows)]
    return "\n".join([f"| {lines[0]} |", "|---" * len(headings) + "|", *(f"| {line} |" for line in lines[1:])])
