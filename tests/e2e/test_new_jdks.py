"""The newest JDKs under a real application, and those to come, which may lack a field that weft reads."""

import os
import re
import signal
from collections import Counter
from pathlib import Path

import pytest

from harness.building import java_classes, native
from harness.calls import Calls
from harness.puppet import agent_recording, puppet, redefining_flag
from harness.recording import load
from harness.running import recording, started, wait_for, weft
from harness.stacks import (
    SCENARIOS,
    assert_share,
    chains,
    java_thread_stacks,
    markers,
    sample,
    share,
    stack_classes,
    stacks_of,
)
from harness.tomcat import HOME, load_for, tomcat
from harness.tools import EARLY_JDK, WEFT, java, jdk_tool

NEW_JDKS = [pytest.param(26, marks=pytest.mark.long), 27, pytest.param(EARLY_JDK, marks=pytest.mark.long)]
# Without a final GC and enough samples, two seconds may leave no sampled object that is known to be alive.
EVERYTHING = ("--all", "--alloc=64k", "--live-gc", "--lock=2ms", "-F", 499)
SERVLET = "RequestInfoExample.doGet"
WORKER = "org/apache/tomcat/util/threads/TaskThread$WrappingRunnable.run"


def assert_whole_tomcat(jdk, recorded):
    assert re.match(rf"{jdk}\b", recorded.settings["jvm"])
    kinds = "jdk.ExecutionSample", "profiler.WallClockSample", "weft.OffCpu", "jdk.ObjectAllocationSample"
    found = {
        kind: Counter(event.stack for event in recorded.events(kind) if "-exec-" in event.thread.name)
        for kind in (*kinds, "jdk.ThreadPark")
    }
    classpath = [*HOME.glob("*/*.jar"), "/usr/share/tomcat10-examples/examples/WEB-INF/classes"]
    calls = Calls(jdk, classpath, [stack for stacks in found.values() for stack in stacks])
    for kind, stacks in found.items():
        shows_entries = kind in kinds[:3]  # JVMTI has no native frames
        # Before its first Java method and after its last, a thread has none to show.
        in_java = Counter({stack: count for stack, count in stacks.items() if stack[-1].name != "clone3"})
        assert_share(
            in_java,
            lambda s, e=shows_entries: s.names[0] == "java/lang/Thread.run" and not markers(s) and calls.hold_in(s, e),
            0.995,
        )
        assert share(stacks, lambda stack: WORKER in stack.names) > 0.9, kind
    for kind in "jdk.ExecutionSample", "jdk.ObjectAllocationSample":
        assert any(SERVLET in stack.names for stack in found[kind]), kind
    assert recorded.events("jdk.OldObjectSample")


@pytest.mark.parametrize("jdk", NEW_JDKS)
def test_everything_of_tomcat_by_attach(jdk, tmp_path):
    with tomcat(tmp_path, jdk) as server, recording(*EVERYTHING, "-p", server.pid, "-o", tmp_path / "a.jfr") as run:
        load_for(server.url, 2)
    assert "no agent" not in run.log
    assert_whole_tomcat(jdk, load(tmp_path / "a.jfr"))


@pytest.mark.parametrize("jdk", NEW_JDKS)
@pytest.mark.long
def test_everything_of_tomcat_by_launch(jdk, tmp_path):
    with tomcat(tmp_path, jdk, prefix=(WEFT, "record", *EVERYTHING, "-o", tmp_path / "a.jfr", "--")) as server:
        load_for(server.url, 2)
        os.kill(server.pid, signal.SIGTERM)
        server.process.wait(timeout=60)
    assert_whole_tomcat(jdk, load(tmp_path / "a.jfr"))


@pytest.mark.parametrize("jdk", [26, 27, pytest.param(EARLY_JDK, marks=pytest.mark.long)])
def test_the_agent_names_methods_whose_ids_are_freed_with_their_class(jdk, tmp_path):
    with puppet(redefining_flag(), "-XX:+UseSerialGC", "-Xcheck:jni", jdk=jdk) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=8k", "--live"):
            jvm("Churn.pass", 1500, 25, 50)
        wait_for(lambda: jvm("Churn.loadersAlive") == "0", "the loaders to go")
        assert jvm.finish() == ""
    samples = [
        (found[1], event.names[-2:])
        for event in load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample")
        if (found := re.fullmatch(r"\[L(Churn\$Passing\d+);", event.objectClass))
    ]
    assert len({name for name, _ in samples}) > 900
    assert all(top == (f"{name}.call", f"{name}.own") for name, top in samples)


@pytest.mark.long
@pytest.mark.parametrize("jdk", [26, 27])
def test_every_launch_has_its_roots_whenever_weft_first_reads_the_jvm(jdk, tmp_path):
    path, command = tmp_path / "a.collapsed", (jdk_tool("javap", jdk), "java.lang.String")
    for _ in range(30):
        weft("record", "-F", 999, "-o", path, "--", *command)
        in_main = [line for line in path.read_text().splitlines() if "javap/Main.main" in line]
        assert in_main and all(line.startswith("com/sun/tools/javap/Main.main") for line in in_main)


def test_a_refusal_blames_xrs_only_where_it_is_set(tmp_path):
    def refusal(*flags):
        with started(java(27), *flags, "-cp", java_classes("stacks/Renamer.java"), "Renamer", ready="running") as jvm:
            Path(f"/tmp/.java_pid{jvm.pid}").unlink(missing_ok=True)
            return weft("record", "-F", 0, "--alloc", "-d", 0.1, "-p", jvm.pid, "-o", tmp_path / "a.jfr", status=None)

    assert "with -Xrs it opens none" in refusal("-Xrs").stderr
    log = refusal().stderr
    assert "finds no thread named Signal Dispatcher" in log and "-Xrs" not in log


