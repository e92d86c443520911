"""Runs tests/workloads/waits.c under weft, and limits the CPU of a process."""

import contextlib
import os
from pathlib import Path

from harness.building import native
from harness.recording import load
from harness.running import read_until, started, wait_for
from harness.tools import WEFT

MS = 1_000_000


def waits_program():
    return native("waits", "waits.c")


def record_waits(directory, mode, *flags, argument=(), before=None):
    """Returns the recording, which has weft's stderr as `.log`, and the figures that the program printed."""
    output = directory / "waits.jfr"
    with (
        started(waits_program(), mode, *argument, ready="ready") as target,
        started(WEFT, "record", "-p", target.pid, "-o", output, *flags, stderr=-1) as recorder,
    ):
        log = read_until(recorder.stderr, "weft: recording")
        if before:
            before(target)
        printed, _ = target.communicate("\n")
        log += recorder.stderr.read()
        assert (target.returncode, recorder.wait()) == (0, 0), log
    recording = load(output)
    recording.log = log
    return recording, {name: int(value) for name, value in map(str.split, printed.splitlines())}


def weight_under(events, name):
    return sum(event.weight for event in events if name in event.names)


@contextlib.contextmanager
def cpu_limit(share):
    """Yields the file to which a pid is written to hold it to `share` of one CPU."""
    v1 = Path("/sys/fs/cgroup/cpu")
    group = (v1 if v1.is_dir() else v1.parent) / f"weft-test-{os.getpid()}"
    if not v1.is_dir():
        (group.parent / "cgroup.subtree_control").write_text("+cpu")
    group.mkdir()
    try:
        quota = round(share * 100_000)
        (group / ("cpu.cfs_quota_us" if v1.is_dir() else "cpu.max")).write_text(str(quota))
        yield group / "cgroup.procs"
    finally:
        wait_for(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
        group.rmdir()
