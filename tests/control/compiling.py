"""Compiles exported C, to run it or to call it."""

import ctypes
import subprocess

CC = ["cc", "-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def self_test(folder):
    return subprocess.run([compiled(folder)], capture_output=True).returncode


def compiled(folder):
    program = folder.parent / "selftest"
    subprocess.run([*CC, "-O0", *folder.glob("*.c"), "-lm", "-o", program], check=True)
    return program


def library_of(source):
    path = source.parent.parent / "plant.so"
    subprocess.run([*CC, "-shared", "-fPIC", source, "-lm", "-o", path], check=True)
    return ctypes.CDLL(str(path))