def without(field):
    return [f"-agentpath:{native('libhide_field.so', 'stacks/hide_field.c')}={field}"]


def gaps_of(recorded):
    return " ".join({event.description for event in recorded.events("weft.Gap")})


def test_without_line_tables_only_the_lines_are_lost(tmp_path):
    field, scenarios = "ConstMethod::_flags._flags", ("calls", "adapters", "jni")
    with chains(27, *scenarios, flags=without(field)) as jvm:
        recorded = sample(jvm, tmp_path, 1)
        assert f"no {field}, so stacks lack line numbers" in weft("doctor", jvm.pid, status=None).stdout
    assert f"no {field}, so stacks lack line numbers" in gaps_of(recorded)
    stacks = java_thread_stacks(recorded)
    calls = Calls(27, [stack_classes()], stacks)
    assert_share(stacks, lambda s: s.names[0] == "Chains.run" and not markers(s) and calls.hold_in(s), 0.98)
    assert {frame.line for stack in stacks for frame in stack} == {0}


def test_without_debug_information_only_inlined_methods_are_lost(tmp_path):
    with chains(27, "calls", flags=without("nmethod::_scopes_pcs_offset")) as jvm:
        recorded = sample(jvm, tmp_path, 1)
    assert "so stacks lack inlined methods" in gaps_of(recorded)
    stacks = stacks_of(recorded, "calls")
    chain = ("Chains.run", "Chains.apartTurn", "Chains.apartCalls", "Chains.apartOne", "Chains.apartTwo")
    assert_share(stacks, lambda stack: stack.names[:2] == chain[:2] and not markers(stack), 0.98)
    assert (*chain, "Chains.apartFour") in {stack.names for stack in stacks}


@pytest.mark.long
@pytest.mark.parametrize(
    "field, loss, least_whole",
    [
        ("nmethod::_comp_level", "the difference between C1's code and C2's", 0.99),
        ("nmethod::_stub_offset", "the callers of a compiled method's last instructions", 0.7),
        ("nmethod::_orig_pc_offset", "deoptimised frames", 0.9),
        ("Klass::_class_loader_data", "the difference between the JDK's classes and the application's", 0.9),
        ("InterpreterCodelet::_description", "the Java frames of samples in the interpreter", 0.5),
        ("StubRoutines::_call_stub_return_address", "what lies beneath a call from native code into Java", 0),
        ("JavaCallWrapper::_anchor", "a start at the thread's first Java method", 0.99),
        ("JavaFrameAnchor::_last_Java_pc", "a start at the thread's first Java method, carriers", 0.99),
        ("OSThread::_pthread_id", "carriers of virtual threads", 0.99),
        ("JavaThread::_saved_exception_pc", "some callers of the stubs", 0.99),
        ("vframeArray::_original", "the names of frames that deoptimisation is rebuilding", 0.99),
        ("PerfMemory::_prologue", None, 0.9),
        ("CodeBlob::_frame_complete_offset", None, 0.99),
        ("CodeBlob::_size", None, 0.99),
        ("Threads::_number_of_threads", None, 0.99),
        ("MetaspaceObj::_aot_metaspace_base", None, 0.99),
    ],
)
def test_any_other_missing_field_makes_no_stack_wrong(field, loss, least_whole, tmp_path):
    with chains(27, *SCENARIOS, "deopts", flags=without(field)) as jvm:
        recorded = sample(jvm, tmp_path, 3)
    assert f"no {field}, so stacks lack {loss}" in gaps_of(recorded) if loss else not gaps_of(recorded)
    stacks = java_thread_stacks(recorded)
    assert_share(stacks, Calls(27, [stack_classes()], stacks).hold_in, 0.999)
    assert share(stacks, lambda stack: not markers(stack)) >= least_whole
    assert share(stacks, lambda stack: "Chains.run" in stack.names) > 0.5


@pytest.mark.parametrize(
    "field",
    [
        "CompressedOops::_shift",
        pytest.param("CollectedHeap::_total_collections", marks=pytest.mark.long),
        pytest.param("Universe::_collectedHeap", marks=pytest.mark.long),
    ],
)
def test_a_jvm_whose_objects_cannot_be_read_says_so_and_keeps_its_stacks(field, tmp_path):
    with chains(27, *SCENARIOS, "deopts", flags=without(field)) as jvm:
        recorded = sample(jvm, tmp_path, 1)
    assert f"its Java objects cannot be read, because its VMStructs have no {field}" in gaps_of(recorded)
    assert "stacks lack" not in gaps_of(recorded)
    stacks = java_thread_stacks(recorded)
    assert_share(stacks, Calls(27, [stack_classes()], stacks).hold_in, 0.999)
    assert share(stacks, lambda stack: not markers(stack)) >= 0.9
    assert share(stacks, lambda stack: "Chains.run" in stack.names) > 0.5


@pytest.mark.parametrize("field", ["Method::_constMethod", pytest.param("nmethod::_method", marks=pytest.mark.long)])
def test_a_field_that_names_need_leaves_native_frames_and_says_why(field, tmp_path):
    with chains(27, "jni", flags=without(field)) as jvm:
        recorded = sample(jvm, tmp_path, 0.5)
    assert f"no {field}" in gaps_of(recorded)
    assert any({"Java_Chains_readZeros", "vfs_read"} <= set(stack.names) for stack in stacks_of(recorded, "jni"))
