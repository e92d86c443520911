"""The agent as a guest: what it leaves behind, and how it takes a recorder that stalls, dies or comes twice."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
from pathlib import Path

import pytest

from harness.building import native
from harness.puppet import AGENT, AGENT_RUNS, COUNTERS, agent_recording, bytes_by_method, puppet, puppet_command
from harness.recording import load
from harness.running import read_until, started, wait_for, weft
from harness.tools import WEFT, jdk_tool

EVERYTHING = "--alloc=64k", "--live", "--lock=1ms"


def thread_dump(jvm):
    command = [jdk_tool("jcmd"), "-J-XX:TieredStopAtLevel=1", str(jvm.pid), "Thread.print"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def holdings(jvm):
    references = re.search(r"JNI global refs: (\d+), weak refs: (\d+)", thread_dump(jvm)).groups()
    return references, len(os.listdir(f"/proc/{jvm.pid}/task")), len(os.listdir(f"/proc/{jvm.pid}/fd"))


STEADY = "-XX:+UseSerialGC", "-Xint"  # no threads come and go, and no compiler holds references


@pytest.mark.parametrize(
    ("jdk", "cycles"), [(17, 15), *(pytest.param(jdk, 200, marks=pytest.mark.long) for jdk in (11, 17, 25))]
)
def test_cycles_leave_nothing_behind(tmp_path, jdk, cycles):
    def cycle(*flags):
        with agent_recording(jvm, tmp_path / "r.jfr", *EVERYTHING, *flags):
            jvm("Heap.awaitTurns", 40)

    with puppet(*STEADY, "-Xcheck:jni", "-XX:+EnableDynamicAgentLoading", jdk=jdk) as jvm:
        jvm("Heap.bustle", 32)
        cycle("--live-gc", "--live-roots")
        before = holdings(jvm)
        for number in range(cycles):
            cycle(*(("--live-gc", "--live-roots") if number % 5 == 0 else ()))
        wait_for(lambda: holdings(jvm) == before, f"references, threads and descriptors to be {before}", 20)
        assert jvm.finish() == ""
    assert load(tmp_path / "r.jfr").events("jdk.JavaMonitorEnter")


def test_the_agent_s_loop_frees_its_local_references(tmp_path):
    census = native("libcensus.so", "agent/census.c")
    with puppet(f"-agentpath:{census}", "-XX:+UseSerialGC", "-Xmn8m", "-Xcheck:jni") as jvm:
        jvm("Heap.bustle", 2)
        with agent_recording(jvm, tmp_path / "r.jfr", *EVERYTHING, "-F", 999, "--java-stacks=agent"):
            counts = []
            for _ in range(10):
                jvm("Heap.garbage", 30)
                counts.append(int(jvm("Census.localReferences")))
        # Each round is about five collections and as many turns of the loop.
        assert 0 < statistics.median(counts[-5:]) <= statistics.median(counts[:5]) + 6
        assert jvm.finish() == ""


def agent_is_idle(jvm):
    return "weft agent" not in thread_dump(jvm)


def test_a_killed_weft_is_noticed_and_replaced(tmp_path):
    with puppet(*STEADY) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", *EVERYTHING):
            pass
        before = holdings(jvm)
        command = WEFT, "record", "--verbose", "-F", 0, "-p", jvm.pid, "-o", tmp_path / "killed.jfr", *EVERYTHING
        with started(*command, stderr=subprocess.PIPE) as doomed:
            read_until(doomed.stderr, AGENT_RUNS)
            jvm("Heap.mix", 8, 4096, 65536, 1)
            assert holdings(jvm) != before
        wait_for(lambda: holdings(jvm) == before, "the agent to let go")
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k"):
            jvm("Heap.garbage", 32)
    assert bytes_by_method(load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample"))["garbage"] > 0


def test_a_stalled_collector_holds_nothing_up(tmp_path):
    with puppet() as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc=4k", "--live") as recorder:
        recorder.send_signal(signal.SIGSTOP)
        jvm("Heap.garbage", 400)  # several times what the ring holds
        wait_for(lambda: agent_is_idle(jvm), "the agent to give up")
        recorder.send_signal(signal.SIGCONT)
        read_until(recorder.stderr, "starts afresh")
        jvm("Heap.humongous", 10)
    recorded = load(tmp_path / "r.jfr")
    assert recorded.losses["allocation samples dropped: the agent's ring was full"] > 1000
    samples = recorded.events("jdk.ObjectAllocationSample")
    assert bytes_by_method(samples)["humongous"] > 0
    assert all(event.names[0] == "Puppet.main" for event in samples if event.thread.name == "main")


def test_a_second_recording_is_told_of_the_first(tmp_path):
    with puppet() as jvm, agent_recording(jvm, tmp_path / "first.jfr", "--alloc=64k") as first:
        with agent_recording(jvm, tmp_path / "second.jfr", "--alloc", "-F", 99, until="no agent") as second:
            pass
        jvm("Heap.garbage", 32)
    assert f"another recording is using its agent (pid {first.pid})" in second.log
    assert bytes_by_method(load(tmp_path / "first.jfr").events("jdk.ObjectAllocationSample"))["garbage"] > 0


def test_a_second_recording_takes_over_when_the_first_has_ended(tmp_path):
    with puppet() as jvm, contextlib.ExitStack() as first:
        first.enter_context(agent_recording(jvm, tmp_path / "first.jfr", "--alloc"))
        with agent_recording(jvm, tmp_path / "second.jfr", "--alloc=64k", until="no agent") as second:
            first.close()
            second.log += read_until(second.stderr, "the agent is running now")
            jvm("Heap.garbage", 32)
    assert second.log.count("no agent") == 1
    assert bytes_by_method(load(tmp_path / "second.jfr").events("jdk.ObjectAllocationSample"))["garbage"] > 0


def test_a_jvm_s_child_is_not_taken_for_a_jvm(tmp_path):
    jvm = puppet_command("-Djdk.lang.Process.launchMechanism=FORK", orders=["Puppet.spawn 300"])
    assert "no agent" not in weft("record", "--alloc", "-o", tmp_path / "r.jfr", "--", *jvm).stderr


def test_another_agent_s_sampler_is_left_alone(tmp_path):
    with puppet(f"-agentpath:{native('libcensus.so', 'agent/census.c')}=sampler") as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc", "--lock=5ms") as recorder:
            jvm("Contention.contend", 1, 20)
        assert "another agent holds" in recorder.log
    assert load(tmp_path / "r.jfr").events("jdk.JavaMonitorEnter")


def test_jdk_8_gives_all_but_allocations(tmp_path):
    with puppet(jdk=8) as jvm, agent_recording(jvm, tmp_path / "r.jfr", *EVERYTHING) as recorder:
        jvm("Contention.contend", 1, 20)
        jvm("Puppet.collect")
    recorded = load(tmp_path / "r.jfr")
    assert "JDK 11 or later" in recorder.log and "JDK 11 or later" in recorded.settings["agent"]
    assert all(recorded.counts[name] for name in ("jdk.JavaMonitorEnter", "jdk.ThreadPark", "jdk.GCPhasePause"))


def test_agentpath_is_dormant_until_a_collector_comes(tmp_path):
    with puppet(f"-agentpath:{AGENT}", "-XX:+DisableAttachMechanism", jdk=21) as jvm:
        tasks = Path(f"/proc/{jvm.pid}/task")
        agent = wait_for(lambda: [t for t in tasks.iterdir() if (t / "comm").read_text() == "weft agent\n"], "it")[0]
        wait_for(lambda: "State:\tS" in (agent / "status").read_text(), "it to sleep")
        slept = (agent / "schedstat").read_text()
        jvm("Heap.serve", 5)
        assert (agent / "schedstat").read_text() == slept
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k"):
            jvm("Heap.garbage", 32)
        assert jvm.finish() == ""
    assert bytes_by_method(load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample"))["garbage"] > 0


def test_threads_have_their_whole_names_and_ids(tmp_path):
    with puppet(jdk=25) as jvm:
        jvm("Heap.bustle", 4)
        jvm("Spin.start")
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", "-F", 199):
            jvm("Heap.brieflyOnThreads", 3)
            jvm("Heap.onVirtualThreads", 3)
            jvm("Heap.awaitTurns", 300)
        names = {int(task.name): (task / "comm").read_text()[:-1] for task in Path(f"/proc/{jvm.pid}/task").iterdir()}
    recorded = load(tmp_path / "r.jfr")
    allocating = {event.thread for event in recorded.events("jdk.ObjectAllocationSample")}
    assert {thread.name for thread in allocating} >= {"brief 0", "brief 2"}
    assert any(thread.name.startswith("a busy thread with a long name, ") for thread in allocating)
    virtual = [e for e in recorded.events("jdk.ObjectAllocationSample") if "java/lang/VirtualThread.run" in e.names]
    assert len({event.thread.java_id for event in virtual if event.thread.is_virtual}) == 3
    carriers = {e.thread.carrier_name if e.thread.is_virtual else e.thread.name for e in virtual}
    assert all(name.startswith("ForkJoinPool-1-worker") for name in carriers)
    # It ran before the agent came, and never calls into it.
    spinning = {e.thread for e in recorded.events("jdk.ExecutionSample") if e.thread.java_name == "in Java"}
    assert {names[thread.tid] for thread in spinning} == {"in Java"}


def test_a_method_has_one_identity_whoever_saw_it(tmp_path):
    with puppet("-Xint", *COUNTERS) as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", "-F", 999):
        jvm("Heap.brieflyOnThreads", 200)
    recorded = load(tmp_path / "r.jfr")

    def callers(name):
        stacks = [event.stack for event in recorded.events(name) if "Heap.garbage" in event.names]
        return {tuple(frame[:5] for frame in stack if frame.is_java)[-3:] for stack in stacks}

    assert callers("jdk.ExecutionSample") == callers("jdk.ObjectAllocationSample") != set()


def test_deep_stacks_are_marked_as_cut(tmp_path):
    with puppet() as jvm, agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", "--depth=100"):
        jvm("Heap.garbage", 16)
        jvm("Heap.descend", 500)
    deep = {e.names for e in load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample") if "Heap.descend" in e.names}
    assert deep == {("[truncated]", *["Heap.descend"] * 99, "Heap.garbage")}


def symbols(*options):
    listing = subprocess.run(["nm", "--dynamic", *options, AGENT], capture_output=True, text=True, check=True).stdout
    return {line.split()[-1] for line in listing.splitlines()}


def test_one_file_serves_old_glibc_and_musl():
    assert symbols("--defined-only") == {"Agent_OnAttach", "Agent_OnLoad"}
    needed = symbols("--undefined-only")
    assert not any("@" in name for name in needed)

    # glibc keeps, for each function, the version in which it first came.
    libc = subprocess.run(["gcc", "-print-file-name=libc.so.6"], capture_output=True, text=True).stdout.strip()
    listing = subprocess.run(["nm", "--dynamic", "--defined-only", libc], capture_output=True, text=True).stdout
    old = {name for name, minor in re.findall(r"(\w+)@+GLIBC_2\.(\d+)", listing) if int(minor) <= 17}
    assert needed <= old

    loader = native("load_library", "agent/load_library.c", compiler="musl-gcc")
    assert subprocess.run([loader, AGENT], capture_output=True, text=True).stdout == "70\n"


def test_make_install_puts_the_agent_in_lib(tmp_path):
    subprocess.run(
        ["make", "-s", "install-agent", f"DESTDIR={tmp_path}", "PREFIX=/usr"], cwd=AGENT.parents[1], check=True
    )
    assert (tmp_path / "usr/lib/weft/libweft-agent.so").read_bytes() == AGENT.read_bytes()
