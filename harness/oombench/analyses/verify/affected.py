"""Which cases a change to a package can affect."""

import sys
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from pathlib import Path

from oombench.catalogue.case import Case
from oombench.catalogue.packages import libraries_for
from oombench.catalogue.values import package_name
from oombench.errors import UserError
from oombench.planning.stack_choice import request_for
from oombench.stacks.dated import resolve_dated
from oombench.stacks.request import InstallFailed
from oombench.stacks.specs import GitSpec, ReleaseSpec, parse_spec
from oombench.stacks.uv import Uv
from oombench.stacks.wheels import wheel_for


def package_of(overlay: str, say: Callable[[str], None]) -> str:
    """Only building a checkout tells for certain what it is called."""
    spec = parse_spec(overlay)
    if isinstance(spec, ReleaseSpec):
        return package_name(spec.requirement)
    if isinstance(spec, GitSpec) and spec.name:
        return package_name(spec.name)
    try:
        return wheel_for(Uv(), spec, Path(sys.executable), "{}.{}".format(*sys.version_info), say).name
    except InstallFailed as failure:
        raise UserError(f"Cannot tell which package {spec.label} is: {failure} Repair it, or name a case.") from None


def cases_using(package: str, cases: Sequence[Case]) -> list[Case]:
    """Those that use it themselves. For a package that none does, such as triton, those whose libraries need it."""
    direct = [case for case in cases if package in map(package_name, libraries_for(case))]
    now = datetime.now(timezone.utc)
    return direct or [case for case in cases if _needs(case, package, now)]


def _needs(case: Case, package: str, now: datetime) -> bool:
    try:
        return package in resolve_dated(Uv(), request_for(case, case, "latest", (), now)).versions
    except InstallFailed as failure:
        raise UserError(f"Cannot tell whether {case.id} needs {package}: {failure} Name the cases to run.") from None
