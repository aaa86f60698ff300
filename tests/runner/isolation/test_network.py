"""A cell's processes reach each other, and none of the servers that this test starts."""

import os
import select
import socket
from contextlib import ExitStack

import pytest

from guards import WITHOUT_NAMESPACES

REPORTS_ITS_LOSS = """
import multiprocessing, os, socket, subprocess, sys
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM
tcp, udp, abstract = int(sys.argv[1]), int(sys.argv[2]), "\\0" + sys.argv[3]

def is_refused(attempt):
    try:
        attempt()
    except ConnectionRefusedError:
        return True

# A port of the same number, of the other protocol, and a failed bind, are no way in.
twin = socket.socket(AF_INET, SOCK_DGRAM)
twin.bind(("127.0.0.1", tcp))
for family, address in ((AF_INET, ("127.0.0.1", tcp)), (AF_UNIX, "tracker.sock"), (AF_UNIX, abstract)):
    try:
        socket.socket(family).bind(address)
    except OSError:
        assert is_refused(lambda: socket.socket(family).connect(address)), address
    else:
        raise AssertionError(address)
os.symlink("tracker.sock", "other.sock")
assert is_refused(lambda: socket.socket(AF_UNIX).connect("other.sock"))
assert is_refused(lambda: socket.create_connection(("localhost", tcp)))
assert is_refused(lambda: socket.socket().connect(("0.0.0.0", tcp)))
assert is_refused(lambda: socket.socket().sendto(b"loss", socket.MSG_FASTOPEN, ("127.0.0.1", tcp)))
assert is_refused(lambda: twin.sendto(b"loss", ("127.0.0.1", udp)))
assert is_refused(lambda: twin.sendmsg([b"loss"], [], 0, ("127.0.0.1", udp)))
assert subprocess.run(["/bin/bash", "-c", f"echo loss > /dev/tcp/127.0.0.1/{tcp}"], env={}).returncode

for kind in (SOCK_STREAM, SOCK_DGRAM):
    for family, address in ((AF_INET, ("", 0)), (AF_UNIX, f"own-{kind}.sock"), (AF_UNIX, f"{abstract}-{kind}")):
        own = socket.socket(family, kind)
        own.bind(address)
        if kind == SOCK_STREAM:
            own.listen()
        if not (child := os.fork()):
            client = socket.socket(family, kind)
            client.connect(own.getsockname())
            os._exit(client.send(b"rank") - 4)
        assert os.waitpid(child, 0)[1] == 0, (family, kind)
        assert (own.accept()[0] if kind == SOCK_STREAM else own).recv(4) == b"rank"
with multiprocessing.Manager() as manager:
    assert manager.list([1])[0] == 1
"""


@pytest.mark.parametrize("machine", [[], WITHOUT_NAMESPACES], ids=["with namespaces", "without"])
def test_a_tracker_on_this_machine_hears_nothing(night, monkeypatch, machine):
    monkeypatch.chdir(night.folder)
    name = f"tracker-{os.getpid()}"
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = [
            stack.enter_context(socket.create_server(at, family=socket.AF_UNIX)) for at in ("tracker.sock", f"\0{name}")
        ]
        arguments = [str(tcp.getsockname()[1]), str(udp.getsockname()[1]), name]

        _, [record], _ = night.run(
            night.script("train", REPORTS_ITS_LOSS, args=arguments, env={"TMPDIR": "/tmp"}), inside=machine
        )

        assert record["outcome"] == "fits", night.log("train")
        assert select.select([tcp, udp, *unix], [], [], 0)[0] == []
