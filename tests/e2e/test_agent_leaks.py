"""Allocation weights, live objects and the paths to their roots."""

import math
import re
import signal
import struct
import time
from collections import defaultdict

import pytest

from harness.puppet import MB, agent_recording, bytes_by_method, final_snapshot, puppet
from harness.recording import assert_readers_agree, convert, jfr_tool, load
from harness.running import recording, weft

SIZES = ("small", "medium", "huge")
G1, SERIAL, PARALLEL, Z, SHENANDOAH = (f"-XX:+Use{name}GC" for name in ("G1", "Serial", "Parallel", "Z", "Shenandoah"))


def test_weights_are_unbiased_for_every_size(tmp_path):
    # 4,096 intervals of each: the standard error is under 1.6%.
    with puppet(jdk=25) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", "--live", "--live-gc"):
        jvm("Heap.mix", 256, 64 << 10, MB, 1)
    recorded = load(tmp_path / "r.jfr")
    for events in recorded.events("jdk.ObjectAllocationSample"), final_snapshot(recorded):
        totals = bytes_by_method(events)
        assert [totals[size] for size in SIZES] == [pytest.approx(256 * MB, rel=0.1)] * 3
    assert not recorded.losses


def test_a_full_table_is_thinned_without_bias(tmp_path):
    flags = "--alloc=8k", "--live", "--live-gc", "--live-objects=8192"
    with puppet(SERIAL, jdk=25) as jvm, agent_recording(jvm, tmp_path / "r.jfr", *flags):
        jvm("Heap.mix", 96, 8 << 10, 16 << 10, 1)
        jvm("Heap.garbage", 100)
    survivors = final_snapshot(load(tmp_path / "r.jfr"))
    assert 1000 < len(survivors) <= 8192
    totals = bytes_by_method(survivors)
    for size in SIZES:
        samples = sum(event.stack[0].name == size for event in survivors)
        assert totals[size] == pytest.approx(96 * MB, rel=5 / math.sqrt(samples))
    assert totals["garbage"] < MB


def growth_of(sites, method, array="[B"):
    """Of its arrays. Now and then a small object of the same method is sampled too, which is another site."""
    return [event.weight for event in sites if event.stack[0].name == method and event.objectClass == array]


