"""Classes that vanish or change under the agent, and a JVMTI that cannot be trusted."""

import re
import time
from pathlib import Path

import pytest

from harness.building import native
from harness.puppet import AGENT, MB, agent_recording, bytes_by_method, final_snapshot, puppet, redefining_flag
from harness.recording import load
from harness.running import wait_for
from harness.tools import ROOT


def own_arrays(recorded):
    """Samples of the arrays that a Churn$Passing class makes of itself: the class that each names, and its stack."""
    for event in recorded.events("jdk.ObjectAllocationSample"):
        if found := re.fullmatch(r"\[L(Churn\$Passing\d+);", event.objectClass):
            yield found[1], event.stack


@pytest.mark.parametrize("jdk", [17, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 21, 25))])
def test_no_frame_has_another_class_s_name(tmp_path, jdk):
    with puppet(redefining_flag(), "-XX:+UseSerialGC", jdk=jdk) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=8k", "--live"):
            jvm("Churn.pass", 1500, 25, 50)
        jvm.finish()
    samples = list(own_arrays(load(tmp_path / "r.jfr")))
    assert len({name for name, _ in samples}) > 900
    assert all(stack.names[-2:] == (f"{name}.call", f"{name}.own") for name, stack in samples)


def test_an_object_keeps_the_stack_of_a_class_unloaded_chunks_ago(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet() as jvm, agent_recording(jvm, path, "--alloc=1k", "--live", "--chunk=1s"):
        jvm("Heap.garbage", 32)  # until the sampler has caught up with the thread
        jvm("Churn.leaveOrphans", 100)
        wait_for(lambda: jvm("Churn.loadersAlive") == "0", "the loaders to go")
        wait_for(lambda: path.read_bytes().count(b"FLR\0") >= 5, "five chunks")
    orphans = [event for event in final_snapshot(load(path)) if event.object.type == "[J"]
    assert len({event.stack[0].type for event in orphans}) > 50
    for event in orphans:
        assert re.fullmatch(r"Churn\$Passing\d+\.call", event.names[-1]) and event.stack[0].line > 0
        assert event.names[0] == "Puppet.main" and event.thread.name == "main" and event.chunk >= 4


def test_lines_follow_a_redefinition(tmp_path):
    with puppet(redefining_flag()) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc=8k"):
        jvm("Heap.garbage", 32)
        jvm("Churn.runStaying", 100)
        jvm("Churn.redefineStaying")
        jvm("Puppet.collect")
        jvm("Churn.runStaying", 100)
    lines = [stack[0].line for _, stack in own_arrays(load(tmp_path / "r.jfr"))]
    source = (ROOT / "tests/workloads/agent/Churn.java").read_text().splitlines()
    assert "new Passing000000[" in source[lines[0] - 1]
    assert lines == sorted(lines) and set(lines) == {lines[0], lines[0] + 1024}


def test_a_faulty_jvmti_brings_neither_a_crash_nor_a_wrong_name(tmp_path):
    shim = native("libfaulty.so", "agent/faulty_jvmti.c")
    flags = "--alloc=8k", "--live", "--live-gc", "--live-roots", "--lock=1ms"
    with puppet(f"-agentpath:{shim}={AGENT}", "-XX:+UseSerialGC") as jvm:
        jvm("Heap.bustle", 4)
        with agent_recording(jvm, tmp_path / "r.jfr", *flags):
            jvm("Churn.pass", 1000, 20, 0)
            jvm("Heap.brieflyOnThreads", 20)
        faults, reused = map(int, re.search(r"(\d+) faults, (\d+) ids reused", jvm.finish()).groups())
    assert faults > 500 and reused > 500

    recorded = load(tmp_path / "r.jfr")
    tops = [(stack.names[-1], f"{name}.own") for name, stack in own_arrays(recorded)]
    assert all(top in (expected, "[broken: unnamed method]") for top, expected in tops)
    assert sum(top == expected for top, expected in tops) > 0.7 * len(tops) > 300
    assert recorded.losses["agent events dropped: the JVM answered with an error"] > 0


def test_only_the_guard_calls_jvmti():
    calls = re.compile(r"\(\*\(?(\w+)\)?\)->")
    receivers = {name for source in (ROOT / "agent").glob("*.c") for name in calls.findall(source.read_text())}
    assert receivers == {"vm"}


def resident(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def has_ids(stack):
    return stack[0].descriptor != "(L?;)L?;"


def exhaust_method_ids(jvm, path, *flags):
    with agent_recording(jvm, path, "--alloc=4k", "--method-ids=1m", *flags):
        jvm("Heap.garbage", 32)
        for _ in range(12):
            jvm("Churn.pass", 1000, 1000, 0)


@pytest.mark.parametrize("jdk", [17, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 21, 25))])
def test_stacks_go_on_by_name_when_the_jvm_keeps_too_many_method_ids(tmp_path, jdk):
    path = tmp_path / "r.jfr"
    with puppet("-XX:+UseSerialGC", "-Xcheck:jni", "-XX:MaxJavaStackTraceDepth=200", jdk=jdk) as jvm:
        exhaust_method_ids(jvm, path, "--live")
        recorded = load(path)
        samples = list(own_arrays(recorded))
        # The JVM keeps 112 bytes for each, and the agent errs on the safe side.
        assert MB / 224 < len({name for name, stack in samples if has_ids(stack)}) < 1.1 * MB / 112
        assert len({name for name, _ in samples}) > 11_000 and not recorded.losses
        for name, stack in samples:
            assert stack.names[0] == "Puppet.main" and stack.names[-2:] == (f"{name}.call", f"{name}.own")
        assert len({stack[0].line for _, stack in samples}) == 1

        # The ids outlast the recording, and so does their count.
        with agent_recording(jvm, path, "--alloc=64k", "--method-ids=1m", "--lock=5ms"):
            jvm("Heap.garbage", 64)
            jvm("Heap.descend", 500)
            jvm("Contention.contend", 2, 20)
            jvm("Contention.delayEnd", 20)
        recorded = load(path)
        allocations = recorded.events("jdk.ObjectAllocationSample")
        assert not any(has_ids(event.stack) for event in allocations if event.stack[0].is_java)
        # The agent's own Throwables are in nobody's weight.
        assert bytes_by_method(allocations)["garbage"] == pytest.approx(68 * MB, abs=MB / 2)
        assert {e.names[0] for e in allocations if "Heap.descend" in e.names} == {"[truncated]"}
        for kind, method in ("jdk.JavaMonitorEnter", "enterLedger"), ("jdk.ThreadPark", "takeLock"):
            assert sum(f"Contention.{method}" in event.names for event in recorded.events(kind)) == 2

        with agent_recording(jvm, path, "--alloc=4k"):
            jvm("Heap.garbage", 32)
        assert all(has_ids(event.stack) for event in load(path).events("jdk.ObjectAllocationSample"))
        assert jvm.finish() == ""


