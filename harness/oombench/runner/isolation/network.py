"""Which addresses a cell may reach: those at which one of its own processes listens."""

import contextlib
import errno
import os
import socket
import struct
from collections.abc import Collection, Iterator

_LISTENING = b"0A"


def check_address(address: bytes, own_socket: str, threads: Collection[int]) -> None:
    """Raises the error that a machine with no network and no servers would give. A file's path is not judged here.

    `own_socket` is the caller's, in /proc.
    """
    family = int.from_bytes(address[:2], "little")
    if family in (socket.AF_UNSPEC, socket.AF_NETLINK):  # the first disconnects, and the second is the kernel
        return
    if family == socket.AF_UNIX:
        name = address[2:].replace(b"\0", b"@")
        listeners = {row[6] for row in _table("unix") if b" ".join(row[7:]) == name and row[5] == b"01"}
    elif family in (socket.AF_INET, socket.AF_INET6) and _is_this_machine(family, address):
        listeners = set(_at_port(struct.unpack_from("!H", address, 2)[0], own_socket))
    else:
        raise OSError(errno.ENETUNREACH, "outside the cell")
    if not listeners or not listeners <= _sockets_of(threads):
        raise OSError(errno.ECONNREFUSED, "outside the cell")


def _is_this_machine(family: int, address: bytes) -> bool:
    """Only an address of its own can be bound, or one that stands for many machines."""
    host = address[4:8] if family == socket.AF_INET else address[8:24]
    if host.startswith(bytes(10) + b"\xff\xff"):
        family, host = socket.AF_INET, host[12:]
    if host[0] >= (224 if family == socket.AF_INET else 255):
        return False
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as trial:
        trial.bind((socket.inet_ntop(family, host), 0))
        return True
    return False


def _at_port(port: int, own_socket: str) -> Iterator[bytes]:
    """The inodes of the sockets that listen there."""
    protocols = ["tcp", "udp"]
    with contextlib.suppress(OSError):  # gVisor does not tell
        protocols = [os.getxattr(own_socket, "system.sockprotoname")[:3].decode().lower()]
    for protocol in protocols:
        for row in (*_table(protocol), *_table(f"{protocol}6")):
            if row[1].endswith(b":%04X" % port) and (protocol == "udp" or row[3] == _LISTENING):
                yield row[9]


def _table(name: str) -> list[list[bytes]]:
    with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{name}", "rb") as table:
        return [line.split() for line in table][1:]
    return []


def _sockets_of(threads: Collection[int]) -> set[bytes]:
    found = set()
    for process in {str(thread) for thread in threads}.intersection(os.listdir("/proc")):
        with contextlib.suppress(OSError):  # it has just ended
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                with contextlib.suppress(OSError):
                    found.add(os.readlink(f"/proc/{process}/fd/{descriptor}".encode()))
    return {link[8:-1] for link in found if link.startswith(b"socket:[")}
