"""Follows a process and all its descendants, and lets a guard change the system calls at which a filter stops them.

It needs no namespace and no privilege, so it works in a container, and it holds for static programs and raw system
calls. If the tracer dies, the kernel kills every process that it follows.
"""

import contextlib
import ctypes
import errno
import mmap
import os
import signal
import struct
from collections.abc import Callable, Collection

from oombench.runner.isolation.syscalls import MMAP

_CONTINUE, _GET_REGISTERS, _SET_REGISTERS, _TO_END_OF_CALL, _SEIZE, _LISTEN = 7, 12, 13, 24, 0x4206, 0x4208
# Mark the ends of calls; follow fork, vfork, clone and exec; stop at the filter; kill all when the tracer dies.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_EXECUTED, _FILTERED, _STOPPED, _END_OF_CALL = 4, 7, 128, signal.SIGTRAP | 0x80
_THREADS_TOO = 0x40000000
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _BY_FILTER = 38, 22, 2
# Positions in user_regs_struct.
_ARGUMENTS, _RESULT, _NUMBER, _INSTRUCTION = (14, 13, 12, 7, 9, 8), 10, 15, 16
_Registers = ctypes.c_uint64 * 27
_LONGEST_PATH = 4096

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p]
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4]


def prctl(option: int, first: int, second: bytes | None = None) -> None:
    _checked("prctl", _libc.prctl(option, first, second, None, None))


def install_filter(code: bytes) -> None:
    held = ctypes.create_string_buffer(code)
    prctl(_NO_NEW_PRIVILEGES, 1)
    prctl(_SET_SECCOMP, _BY_FILTER, struct.pack("HP", len(code) // 8, ctypes.addressof(held)))


class Call:
    """A system call that waits to be made. Its items are its arguments."""

    def __init__(self, thread: int) -> None:
        self.thread, self.registers = thread, _registers_of(thread)
        self.number: int = self.registers[_NUMBER]
        self.result: int | None = None
        """If set, the call is not made."""
        self.afterwards: Callable[[], None] | None = None
        self.values: dict[int, int] = {}
        self.data: dict[int, bytes] = {}

    def __getitem__(self, position: int) -> int:
        return int(self.registers[_ARGUMENTS[position]])

    def __setitem__(self, position: int, value: int) -> None:
        self.values[position] = value

    def point(self, position: int, data: bytes) -> None:
        """Makes that argument the address of `data` and a zero byte."""
        if len(data) >= _LONGEST_PATH:
            raise OSError(errno.ENAMETOOLONG, "too long")
        self.data[position] = data + b"\0"

    def text(self, address: int) -> bytes:
        return self.read(address, _LONGEST_PATH).partition(b"\0")[0]

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self.thread}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)


class Tracer:
    """All its methods must be called by one thread."""

    def __init__(self, first: int, decide: Callable[[Call, Collection[int]], None]) -> None:
        """Raises OSError where the machine forbids it."""
        _ptrace(_SEIZE, first, _OPTIONS)
        self._first, self._decide = first, decide
        self._threads = {first}
        self._buffers: dict[int, int] = {}
        """Memory for each thread's new arguments. Its stack will not do: Go's have no room to spare."""
        self._at_end: dict[int, Callable[[int], None]] = {}

    def follow(self, on_exit: Callable[[int], None]) -> None:
        """Until no process is left. `on_exit` gets the first one's status."""
        with contextlib.suppress(ChildProcessError):
            while True:
                thread, status = os.waitpid(-1, _THREADS_TOO)
                if os.WIFSTOPPED(status):
                    self._threads.add(thread)
                    with contextlib.suppress(ProcessLookupError):  # it was killed meanwhile
                        self._attend(thread, os.WSTOPSIG(status), status >> 16)
                    continue
                self._threads.discard(thread)
                self._forget(thread)
                if thread == self._first:
                    self._first = 0
                    on_exit(os.waitstatus_to_exitcode(status))

    def _attend(self, thread: int, number: int, event: int) -> None:
        if event == _FILTERED:
            self._begin(Call(thread))
        elif number == _END_OF_CALL:
            self._at_end.pop(thread)(thread)
        elif event == _EXECUTED:
            self._forget(thread)
        if event == _STOPPED and number != signal.SIGTRAP:  # as by Ctrl-Z
            _ptrace(_LISTEN, thread)
        else:
            passed_on = 0 if event or number == _END_OF_CALL else number
            _ptrace(_TO_END_OF_CALL if thread in self._at_end else _CONTINUE, thread, passed_on)

    def _forget(self, thread: int) -> None:
        self._buffers.pop(thread, None)
        self._at_end.pop(thread, None)

    def _begin(self, call: Call) -> None:
        try:
            self._decide(call, self._threads)
            if call.data and call.thread not in self._buffers:
                return self._map_buffer_first(call)
            for index, (position, data) in enumerate(call.data.items()):
                call[position] = address = self._buffers[call.thread] + index * _LONGEST_PATH
                call.write(address, data)
        except OSError as error:
            call.result = -(error.errno or errno.EIO)
        except (OverflowError, IndexError, struct.error):  # a wild pointer, or an address that is cut short
            call.result = -errno.EFAULT
        if call.result is not None:
            call.registers[_NUMBER], call.registers[_RESULT] = -1, call.result
            _ptrace(_SET_REGISTERS, call.thread, call.registers)
        elif call.values or call.afterwards:
            self._make(call, call.number, call.values, lambda _result: call.afterwards and call.afterwards())
        return None

    def _map_buffer_first(self, call: Call) -> None:
        """Has the thread call mmap in the call's place, and then step back to make the call again."""

        def step_back(address: int) -> None:
            if ctypes.c_long(address).value > 0:
                self._buffers[call.thread] = address
                call.registers[_RESULT] = call.registers[_NUMBER]
                call.registers[_INSTRUCTION] -= 2

        access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        self._make(call, MMAP, dict(enumerate([0, 2 * _LONGEST_PATH, access, kind, -1, 0])), step_back)

    def _make(self, call: Call, number: int, arguments: dict[int, int], then: Callable[[int], object]) -> None:
        """The caller counts on finding its registers as they were."""

        def restore(thread: int) -> None:
            call.registers[_RESULT] = result = _registers_of(thread)[_RESULT]
            then(result)
            _ptrace(_SET_REGISTERS, thread, call.registers)

        changed = _Registers.from_buffer_copy(call.registers)
        changed[_NUMBER] = number
        for position, value in arguments.items():
            changed[_ARGUMENTS[position]] = value
        _ptrace(_SET_REGISTERS, call.thread, changed)
        self._at_end[call.thread] = restore


def _registers_of(thread: int) -> "ctypes.Array[ctypes.c_uint64]":
    _ptrace(_GET_REGISTERS, thread, registers := _Registers())
    return registers


def _ptrace(request: int, thread: int, data: object = None) -> None:
    _checked("ptrace", _libc.ptrace(request, thread, None, data))


def _checked(name: str, result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
