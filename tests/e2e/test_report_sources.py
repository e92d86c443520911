"""Real recordings of one program, by weft, the JDK and async-profiler: weft reads what the JDK's reader does."""

import re
import subprocess
import zipfile
from collections import Counter

import pytest

from harness.building import java_classes
from harness.recording import load
from harness.running import weft
from harness.tools import jar, java


def warehouse(jdk, *flags, seconds=1.5):
    return [
        java(jdk),
        "-Xmn8m",
        "-XX:+UseSerialGC",
        *flags,
        "-cp",
        java_classes("Warehouse.java"),
        "Warehouse",
        str(seconds),
    ]


def as_weft_reads(path, kind):
    """By stack, without the frames that weft adds."""
    stacks = Counter()
    for row in weft("report", path, "-e", kind, "--format=collapsed").stdout.splitlines():
        stack, value = row.rsplit(" ", 1)
        frames = stack.removeprefix("[truncated];").split(";")
        stacks[tuple(frames[:-1] if kind in ("alloc", "live", "lock") else frames)] += int(value)
    return stacks


def as_the_jdk_reads(recording, **weights):
    """`weights` has the field to add up, or None, for each type of event."""
    stacks = Counter()
    for name, field in weights.items():
        for event in recording.events(name.replace("_", ".")):
            names = tuple(frame.replace(";", ":") for frame in event.names)
            stacks[names or ("[no stack]",)] += getattr(event, field) if field else 1
    assert stacks, f"no events of {list(weights)}"
    return +stacks


def assert_same_waits(path, recording):
    # The two round ticks to nanoseconds in their own ways.
    expected = as_the_jdk_reads(recording, jdk_JavaMonitorEnter="duration", jdk_ThreadPark="duration")
    assert as_weft_reads(path, "lock") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("jdk", [25, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 17, 21))])
def test_a_recording_of_the_jdk(tmp_path, jdk):
    path = tmp_path / "jdk.jfr"
    flag = f"-XX:StartFlightRecording=filename={path},settings=profile,path-to-gc-roots=true"
    subprocess.run(warehouse(jdk, flag), check=True, stdout=subprocess.DEVNULL)
    recording = load(path, jdk)
    assert as_weft_reads(path, "cpu") == as_the_jdk_reads(recording, jdk_ExecutionSample=None)
    allocations = {"jdk_ObjectAllocationSample": "weight"}
    if jdk == 11:
        allocations = {"jdk_ObjectAllocationInNewTLAB": "tlabSize", "jdk_ObjectAllocationOutsideTLAB": "allocationSize"}
    assert as_weft_reads(path, "alloc") == as_the_jdk_reads(recording, **allocations)
    assert_same_waits(path, recording)

    text = weft("report", path, "--threads", "--top", 10).stdout
    assert f"Collections: {recording.counts['jdk.GCPhasePause']} pause" in text
    assert "[auditör 🧾]" in text
    old_objects = recording.counts["jdk.OldObjectSample"]
    assert old_objects and re.search(rf"== Live objects: (.* in )?{old_objects} sample", text)


def test_a_recording_of_async_profiler(tmp_path):
    library = zipfile.ZipFile(jar("async-profiler")).extract("linux-x64/libasyncProfiler.so", tmp_path)
    path = tmp_path / "async.jfr"
    options = f"start,event=itimer,interval=5ms,wall=20ms,alloc=128k,lock=1ms,file={path}"
    subprocess.run(warehouse(17, f"-agentpath:{library}={options}"), check=True, stdout=subprocess.DEVNULL)
    recording = load(path)
    assert as_weft_reads(path, "cpu") == as_the_jdk_reads(recording, jdk_ExecutionSample=None)
    assert as_weft_reads(path, "wall") == as_the_jdk_reads(recording, profiler_WallClockSample="samples")
    allocations = {"jdk_ObjectAllocationInNewTLAB": "tlabSize", "jdk_ObjectAllocationOutsideTLAB": "allocationSize"}
    assert as_weft_reads(path, "alloc") == as_the_jdk_reads(recording, **allocations)
    assert_same_waits(path, recording)


def test_weft_finds_the_leak_and_the_lock_holder(tmp_path):
    path = tmp_path / "weft.jfr"
    weft("record", "--all", "--alloc=64k", "--live-roots", "-o", path, "--", *warehouse(17, seconds=3))
    assert as_weft_reads(path, "cpu") == as_the_jdk_reads(load(path), jdk_ExecutionSample=None)
    assert re.search(
        r"1\. [a-z ]+: byte\[\].*\n.*\n.*Warehouse\.receipts.*\n +made at  Warehouse\.book",
        weft("report", path, "-e", "live").stdout,
    )
    locks = weft("report", path, "-e", "lock").stdout
    assert re.search(
        r"Warehouse\.book:\d+  \[monitor\].*\n.*\n +held by auditör.*\n +the holder was in Warehouse\.(recount|audit)",
        locks,
    )
    assert "getTask" not in locks


def test_record_goes_straight_to_a_report(tmp_path):
    weft("record", "-o", tmp_path / "out.collapsed", "--", *warehouse(17))
    assert "Warehouse.main;" in (tmp_path / "out.collapsed").read_text()
