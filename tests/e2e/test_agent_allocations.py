"""The weights of allocation samples, against what the program is known to allocate."""

import os
from collections import Counter

import pytest

from harness.puppet import MB, agent_recording, bytes_by_method, final_snapshot, puppet, puppet_command
from harness.recording import load
from harness.running import weft

KB = 1024
SAMPLING_JDKS = 11, 17, 21, 25, 26, 27
SMALL_EDEN = "-Xmn32m"


def matrix(defaults, everything):
    return [pytest.param(*row, marks=[] if row in defaults else [pytest.mark.long]) for row in everything]


def samples_of(path):
    return load(path).events("jdk.ObjectAllocationSample")


@pytest.mark.parametrize(
    ("jdk", "threads", "way"),
    matrix(
        [(17, 200, "launch"), (25, 200, "attach")],
        [(jdk, threads, way) for jdk in SAMPLING_JDKS for threads in (20, 200, 2000) for way in ("launch", "attach")],
    ),
)
def test_threads_that_allocate_seldom(tmp_path, jdk, threads, way):
    path, rounds, kilobytes = tmp_path / "r.jfr", 16, 16_000 // threads
    if way == "launch":
        command = puppet_command(SMALL_EDEN, jdk=jdk, orders=[f"Pool.start {threads}", f"Pool.serve 16 {kilobytes} 40"])
        weft("record", "-F", 0, "--alloc", "-o", path, "--", *command)
    else:
        with puppet(SMALL_EDEN, jdk=jdk) as jvm:
            jvm("Pool.start", threads)
            jvm("Pool.serve", 1, 600, 40)  # none of which the recording may count
            jvm("Pool.serve", 1, 1, 0)
            with agent_recording(jvm, path, "--alloc"):
                jvm("Pool.serve", rounds, kilobytes, 40)
    totals = bytes_by_method(samples_of(path))
    site = rounds * threads * kilobytes * KB
    # 250 MiB are 500 samples, so chance accounts for 4% or less.
    assert totals["parse"] == pytest.approx(site, rel=0.2) and totals["render"] == pytest.approx(site, rel=0.2)
    assert totals["accept"] < 0.03 * site
    assert totals["garbage"] == pytest.approx(rounds * 40 * MB, rel=0.02)


COLLECTORS = [(jdk, name) for jdk in (11, 17, 21, 27) for name in ("G1", "Serial", "Parallel")]
COLLECTORS += [(jdk, name) for jdk in (17, 21, 27) for name in ("Shenandoah", "Z")]


@pytest.mark.parametrize(
    ("jdk", "recorder", "medium"),
    matrix([(11, "G1", 512), (21, "G1", 256)], [(*pair, medium) for pair in COLLECTORS for medium in (256, 512)]),
)
def test_mixed_sizes(tmp_path, jdk, recorder, medium):
    with puppet(f"-XX:+Use{recorder}GC", jdk=jdk) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc"):
        jvm("Heap.mix", 1024, medium * KB, 4 * MB, 0)
    totals = bytes_by_method(samples_of(tmp_path / "r.jfr"))
    for size in "small", "medium", "huge":
        assert totals[size] == pytest.approx(1024 * MB, rel=0.1), size


@pytest.mark.long
@pytest.mark.parametrize(("jdk", "virtual"), [(11, 0), (17, 0), (21, 0), (21, 1), (25, 0), (25, 1), (27, 1)])
def test_a_thread_for_each_request(tmp_path, jdk, virtual):
    with puppet(SMALL_EDEN, jdk=jdk) as jvm:
        jvm("Pool.serveOnNewThreads", 100, 50, virtual)
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc"):
            jvm("Pool.serveOnNewThreads", 4000, 50, virtual)
    totals = bytes_by_method(samples_of(tmp_path / "r.jfr"))
    assert [totals["parse"], totals["render"]] == [pytest.approx(200_000 * KB, rel=0.2)] * 2


@pytest.mark.long
@pytest.mark.parametrize(("jdk", "recorder"), [(11, "G1"), (21, "Z"), (27, "G1")])
def test_threads_may_end_while_a_session_begins_or_ends(tmp_path, jdk, recorder):
    environment = {**os.environ, "MALLOC_PERTURB_": "165", "MALLOC_CHECK_": "3"}
    with puppet(SMALL_EDEN, f"-XX:+Use{recorder}GC", jdk=jdk, env=environment) as jvm:
        jvm("Pool.churn", 4)
        for _ in range(60):
            with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k") as recorder:
                jvm("Heap.garbage", 1)
            assert "warning" not in recorder.log
        assert jvm.finish() == ""


def test_each_thread_s_weights_add_up_to_its_bytes(tmp_path):
    with puppet(SMALL_EDEN) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k"):
        jvm("Pool.start", 20)
        jvm("Pool.serve", 20, 25, 40)
    totals = Counter()
    for event in samples_of(tmp_path / "r.jfr"):
        totals[event.thread.name] += event.weight
    for number in range(20):
        assert totals[f"pool {number}"] == pytest.approx(20 * 2 * 25 * KB, abs=(64 + 16) * KB)


@pytest.mark.parametrize("jdk", [21, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 27))])
def test_a_pool_s_leak_has_its_true_size(tmp_path, jdk):
    with puppet(SMALL_EDEN, jdk=jdk) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--live", "--live-gc"):
        jvm("Pool.start", 200)
        jvm("Pool.leak")
        jvm("Pool.serve", 20, 50, 40)
    assert bytes_by_method(final_snapshot(load(tmp_path / "r.jfr")))["render"] == pytest.approx(200_000 * KB, rel=0.2)


def test_bytes_that_the_jvm_cannot_sample_are_a_gap(tmp_path):
    with puppet("-XX:+UseSerialGC", "-Xmn512m", "-XX:TLABSize=4m", "-XX:-ResizeTLAB") as jvm:
        jvm("Pool.start", 20)
        jvm("Pool.serve", 1, 1, 0)
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc") as recorder:
            jvm("Pool.serve", 4, 128, 0)
    (gap,) = load(tmp_path / "r.jfr").events("weft.Gap")
    assert gap.description.startswith("20 MiB of allocations are missing") and "nothing was lost" not in recorder.log
