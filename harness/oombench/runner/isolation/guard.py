"""Decides what becomes of a system call that names a file or an address."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Collection

from oombench.runner.isolation import syscalls
from oombench.runner.isolation.files import PrivateFiles, Use
from oombench.runner.isolation.network import check_address
from oombench.runner.isolation.ptrace import Call

_UNIX = struct.pack("H", socket.AF_UNIX)
_LONGEST_SOCKET_PATH, _LONGEST_ADDRESS, _MOST_MESSAGES, _MESSAGE_BYTES = 107, 128, 1024, 64


class Guard:
    """For one run of a cell. Without `files`, it guards only the network."""

    def __init__(self, files: PrivateFiles | None) -> None:
        self.files = files
        self._bound: set[str] = set()
        self._open_folders: dict[str, int] = {}

    def close(self) -> None:
        while self._open_folders:
            os.close(self._open_folders.popitem()[1])

    def decide(self, call: Call, threads: Collection[int]) -> None:
        """Changes the call, or raises the error that it is to give. `threads` are all of the cell's."""
        if arguments := syscalls.PATHS.get(call.number):
            for argument in arguments:
                self._redirect_path(call, argument)
        elif call.number in syscalls.TWINS_WITH_A_PATH:
            if place := self._locate(call, f"/proc/self/fd/{_signed(call[0])}", Use.CHANGE, follow=True):
                call.number = syscalls.TWINS_WITH_A_PATH[call.number]
                call.point(0, os.fsencode(place))
        elif call.number == syscalls.GETCWD:
            self._answer_getcwd(call)
        elif call.number in (syscalls.SENDMSG, syscalls.SENDMMSG):
            for index in range(min(call[2], _MOST_MESSAGES) if call.number == syscalls.SENDMMSG else 1):
                name, length = struct.unpack("QI", call.read(call[1] + index * _MESSAGE_BYTES, 12))
                if self._address(call, name, length, threads):
                    raise OSError(errno.EOPNOTSUPP, "an address inside a message cannot be redirected")
        else:
            position = 4 if call.number == syscalls.SENDTO else 1
            if address := self._address(call, call[position], call[position + 1], threads):
                call.point(position, address)
                call[position + 1] = len(address)

    def _redirect_path(self, call: Call, argument: syscalls.PathArgument) -> None:
        use, follow, flags = argument.use, argument.follows, 0 if argument.flags is None else call[argument.flags]
        if use is Use.READ:
            use, follow = _use_of_open(flags)
        elif flags & (syscalls.AT_NO_FOLLOW | syscalls.AT_FOLLOW):
            follow = bool(flags & syscalls.AT_FOLLOW)
        path = os.fsdecode(call.text(call[argument.path])) if call[argument.path] else ""
        folder = syscalls.AT_CWD if argument.folder is None else _signed(call[argument.folder])
        means_the_open_file = flags & syscalls.AT_EMPTY_PATH or (not call[argument.path] and folder >= 0)
        if path:
            place = self._locate(call, path, use, follow, folder)
        elif means_the_open_file and argument.use in (Use.NAME, Use.CHANGE):
            place = self._locate(call, _link_to(call, folder), use, follow=True)
        else:
            return
        if place:
            call.point(argument.path, os.fsencode(place))

    def _locate(self, call: Call, path: str, use: Use, follow: bool, folder: int = syscalls.AT_CWD) -> str | None:
        assert self.files
        if use not in (Use.LOOK, Use.READ):
            call.afterwards = self.files.forget_lookups
        if path.startswith("/"):
            return self.files.locate(path, use, follow, call.thread)
        start = os.readlink(_link_to(call, folder))
        whole = f"{self.files.path_of(start)}/{path}"
        if whole == f"{start}/.." and use is Use.READ and folder != syscalls.AT_CWD:
            return None  # `rm -r` climbs back so, and checks that it is in the very folder from which it came
        # From a folder of the copy, the kernel would not find what is still the user's.
        return self.files.locate(whole, use, follow, call.thread) or (None if whole == f"{start}/{path}" else whole)

    def _answer_getcwd(self, call: Call) -> None:
        assert self.files
        place = os.readlink(_link_to(call, syscalls.AT_CWD))
        if (path := self.files.path_of(place)) != place:
            if len(answer := os.fsencode(path) + b"\0") > call[1]:
                raise OSError(errno.ERANGE, path)
            call.write(call[0], answer)
            call.result = len(answer)

    def _address(self, call: Call, pointer: int, length: int, threads: Collection[int]) -> bytes | None:
        """Another address to use in its place, if any."""
        if not pointer or not _signed(length):
            return None
        address, binds = call.read(pointer, min(length, _LONGEST_ADDRESS)), call.number == syscalls.BIND
        if not (address.startswith(_UNIX) and address[2:3].strip(b"\0")):
            if not binds:
                check_address(address, _link_to(call, _signed(call[0])), threads)
            return None
        path = os.fsdecode(address[2:].partition(b"\0")[0])
        place = self.files and self._locate(call, path, Use.NAME if binds else Use.LOOK, follow=not binds)
        file = os.path.realpath(place or os.path.join(_link_to(call, syscalls.AT_CWD), path))
        if binds and not os.path.lexists(file):
            self._bound.add(file)
        if not binds and file not in self._bound:
            raise OSError(errno.ECONNREFUSED if os.path.exists(file) else errno.ENOENT, "outside the cell")
        return _UNIX + os.fsencode(self._short(place)) if place else None

    def _short(self, place: str) -> str:
        if len(os.fsencode(place)) <= _LONGEST_SOCKET_PATH:
            return place
        folder, name = os.path.split(place)
        if folder not in self._open_folders:
            self._open_folders[folder] = os.open(folder, os.O_PATH)
        return f"/proc/{os.getpid()}/fd/{self._open_folders[folder]}/{name}"


def _use_of_open(flags: int) -> tuple[Use, bool]:
    """And whether it follows a link at the path's end."""
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return Use.MAKE, False
    writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    return Use.OVERWRITE if flags & os.O_TRUNC else Use.WRITE if writes else Use.READ, not flags & os.O_NOFOLLOW


def _link_to(call: Call, descriptor: int) -> str:
    return f"/proc/{call.thread}/{'cwd' if descriptor == syscalls.AT_CWD else f'fd/{descriptor}'}"


def _signed(argument: int) -> int:
    return ctypes.c_int(argument).value
