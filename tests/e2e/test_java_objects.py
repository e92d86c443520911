"""Java objects, read from outside while every kind of GC moves them, and the names of threads, which come from them."""

import re
import subprocess

import pytest

from harness.building import java_classes
from harness.running import read_until, started
from harness.scripted import tool
from harness.tools import java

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