@pytest.mark.long
@pytest.mark.parametrize("jdk", [21, 25])
def test_virtual_threads_have_stacks_by_name(tmp_path, jdk):
    with puppet("-XX:+UseSerialGC", jdk=jdk) as jvm:
        exhaust_method_ids(jvm, tmp_path / "r.jfr")
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", "--method-ids=1m", "--lock=5ms"):
            jvm("Heap.onVirtualThreads", 20)
            jvm("Contention.contendFromVirtualThread", 50)
        assert jvm.finish() == ""
    recorded = load(tmp_path / "r.jfr")
    assert bytes_by_method(recorded.events("jdk.ObjectAllocationSample"))["garbage"] == pytest.approx(80 * MB, rel=0.05)
    assert any("Contention.enterLedger" in event.names for event in recorded.events("jdk.JavaMonitorEnter"))


@pytest.mark.long
def test_a_jvm_whose_throwables_have_no_stack_loses_it_past_the_limit(tmp_path):
    with puppet("-XX:+UseSerialGC", "-XX:-StackTraceInThrowable") as jvm:
        exhaust_method_ids(jvm, tmp_path / "r.jfr")
    recorded = load(tmp_path / "r.jfr")
    bare = [e for e in recorded.events("jdk.ObjectAllocationSample") if e.names == ("[broken: too many method ids]",)]
    assert list(recorded.losses.values()) == [len(bare)]


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("recorder", ["G1", "Serial", "Parallel", "Z", "Shenandoah"])
def test_memory_levels_off_over_200000_classes(tmp_path, recorder):
    flags = f"-XX:+Use{recorder}GC", "-Xms128m", "-Xmx128m", "-XX:+AlwaysPreTouch", redefining_flag()
    sizes = []
    with puppet(*flags, jdk=25) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=16k", "--live", "--chunk=1s") as weft:
            for _ in range(10):
                jvm("Churn.pass", 20_000, 1000, 500)
                time.sleep(0.5)
                sizes.append((resident(jvm.pid), resident(weft.pid)))
        jvm.finish()
    print(recorder, [(in_jvm // MB, in_weft // MB) for in_jvm, in_weft in sizes])
    in_jvm, in_weft = zip(*sizes, strict=True)
    # The recorder can still take a step of some megabytes in the sixth round.
    assert min(in_weft[-2:]) < max(in_weft[:6]) + 2 * MB
    # HotSpot never frees the block of jmethodIDs of a loader that has been on a sampled stack. Nothing else may grow.
    assert min(in_jvm[-2:]) - max(in_jvm[:5]) < 100_000 * 200
