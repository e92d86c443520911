"""Turns a profiler's sampling off and on from outside, so that a baseline can be taken between any two samples."""

import contextlib
import ctypes
import fcntl
import os
from pathlib import Path

PIDFD_GETFD = 438
ENABLE, DISABLE = 0x2400, 0x2401


def _has_counted(event):
    """True for a sampling clock. Side-band events count nothing, and must stay enabled."""
    return any(os.read(event, 256)[:8])


@contextlib.contextmanager
def switch(pid):
    """Yields a function that enables or disables a process's perf clocks. They are left enabled at the end."""
    with contextlib.ExitStack() as stack:
        process = os.pidfd_open(pid)
        stack.callback(os.close, process)
        clocks = []
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(link) == "anon_inode:[perf_event]":
                    event = ctypes.CDLL(None).syscall(PIDFD_GETFD, process, int(link.name), 0)
                    stack.callback(os.close, event)
                    clocks += [event] * _has_counted(event)
        assert clocks, f"pid {pid} has no perf clock"

        def turn(on):
            for clock in clocks:
                fcntl.ioctl(clock, ENABLE if on else DISABLE)

        stack.callback(turn, True)
        yield turn
