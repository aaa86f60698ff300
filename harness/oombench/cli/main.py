"""The `oombench` command."""

import ast
import contextlib
import errno
import gc
import importlib
import logging
import os
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

import oombench
from oombench.errors import ExitStatus, UserError

# Each heading of `--help`, with its commands as module:function. Those under None are for the workflows, and hidden.
_GROUPS = {
    "Measure": {"run": "run:run", "exec": "run:execute"},
    "Investigate": {name: f"analyses:{name}" for name in ("verify", "bisect", "sweep", "fit", "remedy", "explain")},
    "Compare and publish": {name: f"results:{name}" for name in ("compare", "report", "accept")},
    "Cases": {
        "list": "catalogue:list_cases",
        "check": "catalogue:check",
        "schema": "catalogue:schema",
        "import": "intake:import_report",
        "lock": "maintenance:lock",
    },
    "This machine": {"doctor": "maintenance:doctor", "cache": "maintenance:cache", "calibrate": "analyses:calibrate"},
    None: {"shards": "maintenance:shards", "gather": "results:gather", "issue-body": "results:issue_body"},
}
COMMANDS = {name: (group, place) for group, commands in _GROUPS.items() for name, place in commands.items()}
_NEXT_STEPS = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
        "Make room (`oombench cache` shows what can go), then run again to resume.",
    ),
    **dict.fromkeys(
        (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR),
        "Name a folder that you can write to: OOMBENCH_CACHE for the cache, --results for records.",
    ),
}


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """typer would show a flag as `<bool>`, though it takes no value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def build_app(wanted: str) -> typer.Typer:
    """Only the wanted command is imported, so that quick ones and `--help` start at once."""
    app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_before_any_command)
    for name, (group, place) in COMMANDS.items():
        module, function = place.split(":")
        if wanted == name:
            app.command(name, cls=_Command)(getattr(importlib.import_module(f"oombench.cli.{module}"), function))
        elif wanted not in COMMANDS:
            app.command(name, help=_docstrings(module)[function], rich_help_panel=group, hidden=not group)(lambda: None)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"oombench {oombench.__version__}")
        raise typer.Exit


def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Log each program that is started, and each event of a run.")
    ] = False,
) -> None:
    """Measure the GPU memory of LLM fine-tuning jobs, with or without a GPU.

    A case is a job described in a YAML file. A stack is a set of library versions.
    A cell is one case on one stack and one device. Running a cell saves a record.
    """
    if verbose:
        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
        logging.getLogger("oombench").setLevel(logging.DEBUG)


@cache
def _docstrings(module: str) -> dict[str, str | None]:
    source = ast.parse(Path(__file__).with_name(f"{module}.py").read_bytes())
    return {node.name: ast.get_docstring(node) for node in source.body if isinstance(node, ast.FunctionDef)}


def main() -> None:
    """Python, click and rich each end with status 1 when they are in trouble. Here that means a regression."""
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except SystemExit as leaving:
        if isinstance(leaving.__context__, BrokenPipeError):
            _leave_closed_pipe()
        _advise_on_unknown_option(leaving.__context__)
        sys.exit(ExitStatus.BAD_INPUT if isinstance(leaving.__context__, typer.Abort) else leaving.code)
    except BrokenPipeError:
        _leave_closed_pipe()
    except KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED)
    except Exception as error:
        status, message = _explained(error)
        with contextlib.suppress(OSError):
            print(message, file=sys.stderr)
        sys.exit(status)


def _dispatch(words: list[str]) -> None:
    own = words.index("--") if "--" in words else len(words)
    if "--verbose" in words[:own]:  # people type it last, where click would take it for the command's own
        words = ["--verbose", *(word for word in words[:own] if word != "--verbose"), *words[own:]]
    gc.disable()  # what is imported stays to the end, and looking through it would be a quarter of the start
    app = build_app(next((word for word in words if not word.startswith("-")), ""))
    gc.freeze()
    gc.enable()
    app(words, prog_name="oombench")


def _advise_on_unknown_option(error: BaseException | None) -> None:
    """It is often the program's own. click's class is known by its name, since later typers bring their own copy."""
    if type(error).__name__ != "NoSuchOption" or "--" in sys.argv:
        return
    if "exec" in sys.argv[1:2]:
        print("Put -- before your command: oombench exec --card t4 -- python train.py --epochs 1", file=sys.stderr)
    elif any(word.endswith(".py") for word in sys.argv[2:]):
        print("If it is your script's option, put it last, after --: train.py --card t4 -- --epochs 1", file=sys.stderr)


def _leave_closed_pipe() -> NoReturn:
    os._exit(ExitStatus.CLOSED_PIPE)  # an ordinary exit would try to flush the pipe again


def _explained(error: Exception) -> tuple[ExitStatus, str]:
    if isinstance(error, UserError):
        return ExitStatus.BAD_INPUT, f"error: {error}"
    if isinstance(error, OSError) and error.errno in _NEXT_STEPS:
        place = f" ({error.filename})" if error.filename else ""
        return ExitStatus.BAD_INPUT, f"error: {error.strerror}{place}. {_NEXT_STEPS[error.errno]}"
    crash = "".join(traceback.format_exception(error))
    return ExitStatus.BROKEN, f"{crash}error: oombench itself crashed, so nothing was judged. Report the lines above."
