"""`oombench cache`."""

from datetime import datetime, timedelta, timezone
from typing import Annotated, Any

import typer
from rich.table import Table

from oombench.cli.console import JsonOption, out, print_json, say
from oombench.errors import UserError
from oombench.sizes import format_size, parse_size
from oombench.stacks.cache import Entry, hold_to_budget, is_in_use, list_entries, remove, total_usage, usage_of
from oombench.storage import cache_root


def cache(
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove everything in the cache that no run is using.")
    ] = False,
    older_than: Annotated[
        int | None,
        typer.Option(metavar="DAYS", min=0, max=36500, help="Remove what has not been used for this many days."),
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Remove the least recently used stacks, down to this size.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show how much disk oombench's cache takes, or free some of it."""
    if keep is not None:
        hold_to_budget(_size(keep), say)
    if older_than is not None or (prune and keep is None):
        _prune(datetime.now(timezone.utc) - timedelta(days=older_than or 0))
    rows = [_row(entry) for entry in list_entries()]
    total = total_usage()
    if as_json:
        print_json({"path": str(cache_root()), "bytes": total.bytes, "own_bytes": total.own_bytes, "entries": rows})
        return
    if rows:
        out.print(_table(rows))
    out.print(f"{format_size(total.bytes)} in {cache_root()}", soft_wrap=True)
    if shared := total.bytes - total.own_bytes:
        out.print(f"{format_size(shared)} of it is linked from uv's cache: after pruning, `uv cache clean` frees that.")


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise UserError(f"--keep: {error}") from None


def _prune(used_before: datetime) -> None:
    for entry in list_entries():
        if entry.last_used <= used_before:
            name = f"{entry.kind} {entry.label}".strip()
            say(f"Removed: {name}" if remove(entry) else f"Kept, since a run may be using it: {name}")


def _row(entry: Entry) -> dict[str, Any]:
    usage = usage_of(entry.path)
    return {
        "kind": entry.kind,
        "label": entry.label,
        "path": str(entry.path),
        "bytes": usage.bytes,
        "own_bytes": usage.own_bytes,
        "last_used": entry.last_used.isoformat(timespec="seconds"),
        "in_use": is_in_use(entry),
    }


def _table(rows: list[dict[str, Any]]) -> Table:
    table = Table("Kind", "Built for", "Size", "Not shared", "Last used", box=None, pad_edge=False)
    for row in rows:
        used = "in use" if row["in_use"] else row["last_used"][:10]
        table.add_row(row["kind"], row["label"], format_size(row["bytes"]), format_size(row["own_bytes"]), used)
    return table