def test_a_slow_leak_ranks_first_and_grows(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet(SERIAL, "-Xmn16m", jdk=25) as jvm, agent_recording(jvm, path, "--alloc=128k", "--live", "--live-gc"):
        for _ in range(3):
            jvm("Heap.serve", 40)
            time.sleep(1)  # sites are reported once a second
    recorded = load(path)
    assert recorded.chunks == 1
    retained = bytes_by_method(final_snapshot(recorded))
    assert retained.most_common(1)[0][0] == "leak"

    sites = recorded.events("weft.LiveSite")
    growth = growth_of(sites, "leak")
    assert len(set(growth)) >= 3 and growth[-1] == max(growth) > growth[0]
    dead = [event for event in sites if event.stack[0].name == "garbage"]
    assert sum(event.deadSamples for event in dead) > 10_000
    assert 0 < sum(event.deadLifetime for event in dead) / sum(event.deadSamples for event in dead) < 10e9

    leaked = sorted((e.allocationTime, e.collections) for e in final_snapshot(recorded) if e.stack[0].name == "leak")
    assert len(recorded.events("jdk.GCPhasePause")) >= leaked[0][1] > leaked[-1][1] >= 1
    assert sites[-1].wholeHeap and not sites[0].wholeHeap
    pause = jfr_tool("print", "--events", "jdk.GCPhasePause", path, jdk=25)
    assert 'name = "GC Pause"' in pause and "gcId = N/A" in pause
    assert "Heap.leak" in jfr_tool("view", "--width", 200, "memory-leaks-by-site", path, jdk=25)
    assert "Heap.leak" in convert(path, tmp_path / "live.collapsed", "--live").read_text()


@pytest.mark.long
def test_a_slow_leak_grows_over_thirty_chunks(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet(jdk=25) as jvm, agent_recording(jvm, path, "--live", "--chunk=1s"):
        for _ in range(32):
            jvm("Heap.serve", 20)
            time.sleep(1)
    by_chunk = defaultdict(list)
    for event in load(path).events("jdk.OldObjectSample"):
        by_chunk[event.chunk].append(event)
    growth = [bytes_by_method(events)["leak"] for events in by_chunk.values()]
    assert len(growth) >= 30 and growth == sorted(growth) and growth[-1] > 2 * growth[len(growth) // 5]
    assert bytes_by_method(by_chunk[max(by_chunk)]).most_common(1)[0][0] == "leak"


def test_garbage_that_no_collection_has_seen_is_not_shown(tmp_path):
    with puppet(SERIAL, "-Xmn512m") as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--live") as recorder:
        jvm("Heap.garbage", 100)
    assert not load(tmp_path / "r.jfr").events("jdk.OldObjectSample")
    assert "no collection has examined" in recorder.log and "--live-gc" in recorder.log


def test_humongous_garbage_is_not_shown(tmp_path):
    flags = G1, "-Xms1g", "-Xmn32m", "-XX:G1HeapRegionSize=1m"
    with puppet(*flags) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", "--live") as recorder:
        jvm("Heap.humongous", 20)
        jvm("Heap.serve", 20)
    retained = bytes_by_method(final_snapshot(load(tmp_path / "r.jfr")))
    assert retained["leak"] > 0 and "humongous" not in retained
    assert "only young collections ran" in recorder.log


COLLECTORS = [
    (25, Z),  # generational: no minor cycle clears a weak reference
    *(
        pytest.param(jdk, recorder, marks=pytest.mark.long)
        for jdk in (11, 17, 21, 25)
        for recorder in (G1, SERIAL, PARALLEL, Z, SHENANDOAH)
        if (jdk, recorder) not in ((25, Z), (11, SHENANDOAH))
    ),
]


@pytest.mark.parametrize(("jdk", "recorder"), COLLECTORS)
def test_garbage_does_not_pass_for_a_leak(tmp_path, jdk, recorder):
    with puppet("-XX:+UnlockExperimentalVMOptions", recorder, "-Xmx256m", jdk=jdk) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=32k", "--live"):
            jvm("Heap.serve", 20)
            time.sleep(1.5)  # under generational ZGC, a collection vouches only for objects that are half a second old
            jvm("Puppet.collect")
            jvm("Heap.serve", 20)
        retained = bytes_by_method(final_snapshot(load(tmp_path / "r.jfr")))
        assert retained["leak"] > MB / 4 and retained["garbage"] < 2 * MB


def test_survivors_outlast_the_jvm(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet(SERIAL, "-Xmn16m") as jvm, agent_recording(jvm, path, "--alloc=64k", "--live") as recorder:
        jvm("Heap.serve", 30)
        time.sleep(1)
        jvm.process.send_signal(signal.SIGKILL)
        recorder.wait()
    assert bytes_by_method(final_snapshot(load(path)))["leak"] > 0


def chain_of(event):
    """From the survivor outwards: each referrer's class, and its field or None."""
    steps, reference = [], event.object.referrer
    while reference:
        steps.append((reference.object.type, reference.field and reference.field.name, reference.skip))
        reference = reference.object.referrer
    return steps


@pytest.mark.parametrize("jdk", [25, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 17, 21))])
def test_roots_name_the_fields_that_hold_a_leak(tmp_path, jdk):
    path = tmp_path / "r.jfr"
    with puppet("-Xcheck:jni", jdk=jdk) as jvm:
        with agent_recording(jvm, path, "--alloc=64k", "--live", "--live-gc", "--live-roots=30s") as recorder:
            jvm("Heap.serve", 10)
            jvm("Heap.chain", 1000)
            jvm("Heap.borrow")
            jvm("Heap.hoard")
            jvm("Heap.keepArrays")
        assert jvm.finish() == ""
    recorded = assert_readers_agree(path)
    rooted = [event for event in final_snapshot(recorded) if event.root]
    leaked = [e for e in rooted if e.stack[0].name == "leak" and e.object.type == "[B"]
    assert [step[:2] for step in chain_of(leaked[0])] == [
        ("Heap$Session", "history"),
        ("java/util/HashMap$Node", "value"),
        ("[Ljava/util/HashMap$Node;", None),
        ("java/util/HashMap", "table"),
        ("Heap", "SESSIONS"),
    ]
    assert {e.root.description for e in leaked} == {"Heap.SESSIONS"}
    assert {e.root.type for e in rooted if e.stack[0].name == "scratch"} == {"Stack Variable"}
    assert {e.root.type for e in rooted if e.stack[0].type == "Heap$Hoard"} == {"Stack Variable"}
    assert {e.object.type for e in rooted if "Heap.keepArrays" in e.names} >= {"[F", "[I"}

    far = chain_of(next(e for e in rooted if e.stack[0].name == "chain" and e.object.type == "[B"))
    assert len(far) < 64 and len(far) + sum(step[2] for step in far) == 1002 and far[-1][1] == "chain"
    assert "paused the JVM for" in recorded.settings["root search"] and "paused the JVM for" in recorder.log


def test_strings_have_paths_and_what_has_none_says_why(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet() as jvm, agent_recording(jvm, path, "--live", "--live-gc", "--live-roots=30s"):
        jvm("Heap.leakStrings", 10_000, 3000)
        jvm("Heap.holdSoftly")
    leaked = [
        event for event in final_snapshot(load(path)) if "Heap.leakStrings" in event.names and event.object.type == "[B"
    ]
    assert len(leaked) > 20 and {event.root and event.root.description for event in leaked} == {"Heap.NAMES"}
    assert re.search(
        r"held by  unknown: the search found no strong.*\n +made at  Heap.holdSoftly",
        weft("report", path, "-e", "live").stdout,
    )


def test_a_table_too_large_for_the_search_still_gives_paths(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet(SERIAL) as jvm, agent_recording(jvm, path, "--alloc=64k", "--live", "--live-gc", "--live-roots=30s"):
        jvm("Heap.leakStrings", 600_000, 8)
    assert "Heap.NAMES" in {e.root.description for e in final_snapshot(load(path)) if e.root and e.object.type == "[B"}


def test_nothing_is_alive_after_a_full_heap_has_been_emptied(tmp_path):
    with puppet(SERIAL, "-Xmx32m") as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--live", "--live-gc"):
        jvm("Heap.spike")
    recorded = load(tmp_path / "r.jfr")
    assert max(growth_of(recorded.events("weft.LiveSite"), "spike", "[J")) > 10 * MB
    assert "spike" not in bytes_by_method(final_snapshot(recorded))


def test_the_search_for_roots_keeps_to_its_time(tmp_path):
    flags = "--live", "--live-gc", "--live-roots=1ms"
    with puppet() as jvm, agent_recording(jvm, tmp_path / "r.jfr", *flags) as recorder:
        jvm("Heap.garbage", 16)
        jvm("Heap.chain", 300_000)
    assert "before its time was up" in recorder.log


def test_attaching_and_the_final_snapshot_are_outside_the_recorded_time(tmp_path):
    """Rates would otherwise be too high, or too low."""
    path = tmp_path / "r.jfr"
    with puppet(SERIAL) as busy, puppet(SERIAL) as other:
        print("Heap.garbage", 8_000_000, file=busy.process.stdin, flush=True)
        flags = "--alloc=64k", "--live", "--live-gc", "--live-roots", "-F", 0
        with recording("-p", f"{busy.pid},{other.pid}", *flags, "-o", path):
            other("Heap.serve", 10)
    recorded, (start, length) = load(path), struct.unpack_from(">32xqq", path.read_bytes())
    times = [event.startTime for event in recorded.events("jdk.ObjectAllocationSample")]
    assert start <= min(times) and max(times) <= start + length
    assert max(event.startTime for event in recorded.events("jdk.GCPhasePause")) > start + length

    to = "--to", f"{length // 1000 + 1}us"
    weft("report", path, *to, "-o", tmp_path / "cut.jfr")
    whole = weft("report", path, "-e", "live", "--format=collapsed").stdout
    for source in (path, *to), (tmp_path / "cut.jfr",):
        assert weft("report", *source, "-e", "live", "--format=collapsed").stdout == whole != ""
