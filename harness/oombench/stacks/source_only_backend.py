"""A build backend that packs a source release's Python, with a placeholder for each extension.

A stack's own interpreter runs it in the unpacked release: Python 3.9 and its standard library only.
"""

from __future__ import annotations

import base64
import email
import hashlib
import json
import zipfile
from pathlib import Path

_PLACEHOLDER = '''"""Written by oombench in place of a CUDA extension, whose source lies beside this file."""

IS_PLACEHOLDER = True


def __getattr__(name):
    raise AttributeError(f"{__name__} was not compiled, and has no {name}. It works only in a cell of oombench.")
'''


def build_wheel(wheel_directory: str, *_: object, **__: object) -> str:
    source_only = json.loads(Path(__file__).with_name("source_only.json").read_text())
    release = email.message_from_bytes(Path("PKG-INFO").read_bytes())
    stem = f"{release['Name'].replace('-', '_')}-{release['Version']}"
    fields = ["Metadata-Version: 2.1", f"Name: {release['Name']}", f"Version: {release['Version']}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in source_only["requires"]]

    files = {str(file): file.read_bytes() for file in sorted(Path(source_only["folder"]).rglob("*.py"))}
    for module, source in source_only["extensions"].items():
        if Path(source).is_file():
            files |= {f"{module}.py": _PLACEHOLDER.encode(), f"{module}.cpp": Path(source).read_bytes()}
    files[f"{stem}.dist-info/METADATA"] = "\n".join([*fields, ""]).encode()
    files[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{stem}.dist-info/top_level.txt"] = f"{source_only['folder']}\n".encode()
    rows = [f"{name},sha256={_hash(contents)},{len(contents)}\n" for name, contents in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*rows, f"{stem}.dist-info/RECORD,,\n"]).encode()

    path = Path(wheel_directory, f"{stem}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, contents in files.items():
            wheel.writestr(name, contents)
    return path.name


def _hash(contents: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")


class __legacy__:  # the backend of a release that names none
    build_wheel = staticmethod(build_wheel)
