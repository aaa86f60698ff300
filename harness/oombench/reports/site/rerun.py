"""The command that gives a record's figures again, on another machine and another day."""

import re
from datetime import timezone
from typing import NamedTuple

from packaging.utils import canonicalize_name

from oombench.records.record import Record, StackFacts
from oombench.verdicts.calibration import decisive_releases

_REQUIREMENT = re.compile(r"(?P<name>\w[\w.-]*)(?P<extras>\[[^\]]*\])?\s*(?P<versions>[<>=!~].*)?")
_GIT = re.compile(r"(?P<repository>git\+\w+://(?:[^/@]*@)?[^@#]+)(@[^#]*)?(?P<fragment>#.*)?")
_PULL_REQUEST = re.compile(r"(?P<repository>https://github\.com/[^/]+/[^/]+)/pull/\d+.*")


class Rerun(NamedTuple):
    command: list[str]
    notes: list[str]
    """What the command cannot see to."""


def rerun_of(record: Record) -> Rerun:
    """The record's own command, with everything that could move since then named by its version."""
    stack, command = record.stack, record.command
    end = command.index("--") if "--" in command else len(command)
    words, notes = command[:end], []
    overlays = [_pinned(words[at + 1], stack) for at, word in enumerate(words[:-1]) if word == "--with"]
    pending = iter(overlays)
    words = [next(pending) if at and words[at - 1] == "--with" else word for at, word in enumerate(words)]
    if stack.name in ("current", "python") and "--stack" in words[:-1] and stack.packages:
        at = words.index("--stack") + 1
        moment = (record.measured_at or record.time).astimezone(timezone.utc)
        words[at : at + 1] = [
            f"{moment:%Y-%m-%dT%H:%M:%SZ}",
            *_installed_pins(stack, decisive_releases(record), overlays),
        ]
        notes.append("It ran on what that machine had installed. This command pins the libraries that decide memory.")
    for name, source in stack.sources.items():
        if source.edits_digest or not any(source.commit and source.commit in overlay for overlay in overlays):
            state = f" at commit {source.commit[:10]}" if source.commit else ""
            edits = " with its edits" if source.edits_digest else ""
            notes.append(f"It needs the same checkout of {name}{state}{edits}. Name that with --with.")
    if record.device.kind == "gpu":
        notes.append(f"It needs a GPU like the {record.device.used or 'one that it ran on'}.")
    return Rerun([*words, *command[end:]], notes)


def _pinned(overlay: str, stack: StackFacts) -> str:
    """A range becomes the release that it meant then, and a branch its commit."""
    if asked := _REQUIREMENT.fullmatch(overlay):
        name, versions = canonicalize_name(asked["name"]), asked["versions"] or ""
        is_exact = versions.startswith("==") and "*" not in versions
        if is_exact or name in stack.sources or name not in stack.packages:
            return overlay
        return f"{asked['name']}{asked['extras'] or ''}=={stack.packages[name].partition('+')[0]}"
    commits = [source.commit for source in stack.sources.values()]
    if len(commits) != 1 or not commits[0]:  # an address does not say which package it holds
        return overlay
    if git := _GIT.fullmatch(overlay):
        return f"{git['repository']}@{commits[0]}{git['fragment'] or ''}"
    pull = _PULL_REQUEST.fullmatch(overlay)
    return f"git+{pull['repository']}@{commits[0]}" if pull else overlay


def _installed_pins(stack: StackFacts, releases: dict[str, str], overlays: list[str]) -> list[str]:
    named = {canonicalize_name(asked["name"]) for asked in map(_REQUIREMENT.fullmatch, overlays) if asked}
    pins = [f"{name}=={version}" for name, version in releases.items() if name not in {*named, *stack.sources}]
    return [word for pin in pins for word in ("--with", pin)]
