"""Keeps secrets and the machine's paths out of records and logs, which get published.

A value is a secret if detect-secrets knows its form, if its name says so, or if it looks drawn at random. What a job
was given or inherited is struck wherever it turns up again. A name with `key` or `token` in it counts as a secret's
unless it is known to be none.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from oombench.storage import PROBE, cache_root

HIDDEN = "<hidden>"

# These match a name in snake case.
_PASSWORD_NAME = re.compile(r"pass(word|wd|phrase|code)|secret|credential|(pass|pwd|(^|_)pw)($|_)")
_KEY_NAME = re.compile(
    r"(key|token)($|_)|(api|access)_?keys|authorization|webhook"
    r"|(^|_)(auth|bearer|cookie|creds?|dsn|jwt|license|login|otp|pat|sas|session_id|sig|signature)($|_)"
)
_NO_KEY_NAME = re.compile(
    r"(^|_)(pad|eos|bos|unk|sep|cls|mask|eot|image|video|audio|stop|start|end|special|per|next|new|max|num)_token"
    r"|(^|_)(text|prompt|label|input|output|sort|metric|column|messages?|answer|image|chosen|rejected|response)_key"
    r"|(key|token)_(ids?|type|file|path|name|len|length|budget|limit|count|level|dim|states|error|value)($|_)"
)
_HASH_NAME = re.compile(r"(^|_)(rev|revision|ref|commit|sha|sha\d+|hash|digest|checksum|fingerprint|version)($|_)")
_SETTING_VALUE = re.compile(r"true|false|none|null|yes|no|on|off|auto|[01]?|<.*>|\[\w+\]|\$\{?\w+\}?", re.IGNORECASE)
_FOR_TORCH = ("PYTORCH_", "TORCH", "CUDA_", "NCCL_")

_PAIR = re.compile(
    r"""(?<![\w-])(?P<name>-{0,2}[A-Za-z][\w-]*)(?P<sign>\\?["']?\]? ?[:=] ?|(?<=\w) (?!-)|["'], (?=["'][^-]))"""
    r"""(?=(?P<quote>\\?["'])(?P<quoted>[^\n]*?)(?P=quote)|(?:(?:Bearer|Basic|Token) )?(?P<bare>[^\s"',;&]+))"""
)
_CODE = re.compile(r"[a-z_.]+[)\]}]*|[\w.]+[(\[].*")
_USER_IN_URL = re.compile(r"(?<=://)(?:[^/\s:@]*:(?!\d+/)(?P<password>[^\s/]*|[^\s@]{1,200})|[^/\s]+)@")
_QUERY = re.compile(r"""(?<=[?&])(?P<name>[\w.-]+)=(?P<value>[^\s"'&#]+)""")
_URL = re.compile(r"""://[^\s"']+""")
_RUN = re.compile(r"(?<![A-Za-z0-9])(?<!_)[A-Za-z0-9]{16,}|(?<=[A-Za-z0-9]_)[A-Za-z0-9]{16,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_WORD = re.compile(r"(?=.{0,2}[aeiouyAEIOU])(?:[A-Z][a-z]{2,}|^[a-z]{3,})|[a-z]{6,}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SHORTEST_KEY, _SHORTEST_ANYWHERE, _SHORTEST_WORD = 20, 8, 4

_ABSOLUTE_PATH = re.compile(r"""(?<![\w./>])(?:/[^\s"':/]+)+""")
_LIBRARY_FOLDERS = re.compile(r"""(?<![\w.])/[^\s"':]*/((site|dist)-packages|lib/python3\.\d+)/""")
# Fields that oombench fills itself. A password such as `fits` must not make a record unreadable.
_OWN_FIELDS = frozenset(
    {"case", "variant", "time", "date", "outcome", "expect", "kind", "phase", "moment", "packages", "sources", "device"}
    | {"digest", "settings_digest", "probe_digest", "blame", "today", "verdict", "section", "category"}
)
_USERS_FIELDS = frozenset({"settings", "environment", "arguments", "set"})


class Redactor:
    def __init__(self, *given: object) -> None:
        """`given` is all that the job was given: its settings, and lists of words such as a command."""
        found = {secret for each in given for secret in _secrets_in(each)} | set(_inherited_secrets())
        spellings = sorted({each for secret in found for each in _spellings(secret)}, key=len, reverse=True)
        patterns = [
            re.escape(each) if len(each) >= _SHORTEST_ANYWHERE else rf"(?<![\w<]){re.escape(each)}(?!\w)"
            for each in spellings
            if len(each) >= _SHORTEST_WORD
        ]
        self._secrets = re.compile("|".join(patterns) or "(?!)")
        places = {PROBE: "<probe>", cache_root(): "<cache>", Path.cwd(): ".", Path.home(): "~"}
        by_depth = sorted((path for path in places if len(path.parts) > 1), key=lambda path: -len(str(path)))
        self._places = [(re.compile(rf"(?<![\w.]){re.escape(str(path))}(?![\w.-])"), places[path]) for path in by_depth]
        users = filter(None, map(os.environ.get, ("USER", "LOGNAME")))
        self._users = [re.compile(rf"(?<![^/_-]){re.escape(user)}(?![^/_-])") for user in users]

    def text(self, text: str) -> str:
        text = _USER_IN_URL.sub("", self._secrets.sub(HIDDEN, text))
        text = _URL.sub(lambda url: _QUERY.sub(_without_query_secret, url[0]), _without_named_secrets(text))
        for form in _known_forms():
            text = form.sub(HIDDEN, text)
        text = _RUN.sub(lambda run: HIDDEN if _is_key(run[0]) else run[0], text)
        text = _LIBRARY_FOLDERS.sub("", text)
        for place, name in self._places:
            text = place.sub(name, text)
        return _ABSOLUTE_PATH.sub(self._without_user, text)

    def value(self, fields: Any) -> Any:
        """Of a record or a study, as JSON values."""
        text = cache(self.text)

        def cleaned(value: Any, name: str, is_users: bool) -> Any:
            if name in _OWN_FIELDS and not is_users:
                return value
            if isinstance(value, dict):
                return {key: cleaned(item, key, is_users or name in _USERS_FIELDS) for key, item in value.items()}
            if isinstance(value, list):
                return [cleaned(item, own, is_users) for own, item in _named_items(value, name)]
            is_secret = (is_users or name.startswith("-")) and _is_scalar(value) and _is_named_secret(name, str(value))
            return HIDDEN if is_secret else text(value) if isinstance(value, str) else value

        return cleaned(fields, "", False)

    def strike_in_files(self, folder: Path) -> None:
        """Only what the job was given or inherited, since the files may be of any kind."""
        for file in filter(Path.is_file, folder.rglob("*")):
            text = self._secrets.sub(HIDDEN, file.read_bytes().decode(errors="surrogateescape"))
            file.write_bytes(text.encode(errors="surrogateescape"))

    def _without_user(self, match: re.Match[str]) -> str:
        """As in /scratch/NAME. Only in paths, since a user's name can be any word."""
        path = match[0]
        for user in self._users:
            path = user.sub("<user>", path)
        return path


@cache
def _known_forms() -> list[re.Pattern[str]]:
    """The keys of many services. Some patterns end early, so each takes the rest of its word along."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class  # slow, so only when needed

    plugins: dict[str, Any] = get_mapping_from_secret_type_to_class()
    # A version such as 12.8.4.1 looks like an address, and of a private key it finds only the first line.
    wanted = (plugin for name, plugin in plugins.items() if name not in ("Public IP (ipv4)", "Private Key"))
    forms = [form for plugin in wanted for form in getattr(plugin(), "denylist", ())]
    own = r"\bhf_[A-Za-z0-9]{20,}|-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*?(-----END [A-Z ]*-----|\Z)"
    return [re.compile(own), *(re.compile(rf"(?:{form.pattern})[\w+/=-]*", form.flags) for form in forms)]


def _inherited_secrets() -> Iterator[str]:
    for name, value in os.environ.items():
        is_private_address = name.upper().endswith(("_URL", "_URI")) and not value.startswith(("https://", "file:"))
        if is_private_address or _is_secret(name, value):
            yield value
        yield from _secrets_within(value)


def _secrets_in(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets_in(item, str(key))
    elif isinstance(value, list | tuple):
        for own, item in _named_items(value, name):
            yield from _secrets_in(item, own)
    elif _is_scalar(value):
        text = str(value)
        if _is_secret(name, text):
            yield from (text, text.rpartition(" ")[2] if text.startswith(("Bearer ", "Basic ")) else text)
        elif name in ("-u", "--user") and ":" in text:
            yield text.partition(":")[2]
        elif assigned := re.fullmatch(r"([\w.+-]{1,99})=([^=].*)", text, re.DOTALL):
            yield from _secrets_in(assigned[2], assigned[1])
        yield from _secrets_within(text)


def _secrets_within(text: str) -> Iterator[str]:
    """In pasted JSON, an address, or a line for a shell."""
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(text), dict | list):
            yield from _secrets_in(parsed)
    yield from re.findall(r"\bBearer ([^\s\"']+)", text)
    yield from (unquote(user["password"]) for user in _USER_IN_URL.finditer(text) if user["password"])
    queries = (query for url in _URL.findall(text) for query in _QUERY.finditer(url))
    yield from (unquote(query["value"]) for query in queries if _without_query_secret(query) != query[0])
    yield from (text[start:end] for start, end in _named_secrets(text, is_given=True))


def _named_items(items: list[Any] | tuple[Any, ...], name: str) -> Iterator[tuple[str, Any]]:
    """A word that follows an option goes by that option's name. So do further ones, if the name is a plural."""
    own = name
    for item in items:
        is_option = isinstance(item, str) and re.fullmatch(r"--?[A-Za-z][\w.-]*", item)
        yield (name if str(item).startswith("--") else own), item
        own = item if is_option else own if own.endswith("keys") else name


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool)


def _is_secret(name: str, value: str) -> bool:
    if _is_named_secret(name, value):
        return True
    if _HASH_NAME.search(_snake_case(name)) or "://" in value or _is_a_file(value):
        return False
    kinds = (r"[a-z]", r"[A-Z]", r"\d", r"[!#$%&*@^]")
    if re.fullmatch(r"[\w!#$%&*@^.+-]{8,}", value) and all(re.search(kind, value) for kind in kinds):
        return True  # as a password policy wants it
    # In a path or a longer text, such a run is more often a commit. There `text` hides those of both cases.
    runs = _RUN.findall(value) if re.fullmatch(r"[\w+/.:-]+=*", value) else []
    return bool(_UUID.fullmatch(value)) or any(
        _is_random(run) and ("/" not in value or _has_both_cases(run)) for run in runs
    )


def _is_named_secret(name: str, value: str) -> bool:
    words = _snake_case(name)
    if _PASSWORD_NAME.search(words):
        return not (_SETTING_VALUE.fullmatch(value) or _is_a_file(value))
    if not _KEY_NAME.search(_NO_KEY_NAME.sub("_", words)):
        return False
    return not (_SETTING_VALUE.fullmatch(value) or re.fullmatch(r"[\d.]{1,7}", value) or _is_a_file(value))


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])", "_", name).strip("_").lower()


