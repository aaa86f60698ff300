"""What a report says, and where it says it."""

from enum import IntEnum
from typing import Any


class Source(IntEnum):
    """By how far it can be trusted: a program printed the log, and people edit code before they paste it."""

    LOG = 0
    CODE = 1
    TEXT = 2
    GUESS = 3


class Evidence:
    """The claims of one report, and what is left to tell or ask its reporter."""

    def __init__(self) -> None:
        self._claims: dict[str, dict[Source, Any]] = {}
        self.questions: list[str] = []
        self.contradictions: list[str] = []
        self.left_out: list[str] = []

    def note(self, key: str, value: Any, source: Source = Source.CODE) -> None:
        """`key` is a case's dotted key, or a fact that leads to one, like `gpu.name` or `version.torch`.

        Of one source's claims the first counts: later ones are usually retries, or other people's.
        """
        if value is not None:
            self._claims.setdefault(key, {}).setdefault(source, value)

    def guess(self, key: str, value: Any, question: str | None = None) -> None:
        """Counts, and asks, only if the report is silent on the key."""
        if key not in self._claims:
            self.replace(key, value, Source.GUESS)
            self.questions += [question] if question else []

    def replace(self, key: str, value: Any, source: Source = Source.CODE) -> None:
        self._claims[key] = {source: value}

    def drop(self, *keys: str) -> None:
        for key in keys:
            self._claims.pop(key, None)

    def leave_out(self, key: str) -> None:
        """Drops it, and tells the reader if it was the report's."""
        if self.source_of(key) != Source.GUESS:
            self.left_out.append(key)
        self.drop(key)

    def ask(self, question: str) -> None:
        self.questions.append(question)

    def warn(self, remark: str) -> None:
        self.contradictions.append(remark)

    def has(self, *keys: str) -> bool:
        """Whether any of them is set, and not off."""
        return any(map(self.get, keys))

    def count(self, key: str) -> int | None:
        return as_count(self.get(key))

    def get(self, key: str, default: Any = None) -> Any:
        return self._claims[key][min(self._claims[key])] if key in self._claims else default

    def source_of(self, key: str) -> Source:
        return min(self._claims.get(key, [Source.GUESS]))

    def by_source(self, key: str) -> dict[Source, Any]:
        return dict(sorted(self._claims.get(key, {}).items()))

    def guessed(self) -> list[str]:
        return [key for key in self._claims if self.source_of(key) == Source.GUESS]

    def section(self, name: str) -> dict[str, Any]:
        return {key.partition(".")[2]: self.get(key) for key in self.keys_in(name)}

    def keys_in(self, *sections: str) -> list[str]:
        return [key for section in sections for key in self._claims if key.startswith(f"{section}.")]

    def note_disagreement(self, label: str, values: dict[Source, Any]) -> None:
        (best, taken), *others = values.items()
        self.contradictions += [
            f"The {source.name.lower()} says {label} {value}, the {best.name.lower()} {taken}. The draft takes {taken}."
            for source, value in others
            if value != taken and source != Source.GUESS
        ]


def as_count(value: Any) -> int | None:
    """A report may have anything where a number belongs."""
    return value if type(value) is int and value > 0 else None
