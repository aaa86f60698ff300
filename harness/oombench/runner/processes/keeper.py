"""`python keeper.py SCRATCH`: runs the cell that a line of its input describes, and prints how it ended.

If the cell was cloned from a template, it keeps that and waits for the next line. The probe's template.py answers.

No descendant outlives it: a survivor would hold the GPU and fail the next cell. The keeper is a process of its own so
that this holds when oombench is killed, which closes its standard input. It also isolates the cell.
"""

import contextlib
import json
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

if __name__ == "__main__":  # started without site-packages, to be quick
    sys.path.append(str(Path(__file__).parents[3]))

from oombench.probe.protocol import TEMPLATE_CHANNEL
from oombench.runner.isolation import held_back
from oombench.runner.isolation.files import Change
from oombench.runner.isolation.guard import Guard
from oombench.runner.isolation.ptrace import Tracer, install_filter, prctl
from oombench.runner.isolation.syscalls import seccomp_filter

_SET_CHILD_SUBREAPER = 36
Ending = dict[str, Any]
"""Fields of running.py's `Run`."""


class Order(NamedTuple):
    command: list[str]
    env: dict[str, str]
    cwd: str
    is_offline: bool = False
    shared: list[str] | None = None
    """Given for a program: the folders, beside the scratch folder, in which its writes are real."""
    written: str | None = None
    """The folder that gets its small new files."""
    is_cloned: bool = False


class _Dismissed(Exception):
    """The keeper's input has closed."""


class _Keeper:
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._guard = scratch, Guard(None)
        self._first = 0
        self._ended, self._ending = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel: socket.socket | None = None
        self._template: Ending = {}
        self._made_by_imports: list[Change] = []

    def run(self, order: Order) -> Ending:
        """With an `obstacle` the run does not count, and needs a fresh process."""
        self._renew_guard(order)
        try:
            ending = self._run_clone(order) if order.is_cloned else self._run_fresh(order)
        except _Dismissed:
            ending = {"status": None}
        self.kill_descendants(spared=ending.get("template"))
        if not order.is_cloned:
            ending["peak_host_bytes"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        if (files := self._guard.files) and "obstacle" not in ending:
            changes, cwd = files.changes(), os.path.realpath(order.cwd)
            ending["held_back"] = held_back.describe(changes, cwd, order.env)
            if order.written:
                held_back.keep_small_files(changes, cwd, Path(order.written))
            for copy in files.copies.values():
                held_back.remove_folder(copy)
        return ending

    def _renew_guard(self, order: Order) -> None:
        self._guard.close()
        is_program = order.shared is not None
        self._guard = Guard(
            held_back.private_files(self._scratch, order.shared or (), self._made_by_imports) if is_program else None
        )

    def _run_fresh(self, order: Order) -> Ending:
        self._start(order)
        return self._hear()

    def _run_clone(self, order: Order) -> Ending:
        is_first = self._channel is None
        if not self._channel:
            self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                theirs.set_inheritable(True)
                self._start(order._replace(env=order.env | {TEMPLATE_CHANNEL: str(theirs.fileno())}))
            if obstacle := self._await_imports():
                return {"obstacle": obstacle}
            self._renew_guard(order)
        with contextlib.suppress(ConnectionError):
            self._channel.send(json.dumps({"restore": not is_first, "cwd": order.cwd}).encode())
        ending = self._hear()
        return ending | self._template if "clone" in ending else {"obstacle": "the template ended"}

    def _await_imports(self) -> str | None:
        ready = self._hear()
        if "settings_read" not in ready:
            return "the template ended"
        self._template = {"template": self._first, "settings_read": ready["settings_read"]}
        self._made_by_imports = self._guard.files.changes() if self._guard.files else []
        if any(change.kind != "new" or change.is_moved for change in self._made_by_imports):
            return "its imports change files"
        return ready["obstacle"]  # type: ignore[no-any-return]

    def _hear(self) -> Ending:
        """What the template says next, or else how the first process ended."""
        channels = [self._channel.fileno()] if self._channel else []
        while True:
            ready = select.select([self._ended.fileno(), *channels, sys.stdin.fileno()], [], [])[0]
            if ready[0] == sys.stdin.fileno():
                raise _Dismissed
            with contextlib.suppress(ConnectionError):
                if said := os.read(ready[0], 1 << 16):
                    return json.loads(said)  # type: ignore[no-any-return]
            channels = []

    def _start(self, order: Order) -> None:
        waiting, traced = os.pipe()
        self._first = os.fork()
        if not self._first:
            os.close(traced)
            self._become(order, waiting)
        threading.Thread(target=self._trace, args=[traced], daemon=True).start()

    def _become(self, order: Order, waiting: int) -> NoReturn:
        try:
            env = order.env | (held_back.variables(self._scratch) if self._guard.files else {})
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for number, name in ((1, "stdout"), (2, "stderr")):
                os.dup2(os.open(self._scratch / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), number)
            os.chdir(order.cwd)
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored, signal.SIG_DFL)
            if os.read(waiting, 1):
                try:
                    install_filter(seccomp_filter(network=order.is_offline, files=order.shared is not None))
                except OSError as error:
                    self._say({"forbidden": error.strerror})
                else:
                    os.execve(order.command[0], order.command, env)
        except OSError as error:
            print(f"oombench: cannot start {order.command[0]}: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(1)

    def _trace(self, traced: int) -> None:
        try:
            tracer = Tracer(self._first, lambda call, threads: self._guard.decide(call, threads))
        except OSError as error:
            self._say({"forbidden": error.strerror})
            os.close(traced)
            os.waitpid(self._first, 0)
            return
        try:
            os.write(traced, b".")
            tracer.follow(lambda status: self._say({"status": status}))
        except BaseException:  # the cell would wait for ever
            traceback.print_exc()
            os._exit(1)

    def _say(self, ending: Ending) -> None:
        self._ending.send(json.dumps(ending).encode())

    def kill_descendants(self, spared: int | None = None) -> None:
        """As a subreaper it inherits each one's children in turn, even those that left the session."""
        while children := set(_children()) - {spared}:
            for child in children:
                with contextlib.suppress(ProcessLookupError):  # the tracer has reaped it
                    os.kill(child, signal.SIGKILL)
            time.sleep(0.002)


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def main(scratch: Path) -> None:
    prctl(_SET_CHILD_SUBREAPER, 1)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")  # a host short of memory kills the cell, not the matrix
    keeper = _Keeper(scratch)
    try:
        for line in sys.stdin:
            ending = keeper.run(Order(*json.loads(line)))
            os.write(sys.stdout.fileno(), json.dumps(ending).encode() + b"\n")
            if "template" not in ending:
                return
        os.write(sys.stdout.fileno(), b"\n")  # to see whether oombench is still there
    except BrokenPipeError:  # it is gone, and cannot clean up
        keeper.kill_descendants()
        held_back.remove_folder(scratch)
    finally:
        keeper.kill_descendants()
        held_back.remove_private_files(scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
