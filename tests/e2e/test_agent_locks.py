"""Waits for monitors and parks, as the agent records them where BPF is not available."""

import subprocess
import zipfile

import pytest

from harness.puppet import agent_recording, puppet
from harness.recording import assert_readers_agree, load
from harness.tools import jar

MS = 1_000_000


def waits(recorded, name, method):
    return [event for event in recorded.events(name) if f"Contention.{method}" in event.names]


@pytest.mark.parametrize("jdk", [17, 25, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (8, 11, 21))])
def test_waits_have_their_class_and_holder(tmp_path, jdk):
    with puppet("-Xcheck:jni", jdk=jdk) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", "--lock=10ms"):
            jvm("Contention.contend", 5, 30)
            jvm("Contention.timeOut", 40)
            jvm("Contention.delayEnd", 30)
        assert jvm.finish() == ""
    recorded = assert_readers_agree(tmp_path / "r.jfr") if jdk == 17 else load(tmp_path / "r.jfr")

    monitors = waits(recorded, "jdk.JavaMonitorEnter", "enterLedger")
    parks = waits(recorded, "jdk.ThreadPark", "takeLock")
    assert [event.monitorClass for event in monitors] == ["Contention$Ledger"] * 5
    assert [event.parkedClass for event in parks] == ["java/util/concurrent/locks/ReentrantLock$NonfairSync"] * 5
    for events in monitors, parks:
        assert all(event.thread.name == "waiter" and event.duration >= 10 * MS for event in events)
        assert max(event.duration for event in events) >= 30 * MS and len({event.address for event in events}) == 1

    holders = [event.previousOwner and event.previousOwner.name for event in monitors]
    # From JDK 23 a monitor has no owner on record during its first contention, or the first since it was deflated.
    assert holders == ["main"] * 5 if jdk in (11, 17, 21) else set(holders) <= {"main", None}
    assert jdk == 8 or "main" in holders
    assert [event.previousOwner.name for event in parks] == ["main"] * 5

    assert not recorded.losses and not recorded.events("weft.Gap")

    (latch,) = waits(recorded, "jdk.ThreadPark", "timeOut")  # the other park has no blocker
    assert latch.parkedClass.endswith("CountDownLatch$Sync") and 0 < latch.timeout <= 40 * MS


def test_short_waits_are_left_out_and_nothing_stops_the_world(tmp_path):
    log = tmp_path / "safepoints.log"
    with puppet(
        f"-Xlog:safepoint:file={log}",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:GuaranteedSafepointInterval=0",
        "-Xint",
        "-Xmn256m",
    ) as jvm:
        with agent_recording(jvm, tmp_path / "long.jfr", "--lock=1h"):
            jvm("Contention.contend", 3, 5)
        with agent_recording(jvm, tmp_path / "all.jfr", "--lock=1ms"):
            before = log.read_text()
            jvm("Contention.contend", 20, 5)
            assert log.read_text() == before
    assert not {"jdk.JavaMonitorEnter", "jdk.ThreadPark"} & load(tmp_path / "long.jfr").counts.keys()
    assert len(waits(load(tmp_path / "all.jfr"), "jdk.ThreadPark", "takeLock")) >= 10


def test_park_is_rebound_once(tmp_path):
    log = tmp_path / "natives.log"
    with puppet(f"-Xlog:jni+resolve=debug:file={log}") as jvm:
        for _ in range(3):
            with agent_recording(jvm, tmp_path / "r.jfr", "--lock"):
                pass
    assert log.read_text().count("Registering JNI native method jdk.internal.misc.Unsafe.park]") == 2  # and at start


OTHER_ORDERS = (8, "theirs"), (11, "theirs"), (21, "theirs"), (25, "theirs"), (11, "weft"), (27, "weft")


@pytest.mark.parametrize(
    ("jdk", "first"),
    [(17, "weft"), (17, "theirs"), *(pytest.param(*order, marks=pytest.mark.long) for order in OTHER_ORDERS)],
)
def test_async_profiler_and_weft_both_see_parks(tmp_path, jdk, first):
    library = zipfile.ZipFile(jar("async-profiler")).extract("linux-x64/libasyncProfiler.so", tmp_path)

    def tell_async_profiler(options):
        subprocess.run(["jattach", str(jvm.pid), "load", library, "true", options], check=True, capture_output=True)

    def parks_in(name):
        return len(waits(load(tmp_path / name), "jdk.ThreadPark", "takeLock"))

    start = f"start,lock=0,jfr,file={tmp_path / 'theirs.jfr'}"
    with puppet(jdk=jdk) as jvm:
        if first == "theirs":
            tell_async_profiler(start)
        with agent_recording(jvm, tmp_path / "first.jfr", "--lock=10ms") as recorder:
            assert ("async-profiler is loaded too" in recorder.log) == (first == "theirs")
            if first == "weft":
                tell_async_profiler(start)
            jvm("Contention.contend", 3, 20)
        jvm("Contention.contend", 2, 20)
        tell_async_profiler("stop")
        with agent_recording(jvm, tmp_path / "second.jfr", "--lock=10ms"):
            jvm("Contention.contend", 4, 20)
    assert [parks_in(name) for name in ("first.jfr", "theirs.jfr", "second.jfr")] == [3, 5, 4]


def test_a_virtual_thread_s_wait_is_seen(tmp_path):
    with puppet(jdk=25) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--lock=10ms"):
        jvm("Contention.contendFromVirtualThread", 50)
    recorded = load(tmp_path / "r.jfr")
    (gap,) = recorded.events("weft.Gap")  # for the parks
    assert "it has virtual threads" in gap.description
    (wait,) = waits(recorded, "jdk.JavaMonitorEnter", "enterLedger")
    assert wait.duration >= 10 * MS and "java/lang/VirtualThread.run" in wait.names
    assert wait.thread.is_virtual and wait.thread.java_id
