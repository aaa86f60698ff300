"""What is wrong in a case, where, and what was probably meant."""

import difflib
import re
from collections.abc import Collection, Iterable

KeyPath = tuple[str, ...]
"""The keys that lead to a value; a list's entries go by their index."""


class Mistake(ValueError):
    """A wrong value in a case. Whoever read it adds the file and the line."""

    def __init__(self, message: str, *path: str) -> None:
        super().__init__(message)
        self.path: KeyPath = path


class Unreadable(Mistake):
    """Text that is not YAML, or is YAML that cannot be trusted."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def suggest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    valid = list(valid)
    if match := nearest(name, valid):
        return f"did you mean {match!r}?"
    return f"use one of: {', '.join(valid)}" if valid else "there are none"


def slip_of(name: str, known: Collection[str]) -> str | None:
    """The known name that is one keystroke away, for where names that are not known may be valid too."""
    if name in known:
        return None
    plain = re.sub(r"[- ]", "_", name.lower())
    alike = [meant for meant in sorted(known) if re.findall(r"\d+", meant) == re.findall(r"\d+", plain)]
    return next((meant for meant in alike if plain == meant or (len(meant) > 4 and _one_apart(plain, meant))), None)


def _one_apart(left: str, right: str) -> bool:
    while left and left[0] == right[:1]:
        left, right = left[1:], right[1:]
    is_swap = left[1::-1] + left[2:] == right
    return is_swap or left[1:] == right[1:] or left[1:] == right or left == right[1:]


def is_typo(written: str, meant: str) -> bool:
    """Whether at most two characters are missing, added or replaced."""
    edits = difflib.SequenceMatcher(None, written, meant, autojunk=False).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for tag, i1, i2, j1, j2 in edits if tag != "equal") <= 2
