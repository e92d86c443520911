"""Java objects, read from outside while every kind of GC moves them, and the names of threads, which come from them."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.building import java_classes
from harness.recording import assert_readers_agree, load
from harness.running import read_until, started, weft
from harness.scripted import tool
from harness.tools import EARLY_JDK, java

UNLOCK = "-XX:+UnlockExperimentalVMOptions"
HEAPS = {
    "Serial": ["-XX:+UseSerialGC"],
    "Parallel": ["-XX:+UseParallelGC"],
    "CMS": ["-XX:+UseConcMarkSweepGC"],
    "G1": ["-XX:+UseG1GC"],
    "plain": ["-XX:+UseG1GC", "-XX:-UseCompressedOops"],
    "plain-classes": ["-XX:-UseCompressedClassPointers", "-Xshare:off", "-Xlog:disable"],
    "based": ["-XX:HeapBaseMinAddress=64g", "-XX:ObjectAlignmentInBytes=16"],
    "UTF-16": ["-XX:-CompactStrings"],
    "compact": ["-XX:+UseCompactObjectHeaders"],
    "not-compact": ["-XX:-UseCompactObjectHeaders"],
    "Shenandoah": ["-XX:+UseShenandoahGC"],
    "Shenandoah-compact": ["-XX:+UseShenandoahGC", "-XX:ShenandoahGCMode=generational", "-XX:+UseCompactObjectHeaders"],
    "ZGC": [UNLOCK, "-XX:+UseZGC"],
    "ZGC-generational": ["-XX:+UseZGC", "-XX:+ZGenerational"],
}
EVERYWHERE = ["Serial", "Parallel", "G1", "plain"]
CASES = {
    8: [*EVERYWHERE, "CMS", "based"],
    11: [*EVERYWHERE, "CMS", "ZGC", "UTF-16"],
    17: [*EVERYWHERE, "ZGC", "Shenandoah", "plain-classes"],
    21: [*EVERYWHERE, "ZGC", "ZGC-generational", "Shenandoah", "based"],
    25: [*EVERYWHERE, "ZGC", "Shenandoah", "Shenandoah-compact", "compact", "plain-classes"],
    26: ["G1", "ZGC", "Shenandoah", "compact"],
    27: [*EVERYWHERE, "ZGC", "Shenandoah", "not-compact"],
    EARLY_JDK: ["G1", "ZGC", "Shenandoah", "not-compact"],
}


def matrix(*default, jdks=CASES):
    """Every JDK with each of its heaps. All but `default` are long."""
    cases = [(jdk, heap) for jdk in jdks for heap in CASES[jdk]]
    return [pytest.param(*case, marks=() if case in default else pytest.mark.long) for case in cases]


@pytest.mark.parametrize(("jdk", "heap"), matrix((8, "Parallel"), (25, "ZGC")))
def test_objects_are_read_right_or_not_at_all(jdk, heap):
    classes = java_classes("objects/Objects.java")
    with started(java(jdk), "-Xmx128m", *HEAPS[heap], "-cp", classes, "Objects", encoding="utf-8") as jvm:
        truth = {line for line in read_until(jvm.stdout, "ready").splitlines() if re.match("thread|Integer", line)}
        output = subprocess.run([tool("read_objects"), str(jvm.pid), "1.5"], capture_output=True, check=True).stdout
    *lines, counts = output.decode().splitlines()
    print(counts)
    assert set(lines) == truth and len(truth) == 5
    sure, doubted = map(int, re.findall(r"\d+", counts))
    assert sure > doubted / 10


LONG_NAME = "data-plane-kafka-network-thread-1-ListenerName(PLAINTEXT)-PLAINTEXT-"


def record_names(path, jdk, flags, prefix=()):
    """Returns the (tid, id, name) that the threads gave for themselves."""
    classes = java_classes("objects/Names.java")
    with started(*prefix, java(jdk), "-Xmx128m", *flags, "-cp", classes, "Names", encoding="utf-8") as jvm:
        printed = read_until(jvm.stdout, "ready")
        pid = Path(f"/proc/{jvm.pid}/task/{jvm.pid}/children").read_text().strip() if prefix else jvm.pid
        weft("record", "-p", pid, "-F", 997, "--wall", "-d", 1.5, "-o", path)
        jvm.stdin.write("\n")
        jvm.stdin.flush()
        printed += jvm.stdout.read()
    return {(int(tid), int(id), name) for tid, id, name in re.findall(r"^(\d+) (\d+) (.*)$", printed, re.MULTILINE)}


def threads_in(recorded, method):
    events = recorded.events("jdk.ExecutionSample") + recorded.events("profiler.WallClockSample")
    return [event.thread for event in events if method in event.names]


@pytest.mark.parametrize(("jdk", "heap"), matrix((8, "Parallel")))
def test_threads_have_their_java_names_without_an_agent(tmp_path, jdk, heap):
    path = tmp_path / "names.jfr"
    truth = record_names(path, jdk, HEAPS[heap])
    recorded = load(path)
    assert "java_object_unread" not in {loss.code for loss in recorded.events("weft.Loss")}
    for method, count in ("main", 1), ("sleepForEver", 3), ("keepRenaming", 2), ("brief", 10):
        seen = {(thread.tid, thread.java_id, thread.name) for thread in threads_in(recorded, f"Names.{method}")}
        assert seen <= truth and len(seen) >= count, method
    for parity in "Even", "Odd":
        samples = [event for event in recorded.events("jdk.ExecutionSample") if f"Names.as{parity}" in event.names]
        assert {event.thread.name for event in samples} == {LONG_NAME + parity.lower()}

    lines = weft("report", path, "-e", "cpu", "--thread", LONG_NAME + "even", "--format=collapsed").stdout
    assert "Names.asEven" in lines and "Names.asOdd" not in lines
    lines = weft("report", path, "-e", "cpu", "--threads", "--format=collapsed").stdout.splitlines()
    assert len({line.split(";")[0] for line in lines if "Names.keepRenaming" in line}) == 1


@pytest.mark.long
@pytest.mark.parametrize("jdk", [11, 25])
def test_names_in_another_pid_namespace(tmp_path, jdk):
    truth = record_names(tmp_path / "names.jfr", jdk, [], prefix=("unshare", "--pid", "--fork", "--mount-proc"))
    recorded = assert_readers_agree(tmp_path / "names.jfr")
    for method, count in ("sleepForEver", 3), ("brief", 10):
        seen = {(thread.java_id, thread.name) for thread in threads_in(recorded, f"Names.{method}")}
        assert seen <= {(id, name) for _, id, name in truth} and len(seen) >= count, method
