"""Debian's own kernels, in QEMU. They have kprobes, fentry for the resume tracepoint, and threads to be seen."""

import datetime
import os
from collections import Counter

import pytest

from harness.guest import in_guest, shared_directory
from harness.puppet import COUNTERS, puppet_command
from harness.recording import load
from harness.stacks import assert_share, markers
from harness.waiting import MS, waits_program

pytestmark = pytest.mark.timeout(900)
long = pytest.mark.long

SMALL_JVM = ("-XX:+UseSerialGC", "-Xmx128m")


def has(events, *names):
    return any(set(names) <= set(event.names) for event in events)


@pytest.mark.parametrize("kernel", ["6.1", pytest.param("6.12", marks=long)])
def test_every_event_of_the_whole_host(kernel):
    with shared_directory() as directory:
        in_guest(
            "every_event",
            directory,
            waits_program(),
            *puppet_command(*SMALL_JVM, *COUNTERS),
            kernel=kernel,
            options=["--steady"],
        )
        host = load(directory / "host.jfr")
    assert host.settings["kernel"].startswith(f"{kernel}.")

    cpu, waits = host.events("jdk.ExecutionSample"), host.events("weft.OffCpu")
    assert has(cpu, "Puppet.main", "Heap.garbage")
    assert has(waits, "Puppet.main", "Puppet.sleep", "schedule")
    assert has(host.events("profiler.WallClockSample"), "Puppet.main", "Puppet.sleep")
    reads = [wait for wait in waits if wait.systemCall == "read" and "reader" in wait.names]
    assert any(wait.waker and wait.waker.name == "writer" for wait in reads)
    assert has(waits, "kthread", "worker_thread")
    assert any(stop.cause and stop.duration for stop in host.events("weft.Safepoint"))

    assert_share(Counter(event.stack for event in cpu + waits), lambda stack: not markers(stack), 0.9)

    probed = host.events("weft.PerfSample")
    assert has(probed, "Puppet.obey", "java/io/FileOutputStream.writeBytes", "vfs_write", "pipe_write")
    assert {sample.names[-1] for sample in probed if sample.event == "kprobe:pipe_write"} == {"pipe_write"}
    assert has([sample for sample in probed if sample.event == "syscalls:sys_enter_listen"], "main", "listen")

    assert has(host.events("jdk.ObjectAllocationSample"), "Puppet.main", "Heap.garbage")
    assert has(host.events("jdk.OldObjectSample"), "Heap.mix")
    assert has(host.events("jdk.JavaMonitorEnter"), "Contention.enterLedger")
    assert has(host.events("jdk.ThreadPark"), "Contention.takeLock")


LOCK_EVENTS = [
    "kprobe:_raw_spin_unlock_irqrestore",
    "kprobe:_raw_spin_lock_irqsave",
    "kprobe:_raw_spin_lock",
    "kprobe:_raw_spin_unlock",
    "kprobe:native_queued_spin_lock_slowpath",
    "lock:contention_begin",
    "lock:contention_end",
]


@long
@pytest.mark.parametrize(("kernel", "cpus"), [("6.1", 1), ("6.1", 2), ("6.12", 1), ("6.12", 2)])
def test_probes_in_the_kernel_s_locks_hang_nothing_and_bystanders_keep_their_wchan(kernel, cpus):
    with shared_directory() as directory:
        in_guest("probes_in_locks", directory, *LOCK_EVENTS, kernel=kernel, options=["--cpus", cpus, "--timeout", 400])
        recordings = [load(directory / f"{name}.jfr") for name in ("first", "second")]
        assert [(directory / f"wchan-{when}").read_text() for when in ("during", "after")] == ["hrtimer_nanosleep"] * 2
    for recorded in recordings:
        assert any("inside weft's own BPF programs" in loss.reason for loss in recorded.events("weft.Loss"))
        hits = [sample for sample in recorded.events("weft.PerfSample") if sample.event == LOCK_EVENTS[0]]
        assert {sample.names[-1] for sample in hits} == {"_raw_spin_unlock_irqrestore"}


