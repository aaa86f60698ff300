"""Keeps out-of-memory bugs in LLM fine-tuning fixed. docs/python.md describes what is public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oombench.api import load_records, run
    from oombench.errors import UserError
    from oombench.records.record import Record

__version__ = "0.2.0"
__all__ = ["Record", "UserError", "load_records", "run"]


def __getattr__(name: str) -> Any:
    """On first use, since pytest imports this package in every run of every project that has it installed."""
    if name not in __all__:
        raise AttributeError(f"module 'oombench' has no attribute {name!r}")
    from oombench import api

    return getattr(api, name)
