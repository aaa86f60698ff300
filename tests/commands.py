"""Runs the command line as a user does."""

import subprocess
import sys


def oombench(*arguments, cwd, inside=()):
    """`inside` is a command to put before it."""
    command = [*inside, sys.executable, "-m", "oombench", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
