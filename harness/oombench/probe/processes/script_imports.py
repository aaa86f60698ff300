"""Splits a script's first imports from the rest of it, so that trials can share them."""

from __future__ import annotations
import __future__

import ast
import contextlib
import importlib.util
import itertools
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from ..measuring.frames import is_users

_SETS_A_VARIABLE = re.compile(r"os\.environ(\['\w+'\] = '[^']*'|\.setdefault\('\w+', '[^']*'\))")
# A library may behave differently for being loaded before one of these.
_ORDER_MATTERS = re.compile(
    r"\bimport\b|import_|environ|putenv|dotenv|fork|spawn|launch|multiproc|alloc|set_default|sys\.(path|modules)"
)


class Parts:
    def __init__(self, script: Path) -> None:
        """The script's folder must lead `sys.path` already."""
        self._file = str(script)
        statements = ast.parse(script.read_bytes(), self._file).body
        imports = list(itertools.takewhile(_is_import, statements))
        self._rest = ast.Module(statements[len(imports) :], [])
        self.imports = compile(ast.Module(imports, []), self._file, "exec", dont_inherit=True)
        flags = self.imports.co_flags & __future__.annotations.compiler_flag
        self.rest = compile(self._rest, self._file, "exec", flags, dont_inherit=True)

    def load_lazy_names(self, namespace: dict[str, Any]) -> None:
        """`import transformers` loads next to nothing. This does what `from transformers import Trainer` would."""
        if _ORDER_MATTERS.search(ast.unparse(self._rest)):
            return
        for node in ast.walk(self._rest):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                module = namespace.get(node.value.id)
                if isinstance(module, ModuleType) and "_import_structure" in vars(module):
                    with contextlib.suppress(Exception):  # it is raised again where the script gets there
                        getattr(module, node.attr)


def _is_import(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Import):
        return all(_is_installed(alias.name) for alias in statement.names)
    if isinstance(statement, ast.ImportFrom):
        return not statement.level and _is_installed(statement.module or "")
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or _SETS_A_VARIABLE.fullmatch(ast.unparse(statement)) is not None


def _is_installed(name: str) -> bool:
    """The program's own modules may do anything, and may change between trials."""
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except ValueError:  # `__main__`
        return False
    return bool(spec and spec.origin and not (spec.has_location and is_users(spec.origin)))
