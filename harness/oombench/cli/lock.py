"""`oombench lock`."""

from typing import Annotated

import typer

from oombench.catalogue.loading import find_cases
from oombench.cli.catalogue import CaseNames
from oombench.cli.console import out, warn
from oombench.errors import ExitStatus
from oombench.planning.stack_choice import locks_needed
from oombench.stacks.dated import locks_folder, write_lock
from oombench.stacks.request import InstallFailed
from oombench.stacks.resolving import read_resolution
from oombench.stacks.uv import Uv


def lock(
    names: CaseNames = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit 1 if a lock is missing or unused.")
    ] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Also rewrite the lock files that exist.")] = False,
) -> None:
    """Write down the exact versions of the catalogue's dated stacks. With no CASE, also remove unused lock files."""
    needed = locks_needed(find_cases(names or []))
    missing = [path for path in needed if not read_resolution(path)]
    unused = [] if names else sorted(set(locks_folder().glob("*.txt")) - needed.keys())
    if check:
        for path in (*missing, *unused):
            warn(f"{path.name} is {'missing' if path in needed else 'unused'}. Run `oombench lock`.")
        raise typer.Exit(ExitStatus.REGRESSION if missing or unused else ExitStatus.OK)
    status = ExitStatus.OK
    for path in needed if refresh else missing:
        try:
            out.print(f"Wrote {write_lock(Uv(), needed[path])}", soft_wrap=True)
        except InstallFailed as failure:
            warn(
                f"The stack {needed[path].name} of {needed[path].date:%Y-%m-%d} does not resolve: {failure} "
                "Change its date or its pins."
            )
            status = ExitStatus.BROKEN
    for path in unused:
        path.unlink()
        out.print(f"Removed {path}", soft_wrap=True)
    raise typer.Exit(status)
