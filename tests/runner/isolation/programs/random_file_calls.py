"""`random_file_calls.py FOLDER`: makes seeded calls in each of its folders, and prints what each gave."""

import os
import random
import shutil
import stat
import sys


def write(path, mode):
    with open(path, mode) as file:
        file.write("written")


def inside(folder, call):
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return call(descriptor)
    finally:
        os.close(descriptor)


def from_folder(folder, name):
    before = os.getcwd()
    os.chdir(folder)
    try:
        write(name, "a")
        return os.path.relpath(os.getcwd(), before), sorted(os.listdir())
    finally:
        os.chdir(before)


def change_mode_of_open_file(path):
    with open(path) as file:
        os.fchmod(file.fileno(), 0o640)


def status(path):
    found = os.lstat(path)
    return oct(found.st_mode), stat.S_ISDIR(found.st_mode) or found.st_size


def listing(path):
    return sorted((entry.name, entry.is_dir(), entry.is_symlink()) for entry in os.scandir(path))


CALLS = [
    *[lambda a, b: os.rename(a, b)] * 4,
    lambda a, b: write(a, "w"),
    lambda a, b: write(a, "a"),
    lambda a, b: write(a, "x"),
    lambda a, b: write(a, "r+"),
    lambda a, b: open(a).read(),
    lambda a, b: os.mkdir(a),
    lambda a, b: os.rmdir(a),
    lambda a, b: os.unlink(a),
    lambda a, b: os.link(a, b, follow_symlinks=False),
    lambda a, b: os.symlink(os.path.abspath(a), b),
    lambda a, b: os.symlink(a.rstrip("/"), b),
    lambda a, b: os.readlink(a).removeprefix(os.getcwd()),
    lambda a, b: os.truncate(a, 2),
    lambda a, b: os.chmod(a, 0o750),
    lambda a, b: shutil.rmtree(a),
    lambda a, b: status(a),
    lambda a, b: listing(a),
    lambda a, b: from_folder(a, "c"),
    lambda a, b: change_mode_of_open_file(a),
    lambda a, b: inside(a, lambda folder: os.unlink("b", dir_fd=folder)),
    lambda a, b: inside(a, lambda folder: os.rename("a", b, src_dir_fd=folder)),
]


def any_path(chance):
    return "/".join(chance.choices("abc", k=chance.choice([1, 1, 2, 2, 3]))) + chance.choice(["", "", "", "", "/"])


for seed in sorted(os.listdir(top := os.path.abspath(sys.argv[1]))):
    os.chdir(os.path.join(top, seed))
    chance = random.Random(seed)
    for _ in range(60):
        call, paths = chance.randrange(len(CALLS)), [any_path(chance), any_path(chance)]
        try:
            answer = CALLS[call](*paths)
        except OSError:
            answer = "fails"
        print(seed, call, *paths, answer)
    for folder, folders, files in sorted(os.walk(".")):
        print(seed, [(name, status(os.path.join(folder, name))) for name in sorted(folders + files)])