def _is_a_file(value: str) -> bool:
    """As in PWD, SSH_AUTH_SOCK or `--key-from`."""
    return value.startswith(("/", "./")) and os.path.exists(value)


def _is_random(run: str) -> bool:
    """Names are mostly words. In random text, digits and capitals break those up every few characters."""
    if not _has_both_cases(run):
        return len(re.findall(r"\d+", run)) >= 3
    return len(_SYLLABLE.findall(run)) > len(run) / 3 and sum(map(len, _WORD.findall(run))) < len(run) / 2


def _is_key(run: str) -> bool:
    """In any text, where a run in one case is more often a commit or a digest."""
    return len(run) >= _SHORTEST_KEY and _has_both_cases(run) and _is_random(run)


def _has_both_cases(run: str) -> bool:
    return run not in (run.lower(), run.upper())


def _spellings(secret: str) -> set[str]:
    """As a program may print it: escaped, quoted for an address or a shell, or line by line."""
    escaped = {repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")}
    return {secret, *escaped, secret.replace("'", "'\"'\"'"), *secret.splitlines()}


def _without_query_secret(query: re.Match[str]) -> str:
    name, value = query["name"], query["value"]
    is_long = len(value) > 2 * _SHORTEST_ANYWHERE and not _HASH_NAME.search(_snake_case(name))
    return f"{name}={HIDDEN}" if is_long or _is_named_secret(name, value) else query[0]


def _without_named_secrets(text: str) -> str:
    pieces, done = [], 0
    for start, end in _named_secrets(text):
        if start >= done:
            pieces += [text[done:start], HIDDEN]
            done = end
    return "".join([*pieces, text[done:]])


def _named_secrets(text: str, is_given: bool = False) -> Iterator[tuple[int, int]]:
    """The places of values after their names. Output also holds source code, where `key = proj(x)` is no secret."""
    for pair in _PAIR.finditer(text):
        name, sign, part = pair["name"], pair["sign"], "bare" if pair["quoted"] is None else "quoted"
        value = pair[part]
        if not (name.startswith("--") or re.search("[:=]", sign)):
            continue
        if os.environ.get(name) == value and not is_given:  # a dump of the environment
            is_plain = len(value) < _SHORTEST_ANYWHERE or name.startswith(_FOR_TORCH) or re.match(r"[\w.~-]*/", value)
            is_secret = not is_plain
        elif is_given or name.startswith("--") or name.isupper():
            is_secret = _is_secret(name, value) if is_given else _is_named_secret(name, value)
        else:
            is_code = part == "bare" and (" =" in sign or _CODE.fullmatch(value))
            is_vague = name.lower() in ("key", "token") and (len(value) < 16 or "." in value)
            is_secret = not (is_code or is_vague) and _is_named_secret(name, value)
        if is_secret:
            yield pair.span(part)
