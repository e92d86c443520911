"""--alloc on JDK 8, where the samples come from uprobes on the JVM's slow allocation paths."""

import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness.puppet import COUNTERS, MB, bytes_by_method, puppet, puppet_command, puppet_from
from harness.recording import load
from harness.running import recording, weft
from harness.tools import java

KB = 1024
UNSEEN = "[not sampled]"
SMALL_EDEN = "-Xmn32m"
# The puppet runs C1 alone by default.
C2 = "-XX:TieredStopAtLevel=4"
long = pytest.mark.long


def samples_of(path):
    return load(path).events("jdk.ObjectAllocationSample")


@pytest.mark.parametrize(
    ("collector", "medium"),
    [("Parallel", 64)]
    + [pytest.param(name, kb, marks=long) for name in ("Parallel", "G1", "ConcMarkSweep") for kb in (4, 256, 512)],
)
def test_mixed_sizes_have_their_weights_classes_and_stacks(tmp_path, collector, medium):
    with puppet(*COUNTERS, C2, SMALL_EDEN, f"-XX:+Use{collector}GC", "-XX:-FastTLABRefill", jdk=8) as jvm:
        with recording("-p", jvm.pid, "--alloc", "-o", tmp_path / "r.jfr"):
            small = int(jvm("Heap.shuffle", 1024, medium * KB, 4 * MB))
        assert not jvm.has_agent()
    samples = samples_of(tmp_path / "r.jfr")
    totals = bytes_by_method(samples)
    for site, megabytes in ("small", small), ("medium", 1024), ("huge", 1024):
        assert totals[site] == pytest.approx(megabytes * MB, rel=0.2), site
    assert totals.total() == pytest.approx((small + 2048) * MB, rel=0.05)
    arrays = [sample for sample in samples if sample.stack[0].name in ("small", "medium", "huge")]
    assert {(sample.objectClass, sample.names[-2], sample.names[0]) for sample in arrays} == {
        ("[B", "Heap.shuffle", "Puppet.main")
    }


@pytest.mark.parametrize("threads", [200, pytest.param(20, marks=long), pytest.param(2000, marks=long)])
def test_the_first_object_after_a_collection_is_not_charged_with_the_buffer(tmp_path, threads):
    rounds, kilobytes = 16, 16_000 // threads
    with puppet(*COUNTERS, SMALL_EDEN, "-XX:+UseG1GC", jdk=8) as jvm:
        jvm("Pool.start", threads)
        jvm("Pool.serve", 4, kilobytes, 40)
        with recording("-p", jvm.pid, "--alloc=128k", "-o", tmp_path / "r.jfr"):
            jvm("Pool.serve", rounds, kilobytes, 40)
    totals, site = bytes_by_method(samples_of(tmp_path / "r.jfr")), rounds * threads * kilobytes * KB
    # A buffer has at least 2 KiB, which is a quarter of what each of 2,000 threads parses between two collections.
    parsed = totals["parse"] + (totals[UNSEEN] if threads == 2000 else 0)
    assert parsed == pytest.approx(site, rel=0.2) and totals["render"] == pytest.approx(site, rel=0.2)
    assert totals["accept"] < 0.03 * site


def test_a_loop_in_step_with_its_buffers_is_a_gap(tmp_path):
    with (
        puppet("-XX:+UseG1GC", "-XX:TLABSize=100k", "-XX:-ResizeTLAB", jdk=8) as jvm,
        recording("-p", jvm.pid, "--alloc", "-o", tmp_path / "r.jfr"),
    ):
        jvm("Heap.mix", 128, KB, MB, 0)
    assert "the samples repeat" in weft("report", tmp_path / "r.jfr").stdout


@long
def test_bytes_that_pass_no_probe_are_shown_as_such(tmp_path):
    # C1's code refills its buffers by itself, and these threads end before theirs are full.
    with (
        puppet("-XX:+UseParallelGC", "-Xmn512m", jdk=8) as jvm,
        recording("-p", jvm.pid, "--alloc=64k", "-o", tmp_path / "r.jfr") as recorder,
    ):
        jvm("Pool.serveOnNewThreads", 2000, 50, 0)
        jvm("Puppet.sleep", 1200)
    requests = Counter()
    for sample in samples_of(tmp_path / "r.jfr"):
        requests[sample.stack[0].name] += sample.weight * (sample.thread.name == "request")
    assert requests.total() == pytest.approx(2000 * 100 * KB, rel=0.1) and requests[UNSEEN] > requests.total() / 2
    assert "-XX:-FastTLABRefill" in recorder.log


def test_a_launched_jvm_with_all(tmp_path):
    command = puppet_command(
        *COUNTERS,
        SMALL_EDEN,
        "-XX:+UseG1GC",
        jdk=8,
        orders=["Puppet.sleep 1500", "Heap.garbage 512", "Puppet.sleep 300"],
    )
    log = weft("record", "--all", "-o", tmp_path / "r.jfr", "--", *command).stderr
    assert bytes_by_method(samples_of(tmp_path / "r.jfr"))["garbage"] == pytest.approx(512 * MB, rel=0.2)
    assert "no live objects: tracking them takes JDK 11" in log and "allocations are sampled only from" in log
    assert "no allocations" not in log and "the agent was attached" not in log


def test_what_stands_in_the_way_is_named(tmp_path):
    with puppet("-XX:-UseTLAB", jdk=8) as jvm:
        assert "-XX:-UseTLAB" in weft("record", "-p", jvm.pid, "--alloc", "-d", 0.1, cwd=tmp_path).stderr

    home = Path(java(8)).resolve().parents[1]
    shutil.copytree(home / "jre", tmp_path / "jre")
    (libjvm,) = (tmp_path / "jre").glob("lib/*/server/libjvm.so")
    subprocess.run(["strip", libjvm], check=True)
    with puppet_from(tmp_path / "jre/bin/java", *puppet_command(jdk=8)[1:]) as jvm:
        assert "openjdk-8-dbg" in weft("record", "-p", jvm.pid, "--alloc", "-d", 0.1, cwd=tmp_path).stderr
