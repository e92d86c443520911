"""Allocation stacks that the agent copies and weft walks, against those that the JVM gives."""

import contextlib
import re

import pytest

from harness.building import java_classes, native
from harness.puppet import COUNTERS, agent_recording, copy_counts, puppet
from harness.recording import load
from harness.running import recording, weft
from harness.stacks import markers
from harness.tomcat import load_for, tomcat
from harness.tools import java

long = pytest.mark.long
DIFFERS = "no more stacks are copied"
ALLOC = "--alloc=8k"
RUN_MS = 2500  # copying starts a second after the last class was loaded
C2 = ("-XX:TieredStopAtLevel=4", "-Xbatch")


@contextlib.contextmanager
def warm(*flags, jdk=17):
    interpreted = "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Sites::interpreted"
    with puppet(*COUNTERS, *interpreted, *flags, jdk=jdk) as jvm:
        jvm("Sites.rounds", 20_000)
        jvm("Sites.run", 10)
        yield jvm


def array_samples(path):
    """Leaves out the small objects, which are sampled too seldom to be in every recording."""
    samples = load(path).events("jdk.ObjectAllocationSample")
    sites = "inlined", "interpreted", "round", "last"
    return [event for event in samples if markers(event.stack) or event.stack[0].name in sites]


@pytest.mark.parametrize(
    ("jdk", "flags", "options"),
    [
        (17, C2, ("-F", 99, "--live")),
        (25, ("-XX:+UseZGC",), ()),
        *(pytest.param(jdk, flags, (), marks=long) for jdk in (11, 21, 26, 27) for flags in (C2, ("-Xint",))),
    ],
)
def test_a_copy_gives_the_stack_that_the_jvm_does(tmp_path, jdk, flags, options):
    with warm(*flags, jdk=jdk) as jvm:
        with agent_recording(jvm, tmp_path / "ours.jfr", ALLOC, *options) as ours:
            jvm("Sites.run", RUN_MS)
        # A search for roots needs the JVM's own stacks.
        with agent_recording(jvm, tmp_path / "theirs.jfr", ALLOC, "--live", "--live-roots") as theirs:
            jvm("Sites.run", 500)
        assert jvm.finish() == ""
    counts = copy_counts(ours.log)
    assert counts.copied > counts.all / 10 and counts.checked >= 32 and counts.failed == 0 and DIFFERS not in ours.log
    assert copy_counts(theirs.log).copied == 0
    # The frames below are reflection's, which differ from one call to the next.
    walked, given = (
        {event.stack[: event.names[::-1].index("Sites.run") + 1] for event in array_samples(tmp_path / name)}
        for name in ("ours.jfr", "theirs.jfr")
    )
    assert walked == given and len(given) == 7
    assert {event.names[0] for event in array_samples(tmp_path / "ours.jfr")} == {"Puppet.main"}


def test_nothing_is_taken_from_copies_that_differ_from_the_jvm_s_stacks(tmp_path):
    shallow = f"-agentpath:{native('libshallow.so', 'agent/shallow_jvmti.c')}"
    with warm(shallow) as jvm, agent_recording(jvm, tmp_path / "r.jfr", ALLOC) as recorder:
        jvm("Sites.run", RUN_MS)
    assert DIFFERS in recorder.log and copy_counts(recorder.log).copied == 0
    assert {event.names[0] for event in array_samples(tmp_path / "r.jfr")} == {"Puppet.obey"}


def test_the_last_copies_are_walked_before_the_jvm_exits(tmp_path):
    with warm() as jvm, agent_recording(jvm, tmp_path / "r.jfr", ALLOC) as recorder:
        print("Sites.runAndHalt", RUN_MS, file=jvm.process.stdin, flush=True)
        assert jvm.process.wait() == 0
        recorder.wait()
    samples = array_samples(tmp_path / "r.jfr")
    assert copy_counts(recorder.log).copied > 0 and not any(markers(event.stack) for event in samples)
    assert sum(event.names[-1] == "Sites.last" for event in samples) == 20


def test_classes_that_begin_to_come_and_go_keep_their_names(tmp_path):
    with warm("-XX:+UseSerialGC") as jvm, agent_recording(jvm, tmp_path / "r.jfr", ALLOC) as recorder:
        jvm("Sites.runAndUnload", RUN_MS, 1500)
    assert copy_counts(recorder.log).copied > 0
    samples = [
        (found[1], event)
        for event in load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample")
        if (found := re.fullmatch(r"\[L(Churn\$Passing\d+);", event.objectClass))
    ]
    assert len(samples) > 2500
    assert all(event.names[-2:] == (f"{name}.call", f"{name}.own") for name, event in samples)


def test_a_virtual_thread_keeps_its_frozen_frames(tmp_path):
    with warm(jdk=25) as jvm, agent_recording(jvm, tmp_path / "r.jfr", ALLOC) as recorder:
        jvm("Sites.runInVirtualThread", RUN_MS)
    samples = array_samples(tmp_path / "r.jfr")
    assert len(samples) > 500 and all("java/lang/VirtualThread.run" in event.names for event in samples)
    assert not any(markers(event.stack) for event in samples) and copy_counts(recorder.log).failed == 0


def test_a_jvm_that_makes_upcalls_gives_its_own_stacks(tmp_path):
    command = java(25), "-cp", java_classes("Upcalls.java", release=25), "Upcalls", RUN_MS
    counts = copy_counts(weft("record", "--verbose", ALLOC, "-o", tmp_path / "r.jfr", "--", *command).stderr)
    assert counts.copied == 0
    inside = [
        event
        for event in load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample")
        if "Upcalls.compare" in event.names
    ]
    assert len(inside) > 300 and {event.names[0] for event in inside} == {"Upcalls.main"}


@long
@pytest.mark.parametrize("jdk", [17, 25])
def test_tomcat(tmp_path, jdk):
    with tomcat(tmp_path, jdk) as running:
        load_for(running.url, 30)
        with recording("--verbose", "-p", running.pid, "--alloc=64k", "--live", "-o", tmp_path / "r.jfr") as recorder:
            load_for(running.url, 20)
    counts = copy_counts(recorder.log)
    print(counts)
    assert counts.copied > counts.all / 4 and counts.failed == 0 and DIFFERS not in recorder.log
    assert not any(markers(event.stack) for event in load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample"))
