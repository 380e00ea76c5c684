"""`python no_locks.py ERRNO COMMAND...` runs a command as on a file system without locks.

A seccomp filter fails every `flock`, and every `fcntl` that locks, in the command and in all the
processes that it starts, whatever their language.
"""

import ctypes
import fcntl
import os
import platform
import struct
import sys

DVS_REFUSAL = 524

_FLOCK_AND_FCNTL = {"x86_64": (73, 72), "aarch64": (32, 25)}
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL, _SECOND_ARGUMENT = 0, 24
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER = 22, 38, 2


def without_locks(code):
    return [sys.executable, "-P", __file__, str(code)]


def refuse_locks(code):
    flock_call, fcntl_call = _FLOCK_AND_FCNTL[platform.machine()]
    locks = [fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW]
    steps = [
        (_LOAD, 0, 0, _CALL),
        (_IF_EQUAL, len(locks) + 3, 0, flock_call),
        (_IF_EQUAL, 0, len(locks) + 1, fcntl_call),
        (_LOAD, 0, 0, _SECOND_ARGUMENT),
        *((_IF_EQUAL, len(locks) - place, 0, lock) for place, lock in enumerate(locks)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL | code),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    assert prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_FILTER), header) == 0


if __name__ == "__main__":
    refuse_locks(int(sys.argv[1]))
    os.execvp(sys.argv[2], sys.argv[2:])
