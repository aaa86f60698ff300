"""Python imports this in every process that a program starts, since its folder leads PYTHONPATH."""

import importlib
import os
import runpy
import sys


def _follow() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120  (any Python may run this, however old)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if sys.version_info >= (3, 9) and "OOMBENCH_JOB" in os.environ:
        launch = runpy.run_path(os.path.join(here, os.pardir, os.pardir, "launch.py"))  # noqa: PTH118
        launch["probe"]().follow(os.environ["OOMBENCH_JOB"])
    own = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")  # the stack's own, which this one hides
    except ImportError:
        sys.modules["sitecustomize"] = own


_follow()
