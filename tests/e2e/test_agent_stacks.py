"""Java frames from the agent, for JVMs whose own weft cannot read."""

from collections import defaultdict

import pytest

from harness.puppet import agent_recording, puppet
from harness.recording import load

BIASED = "[safepoint-biased]"


@pytest.mark.parametrize(
    "flags",
    [pytest.param(("-XX:+UseSerialGC",), marks=pytest.mark.long), ("-zero", "-XX:+UseSerialGC")],
    ids=["hotspot", "zero"],
)
def test_java_frames_are_joined_only_where_they_fit(tmp_path, flags):
    with puppet(*flags) as jvm:
        jvm("Spin.start")
        with agent_recording(jvm, tmp_path / "r.jfr", "-F", 99, "--java-stacks=agent"):
            jvm("Puppet.sleep", 4000)
    stacks = defaultdict(list)
    for event in load(tmp_path / "r.jfr").events("jdk.ExecutionSample"):
        assert any(frame.is_java for frame in event.stack) == (event.names[0] == BIASED)
        if event.names[0] == BIASED:
            stacks[event.thread.name].append(event.stack)

    in_java = stacks["in Java"]
    assert len(in_java) > 10 and {stack.names[-1] for stack in in_java} <= {"Spin.inJava", "Spin.count"}
    assert {stack.names[1] for stack in in_java} == {"java/lang/Thread.run"} and in_java[0][0].line > 0

    joined = [stack for stack in stacks["in long calls"] if any(f.type.startswith("libz.") for f in stack)]
    assert len(joined) > 5
    for stack in joined:
        assert "Spin.inLongCalls" in stack.names and "java/util/zip/Deflater.deflate" in stack.names

    for stack in stacks["in short calls"]:
        if any(frame.type.startswith("libz") for frame in stack):
            assert "Spin.compressing" in stack.names
        if any("getLength" in frame.name for frame in stack):
            assert "Spin.asking" in stack.names


def test_a_long_wait_gets_its_java_frames(tmp_path):
    with puppet() as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--wall", "--offcpu", "--java-stacks=agent"):
        jvm("Puppet.sleep", 3000)
    recorded = load(tmp_path / "r.jfr")
    (wait,) = (wait for wait in recorded.events("weft.OffCpu") if "Puppet.sleep" in wait.names)
    assert wait.duration > 2.9e9 and wait.names[0] == BIASED and "JVM_Sleep" in wait.names
    assert sum(each.samples for each in recorded.events("profiler.WallClockSample") if each.stack == wait.stack) > 30
