"""Writes docs/commands.md from the commands themselves: `python -m oombench.cli.reference > docs/commands.md`."""

from collections import Counter
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import typer.main

from oombench.cli.main import COMMANDS, build_app

_INTRODUCTION = """\
# Command reference

Every command and option, as `oombench COMMAND --help` shows them. Every command also takes `--verbose`, which logs what
it starts. [Running cases](running.md) explains the terms and the exit statuses. This page is generated:
`python -m oombench.cli.reference > docs/commands.md`."""
_SHARED_BY = 3  # an option of so many commands is described once


class Parameter(NamedTuple):
    name: str
    written: str
    meaning: str

    @property
    def is_option(self) -> bool:
        return self.name.startswith("--")


def command_named(name: str) -> Any:
    """The parser of one command. Its class is click's, or in later releases typer's own copy of that."""
    group: Any = typer.main.get_command(build_app(name))
    return group.commands[name]


def commands_page() -> str:
    commands = {name: command_named(name) for name in COMMANDS}
    parameters = {name: _parameters_of(command) for name, command in commands.items()}
    uses = Counter(each for own in parameters.values() for each in own if each.is_option)
    shared = [each for each, count in uses.items() if count >= _SHARED_BY]
    blocks = [_INTRODUCTION, ", ".join(f"[`{name}`](#{name})" for name in commands)]
    for name, command in commands.items():
        blocks += _section(name, command.help, parameters[name], shared)
    return "\n\n".join([*blocks, "## Shared options", _table(shared)]) + "\n"


def _section(name: str, purpose: str, parameters: list[Parameter], shared: list[Parameter]) -> list[str]:
    arguments = [each.written for each in parameters if not each.is_option]
    blocks = [f"## {name}", purpose, " ".join(["    oombench", name, "[OPTIONS]", *arguments])]
    if own := [each for each in parameters if each not in shared]:
        blocks.append(_table(own))
    if names := [f"`{each.name}`" for each in parameters if each in shared]:
        blocks.append(f"[Shared options](#shared-options): {', '.join(names)}.")
    return blocks


def _parameters_of(command: Any) -> list[Parameter]:
    hints = get_type_hints(command.callback)
    return [_described(parameter, hints[parameter.name]) for parameter in command.params]


def _described(parameter: Any, hint: Any) -> Parameter:
    name, notes = parameter.opts[0], [parameter.help]
    if name.startswith("--"):
        written = (
            name if parameter.is_flag else f"{name} {parameter.metavar or _choices_of(hint) or parameter.name.upper()}"
        )
        notes += ["Required."] * parameter.required + ["Repeatable."] * parameter.multiple
    else:
        word = parameter.metavar or name.upper()
        written = (word if parameter.required else f"[{word}]") + "..." * (parameter.nargs == -1)
    default = parameter.default
    if not parameter.required and default is not None and default is not False:
        notes.append(f"Default: `{default}`.")
    return Parameter(name, written, " ".join(notes))


def _choices_of(hint: Any) -> str:
    literals = [kind for kind in (hint, *get_args(hint)) if get_origin(kind) is Literal]
    return "|".join(choice for kind in literals for choice in get_args(kind))


def _table(parameters: list[Parameter]) -> str:
    rows = [[f"`{each.written}`", each.meaning] for each in parameters]
    lines = [" | ".join(text.replace("|", r"\|") for text in row) for row in rows]
    return "\n".join(["| Argument or option | Meaning |", "|---|---|", *(f"| {line} |" for line in lines)])


if __name__ == "__main__":
    print(commands_page(), end="")