@long
@pytest.mark.timeout(4 * 3600)
@pytest.mark.parametrize(("kernel", "cpus"), [("6.1", 1), ("6.12", 2)])
def test_every_tracepoint_and_hundreds_of_kernel_functions_can_be_probed(kernel, cpus):
    seed, functions = os.environ.get("WEFT_SEED", 1), 320
    with shared_directory() as directory:
        options = ["--cpus", cpus, "--timeout", 4 * 3600]
        in_guest("sweep", directory, seed, functions, *puppet_command(*SMALL_JVM), kernel=kernel, options=options)
        recorded, refused = ((directory / name).read_text().split() for name in ("recorded", "refused"))
    probed = [event for event in recorded if event.startswith("kprobe:")]
    assert len(probed) > 0.9 * functions and len(recorded) - len(probed) > 1000
    assert [event for event in refused if not event.startswith("kprobe:")] == []


@long
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_two_rings_a_uprobe_and_a_cpu_that_goes_offline(kernel):
    with shared_directory() as directory:
        in_guest("many_cpus", directory, waits_program(), kernel=kernel, options=["--cpus", "18,maxcpus=33"])
        descriptors, hotplug = (load(directory / f"{name}.jfr") for name in ("descriptors", "hotplug"))

    waits = descriptors.events("weft.OffCpu")
    assert has(waits, "reader")
    assert not has(waits, "[broken: resumed unseen]")
    assert has(descriptors.events("profiler.WallClockSample"), "reader")
    assert {sample.names[-1] for sample in descriptors.events("weft.PerfSample")} == {"poll"}

    end = max(event.startTime for event in hotplug.events("weft.Memory"))
    assert sum(sample.startTime > end - 2000 * MS for sample in hotplug.events("jdk.ExecutionSample")) > 20


@long
def test_a_recording_keeps_its_own_time_when_the_clock_is_set():
    with shared_directory() as directory:
        in_guest("stepped_clock", directory, *puppet_command(*SMALL_JVM), options=["--steady"])
        recorded = load(directory / "a.jfr")

    start = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC).timestamp() * 1000 * MS
    for kind in "jdk.ExecutionSample", "jdk.ObjectAllocationSample":
        times = [start]
        for method in "Heap.mix", "Heap.garbage", "Heap.humongous":
            period = [event.startTime for event in recorded.events(kind) if method in event.names]
            times += [min(period), max(period)]
        times.append(start + 900_000 * MS)
        assert times == sorted(times), kind


@long
def test_5_10_samples_whole_mixed_stacks_and_names_what_it_lacks():
    with shared_directory() as directory:
        in_guest("old_kernel", directory, *puppet_command(*SMALL_JVM, *COUNTERS), kernel="5.10", options=["--steady"])
        said = {log.stem: log.read_text() for log in directory.glob("*.log")}
        recorded, dumped = load(directory / "all.jfr"), load(directory / "dump.jfr")
    assert recorded.settings["kernel"].startswith("5.10.")
    cpu = recorded.events("jdk.ExecutionSample")
    assert_share(Counter(event.stack for event in cpu), lambda stack: not markers(stack), 0.97)
    assert any({"Java", "Kernel"} <= {"Java" if f.is_java else f.kind for f in e.stack} for e in cpu)
    for events in cpu, recorded.events("jdk.ObjectAllocationSample"), dumped.events("jdk.ExecutionSample"):
        assert has(events, "Puppet.main", "Heap.garbage")
    assert has(recorded.events("jdk.JavaMonitorEnter"), "Contention.enterLedger")

    assert "wall, offcpu, safepoint events are left out" in said["all"]
    assert "safepoint events are left out" in said["daemon"]
    for use, status in ("doctor", 0), ("waits", 1):
        assert "need Linux 5.15 or later" in " ".join(said[use].split()) and said[use].endswith(f"status {status}\n")
