#!/usr/bin/env python3
"""Runs a command in which some system calls fail, to try the sandbox as on another machine.

Usage: without_syscalls.py NAME,NAME... COMMAND...

`mount` is like Ubuntu 24.04, and `unshare,pidfd_getfd` is like Docker. It needs no root.
"""

import ctypes
import errno
import os
import platform
import struct
import sys

NUMBERS = {
    "unshare": {"x86_64": 272, "aarch64": 97}[platform.machine()],
    "mount": {"x86_64": 165, "aarch64": 40}[platform.machine()],
    "pidfd_getfd": 438,
    "landlock_create_ruleset": 444,
}
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000 | errno.EPERM
SET_NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2


def refuse(names: list[str]) -> None:
    program = [(LOAD_NUMBER, 0, 0, 0)]
    for name in names:
        program += [(JUMP_IF_EQUAL, 0, 1, NUMBERS[name]), (RETURN, 0, 0, FAIL)]
    program.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.prctl(SET_SECCOMP, FILTER, header, 0, 0):
        sys.exit(f"the filter could not be installed: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    refuse(sys.argv[1].split(","))
    os.execvp(sys.argv[2], sys.argv[2:])
