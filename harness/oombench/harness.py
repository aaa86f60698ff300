"""What the Python API, the command line and the pytest plugin all run cells with."""

from functools import cached_property

from oombench.options import RunOptions
from oombench.runner.bench import Bench, Progress


class Harness:
    """Sets up a bench once a cell is to run, so that bad input leaves nothing behind. Use it in a `with` block."""

    def __init__(self, options: RunOptions, progress: Progress) -> None:
        self.options, self.progress = options, progress

    def __enter__(self) -> "Harness":
        return self

    def __exit__(self, *_: object) -> None:
        if "bench" in vars(self):
            self.bench.__exit__()

    @cached_property
    def bench(self) -> Bench:
        return Bench(self.options, self.progress)
