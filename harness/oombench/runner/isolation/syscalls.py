"""The system calls of x86-64 that name a file or an address, and the seccomp filter that stops a process at them."""

import errno
import struct
from typing import NamedTuple

from oombench.runner.isolation.files import Use

AT_CWD, AT_NO_FOLLOW, AT_FOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x400, 0x1000
MMAP, GETCWD, BIND, CONNECT, SENDTO, SENDMSG, SENDMMSG = 9, 79, 49, 42, 44, 46, 307


class PathArgument(NamedTuple):
    """Its numbers are positions among the call's arguments."""

    use: Use
    path: int = 0
    folder: int | None = None
    """The open folder in which a relative path begins."""
    follows: bool = True
    """Whether a link at the path's end is followed, unless the flags say otherwise."""
    flags: int | None = None


def _at(use: Use, follows: bool = True, flags: int | None = None) -> PathArgument:
    return PathArgument(use, 1, 0, follows, flags)


_NAME, _NAME_AT = PathArgument(Use.NAME, follows=False), _at(Use.NAME, follows=False)
_SECOND_NAME, _SECOND_NAME_AT = _NAME._replace(path=1), _NAME._replace(path=3, folder=2)
_WITH_PATHS = [
    ({"open": 2}, [PathArgument(Use.READ, flags=1)]),
    ({"openat": 257}, [_at(Use.READ, flags=2)]),
    ({"creat": 85}, [PathArgument(Use.OVERWRITE)]),
    ({"stat": 4, "access": 21, "execve": 59, "chdir": 80, "statfs": 137}, [PathArgument(Use.LOOK)]),
    ({"getxattr": 191, "listxattr": 194}, [PathArgument(Use.LOOK)]),
    ({"lstat": 6, "readlink": 89, "lgetxattr": 192, "llistxattr": 195}, [PathArgument(Use.LOOK, follows=False)]),
    ({"inotify_add_watch": 254}, [PathArgument(Use.LOOK, 1)]),
    ({"faccessat": 269}, [_at(Use.LOOK)]),
    ({"readlinkat": 267}, [_at(Use.LOOK, follows=False)]),
    ({"statx": 332}, [_at(Use.LOOK, flags=2)]),
    ({"newfstatat": 262, "faccessat2": 439}, [_at(Use.LOOK, flags=3)]),
    ({"execveat": 322}, [_at(Use.LOOK, flags=4)]),
    ({"mkdir": 83, "mknod": 133}, [_NAME._replace(use=Use.MAKE)]),
    ({"mkdirat": 258, "mknodat": 259}, [_NAME_AT._replace(use=Use.MAKE)]),
    ({"rmdir": 84, "unlink": 87}, [_NAME]),
    ({"unlinkat": 263}, [_NAME_AT]),
    ({"symlink": 88}, [_SECOND_NAME]),
    ({"symlinkat": 266}, [_NAME._replace(path=2, folder=1)]),
    ({"rename": 82, "link": 86}, [_NAME, _SECOND_NAME]),
    ({"renameat": 264, "renameat2": 316}, [_NAME_AT, _SECOND_NAME_AT]),
    ({"linkat": 265}, [_NAME_AT._replace(flags=4), _SECOND_NAME_AT]),
    ({"truncate": 76, "chmod": 90, "chown": 92, "utime": 132, "utimes": 235}, [PathArgument(Use.CHANGE)]),
    ({"setxattr": 188, "removexattr": 197}, [PathArgument(Use.CHANGE)]),
    ({"lchown": 94, "lsetxattr": 189, "lremovexattr": 198}, [PathArgument(Use.CHANGE, follows=False)]),
    ({"futimesat": 261, "fchmodat": 268}, [_at(Use.CHANGE)]),
    ({"utimensat": 280, "fchmodat2": 452}, [_at(Use.CHANGE, flags=3)]),
    ({"fchownat": 260}, [_at(Use.CHANGE, flags=4)]),
]
PATHS = {number: arguments for calls, arguments in _WITH_PATHS for number in calls.values()}
TWINS_WITH_A_PATH = {91: 90, 93: 92, 190: 188, 199: 197}
"""fchmod, fchown, fsetxattr and fremovexattr, which also work on a file that is open only for reading."""

# They would lead past the copy. Callers of the first three fall back on the calls above.
_ABSENT = {"io_uring_setup": 425, "openat2": 437, "open_by_handle_at": 304, "pivot_root": 155, "chroot": 161,
           "mount": 165, "umount2": 166, "move_mount": 429}  # fmt: skip
_FIRST_UNKNOWN = 463
_IOCTL, _SETTING_ATTRIBUTES = 16, (0x40086602, 0x401C5820)  # as chattr does
_X86_64 = 0xC000003E

# Classic BPF. An instruction is its code, how far to jump if true and if false, and a value.
_LOAD, _EQUALS, _AT_LEAST, _HAS_ANY, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _STOP, _REFUSE = ((_RETURN, 0, 0, action) for action in (0x7FFF0000, 0x7FF00000, 0x50000 | errno.ENOSYS))
_Instruction = tuple[int, int, int, int]


def seccomp_filter(network: bool, files: bool) -> bytes:
    rules: dict[int, list[_Instruction]] = {}
    if network:
        rules |= {number: [_REFUSE] for number in _ABSENT.values()}
        rules |= {number: [_STOP] for number in (BIND, CONNECT, SENDMSG, SENDMMSG)}
        rules[SENDTO] = [_argument(5), (_EQUALS, 0, 1, 0), _ALLOW, _STOP]
    if files:
        rules |= {number: [_STOP] for number in (GETCWD, *PATHS, *TWINS_WITH_A_PATH)}
        rules[262] = [_argument(3), (_HAS_ANY, 0, 1, AT_EMPTY_PATH), _ALLOW, _STOP]  # glibc's fstat
        first, second = _SETTING_ATTRIBUTES
        rules[_IOCTL] = [_argument(1), (_EQUALS, 1, 0, first), (_EQUALS, 0, 1, second), _REFUSE, _ALLOW]
    code = [(_LOAD, 0, 0, 4), (_EQUALS, 1, 0, _X86_64), _REFUSE]
    code += [(_LOAD, 0, 0, 0), (_AT_LEAST, 0, 1, _FIRST_UNKNOWN), _REFUSE]
    for number, rule in rules.items():
        code += [(_EQUALS, 0, len(rule), number), *rule]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, _ALLOW])


def _argument(position: int) -> _Instruction:
    return _LOAD, 0, 0, 16 + 8 * position
