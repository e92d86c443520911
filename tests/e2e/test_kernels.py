"""Debian's own kernels, in QEMU: fexit in place of the resume tracepoint, kprobes, two rings, and CPU hotplug."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.recording import load
from harness.tools import BUILD, ROOT
from harness.waiting import MS, waits_program


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_every_source_on_a_debian_kernel(kernel):
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        job = ["tests/e2e/guest_jobs/sources", name, waits_program()]
        subprocess.run(
            ["scripts/guest", "--kernel", kernel, "--cpus", "18,maxcpus=33", "--", *job], cwd=ROOT, check=True
        )
        descriptors, hotplug, host = (load(Path(name) / f"{each}.jfr") for each in ("descriptors", "hotplug", "host"))

    waits = descriptors.events("weft.OffCpu")
    assert any(
        wait.systemCall == "read" and "reader" in wait.names and wait.waker.name == "writer"
        for wait in waits
        if wait.waker
    )
    assert not any("[broken: preempted in the kernel]" in wait.names for wait in waits)
    assert any("reader" in sample.names for sample in descriptors.events("profiler.WallClockSample"))
    samples = descriptors.events("weft.PerfSample")
    tops = {(sample.event, sample.names[-1]) for sample in samples}
    assert {("kprobe:vfs_write", "vfs_write"), ("uprobe:libc:poll", "poll")} <= tops
    # Some kernels leave the system call's entry on a tracepoint's stack, and others nothing.
    entries = {"write", "do_syscall_64", "entry_SYSCALL_64_after_hwframe"}
    traced = {name for event, name in tops if event == "syscalls:sys_enter_write"}
    assert traced and traced <= entries, traced

    end = max(event.startTime for event in hotplug.events("weft.Memory"))
    assert sum(sample.startTime > end - 2000 * MS for sample in hotplug.events("jdk.ExecutionSample")) > 20

    assert any({"kthread", "worker_thread"} <= set(wait.names) for wait in host.events("weft.OffCpu"))
