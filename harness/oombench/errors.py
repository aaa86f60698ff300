"""Errors that a user can act on, and the exit statuses of every command."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum


class ExitStatus(IntEnum):
    OK = 0
    REGRESSION = 1
    BAD_INPUT = 2
    BROKEN = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141

    @classmethod
    def of(cls, worse: object = False, broken: object = False) -> "ExitStatus":
        return cls.REGRESSION if worse else cls.BROKEN if broken else cls.OK


class UserError(Exception):
    """Bad input or a missing prerequisite. The message ends with the next step."""


@contextmanager
def writing_to(place: object, option: str) -> Iterator[None]:
    """For a place that the user named with that option."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write to {place}: {error.strerror or error}. Name another with {option}.") from error
