"""Lock waits from BPF: totals, holders, and waits that never end. See tests/workloads/agent/Locks.java."""

import os
import re
import signal
import subprocess
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.building import native
from harness.daemon import Daemon
from harness.guest import in_guest, shared_directory
from harness.puppet import puppet, puppet_command
from harness.recording import assert_readers_agree, load, split_chunks
from harness.running import read_until, recording, started, wait_for, weft
from harness.sandbox import sandbox
from harness.tools import EARLY_JDK, JDK_VERSIONS, WEFT, jar

MS = 1_000_000
KINDS = {"monitor": 0, "ReentrantLock": 1, "write lock": 2}
DEAD = {"dead-0": "dead-1", "dead-1": "dead-2", "dead-2": "dead-0"}


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def locks_of(jvm, path, *flags):
    return recording("-p", jvm.pid, "-o", path, *(flags or ["--lock"]))


def waits_in(recorded, method):
    events = recorded.events("jdk.JavaMonitorEnter") + recorded.events("jdk.ThreadPark")
    return [event for event in events if method in event.names[-8:]]


def gate_waits(recorded):
    return [
        event
        for event in waits_in(recorded, "Locks$Gate.pass")
        if "Gate" in class_of(event) or "Sync" in class_of(event)
    ]


def class_of(event):
    return getattr(event, "monitorClass", None) or getattr(event, "parkedClass", None) or ""


def details_of(text, site):
    """The lines under the rows of a call site in a report, with each row's share of their total."""
    rows = re.findall(rf"^ +([\d.]+) (m?s) .* {re.escape(site)}:\d+ .*\n((?: {{14}}\S.*\n)+)", text, re.MULTILINE)
    totals = [float(number) / (1000 if unit == "ms" else 1) for number, unit, _ in rows]
    assert rows, text
    return [(total / sum(totals), lines) for total, (*_, lines) in zip(totals, rows, strict=True)]


def holder_shares(text, site):
    shares = Counter()
    for weight, lines in details_of(text, site):
        for name, percent in re.findall(r"(\S+) \((\d+)%\)", re.search(r"held by (.*)", lines)[1]):
            shares[name] += weight * int(percent)
    return shares


def assert_convoy(jvm, path, kind, flags=("--lock", "--offcpu"), collect=0):
    jvm("Locks.convoy", kind, 1, 0)  # loads the classes
    with locks_of(jvm, path, *flags):
        waited, by_slow, by_quick, before_blocking = map(int, jvm("Locks.convoy", kind, 2, collect).split())
    waits = gate_waits(load(path))
    total = sum(wait.duration for wait in waits)
    # On a busy machine a thread can lose its CPU between reading its clock and blocking.
    assert 0.95 * (waited - before_blocking) <= total <= 1.05 * waited
    assert sum(not wait.unfinished for wait in waits) == 6
    assert {wait.previousOwner.name for wait in waits} <= {"quick", "slow", "victim"}

    text = weft("report", path, "-e", "lock").stdout
    shares = holder_shares(text, "Locks$Gate.pass")
    assert shares["slow"] == pytest.approx(100 * by_slow / total, abs=10), text
    assert shares["quick"] == pytest.approx(100 * (by_quick - (waited - total)) / total, abs=10), text
    assert "Locks.outsideLock" not in text and "Deadlock" not in text
    assert ("the holder was in Locks.insideLock" in text) == bool({"--offcpu", "--wall"} & set(flags)), text
    return waits


@pytest.mark.parametrize("jdk", [25, *(long(jdk) for jdk in (*JDK_VERSIONS, EARLY_JDK) if jdk != 25)])
def test_a_wait_is_divided_among_its_holders_with_nothing_in_the_jvm(tmp_path, jdk):
    with puppet("-XX:+DisableAttachMechanism", jdk=jdk) as jvm:
        monitors = assert_convoy(jvm, tmp_path / "r.jfr", KINDS["monitor"])
        parks = assert_convoy(jvm, tmp_path / "r.jfr", KINDS["ReentrantLock"], collect=1)
        assert not jvm.has_agent() and jvm.finish() == ""
    assert {wait.monitorClass for wait in monitors} == {"Locks$Gate"}
    assert {wait.stack[0].full_name for wait in monitors} == {"Locks$Gate.pass"}
    assert {wait.parkedClass for wait in parks} == {"java/util/concurrent/locks/ReentrantLock$NonfairSync"}
    assert {wait.stack[0].name for wait in parks} == {"park"}


@pytest.mark.long
@pytest.mark.parametrize(
    "flags", [["--lock"], ["--lock", "--wall"], ["--lock", "--wall", "--offcpu", "-F", 0]], ids=str
)
def test_a_holder_is_shown_only_inside_the_lock_with_any_mix_of_events(tmp_path, flags):
    with puppet() as jvm:
        assert_convoy(jvm, tmp_path / "r.jfr", KINDS["write lock"], flags)


@pytest.mark.long
@pytest.mark.parametrize(
    ("jdk", "flags"),
    [
        (8, "-XX:-UseCompressedOops"),
        (17, "-XX:+UseZGC"),
        (17, "-XX:+UseShenandoahGC"),
        (17, "-XX:-UseTLAB"),
        (21, "-XX:+UnlockExperimentalVMOptions -XX:LockingMode=2"),
        (25, "-XX:+UseZGC"),
        (25, "-XX:+UseParallelGC -XX:+UseCompactObjectHeaders"),
        (27, "-XX:+UseG1GC"),
    ],
)
def test_locks_are_followed_under_every_collector(tmp_path, jdk, flags):
    with puppet(*flags.split(), jdk=jdk) as jvm:
        for kind in KINDS["monitor"], KINDS["ReentrantLock"]:
            assert_convoy(jvm, tmp_path / "r.jfr", kind, collect=1)


@pytest.mark.parametrize("jdk", [17, *(long(jdk) for jdk in (*JDK_VERSIONS, EARLY_JDK) if jdk != 17)])
def test_a_wait_with_many_wakeups_is_one_wait_in_each_of_two_recordings(tmp_path, jdk):
    with puppet(jdk=jdk) as jvm:
        jvm("Locks.barge", KINDS["monitor"], 2, 20, 10)
        jvm("Locks.barge", KINDS["ReentrantLock"], 2, 20, 10)
        with locks_of(jvm, tmp_path / "long.jfr"), locks_of(jvm, tmp_path / "all.jfr", "--lock=0"):
            own = [[int(word) for word in jvm("Locks.barge", kind, 4, 800, 10).split()] for kind in (0, 1)]
    recorded = assert_readers_agree(tmp_path / "long.jfr") if jdk == 17 else load(tmp_path / "long.jfr")
    for (waited, count, _), name in zip(own, ("Gate", "Sync"), strict=True):
        waits = [wait for wait in gate_waits(recorded) if name in class_of(wait)]
        assert sum(wait.duration for wait in waits) == pytest.approx(waited, rel=0.05)
        assert sum(not wait.unfinished for wait in waits) == pytest.approx(count, rel=0.1, abs=2)

    # The JVM also counts the entries that succeed just before the thread would have slept.
    entries = [
        wait for wait in load(tmp_path / "all.jfr").events("jdk.JavaMonitorEnter") if wait.thread.name == "barger"
    ]
    assert 0.9 * own[0][2] <= sum(not wait.unfinished for wait in entries) <= own[0][2] + 2


@pytest.mark.long
@pytest.mark.parametrize("kind", ["monitor", "ReentrantLock"])
def test_the_holder_of_a_hot_lock_is_seen_computing_inside_it(tmp_path, kind):
    with puppet("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", jdk=25) as jvm:
        jvm("Locks.compete", KINDS[kind], 2, 300)
        with locks_of(jvm, tmp_path / "r.jfr", "--lock=1ms", "-F", 999):
            jvm("Locks.compete", KINDS[kind], 6, 3000)
    text = weft("report", tmp_path / "r.jfr", "-e", "lock").stdout
    assert "the holder was in Locks.computeInside" in text and "the holder was in Locks.computeOutside" not in text, (
        text
    )


def assert_deadlock_comes_first(path):
    text = weft("report", path).stdout
    assert "\n1. Deadlock: 3 threads" in text and "\nDeadlock of 3 threads" in text and text.count("Deadlock") == 2, (
        text
    )
    cycle = re.findall(r"^  (\S+) \(\d+\) waits for (.*) 0x\w+, held by (\S+) .*\n((?: +at .*\n)+)", text, re.MULTILINE)
    assert {thread: holder for thread, _, holder, _ in cycle} == DEAD
    assert {lock for _, lock, *_ in cycle} == {
        "[monitor] Locks$Gate",
        "[park] java.util.concurrent.locks.ReentrantLock$NonfairSync",
        "[park] java.util.concurrent.locks.ReentrantReadWriteLock$NonfairSync",
    }
    assert all("at Locks.takeBoth:" in stack for *_, stack in cycle)


def deadlocked(recorded):
    return {wait.thread.name: wait.previousOwner.name for wait in gate_waits(recorded) if wait.deadlocked}


@pytest.mark.parametrize("jdk", [25, *(long(jdk) for jdk in (*JDK_VERSIONS, EARLY_JDK) if jdk != 25)])
def test_a_deadlock_from_before_is_in_every_chunk_of_a_killed_recording(tmp_path, jdk):
    path = tmp_path / "r.jfr"
    with puppet(jdk=jdk) as jvm:
        assert jvm("Locks.deadlock") == "3"
        with started(
            WEFT, "record", "-p", jvm.pid, "--lock", "--chunk=2s", "-o", path, stderr=subprocess.PIPE
        ) as first:
            read_until(first.stderr, "weft: recording")
            wait_for(lambda: path.read_bytes().count(b"FLR\0") >= 2, "a second chunk")
            size = path.stat().st_size
            wait_for(lambda: path.stat().st_size > size, "another flush")
            first.send_signal(signal.SIGKILL)
    assert_deadlock_comes_first(path)
    assert holder_shares(weft("report", path, "-e", "lock").stdout, "Locks$Gate.pass")["unknown"] < 10
    for chunk in map(load, split_chunks(path, tmp_path)):
        assert deadlocked(chunk) == DEAD
        assert any(wait.thread.name == "bystander" and wait.unfinished for wait in gate_waits(chunk))


@pytest.mark.parametrize("jdk", [25, long(27)])
def test_a_deadlock_is_found_before_and_after_zgc_moves_its_monitor(tmp_path, jdk):
    path = tmp_path / "r.jfr"
    with puppet("-XX:+UseZGC", jdk=jdk) as jvm:
        assert jvm("Locks.deadlock") == "3"
        for _ in range(2):
            weft("record", "-p", jvm.pid, "--lock", "-d", 0.5, "-o", path)
            assert_deadlock_comes_first(path)
            jvm("Puppet.collect")


def test_a_monitor_keeps_its_holder_until_the_jvm_is_killed(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet() as jvm, locks_of(jvm, path) as recorder:
        jvm("Locks.deadlock")
        jvm("Puppet.sleep", 2500)
        os.kill(jvm.pid, signal.SIGKILL)
        recorder.wait()
    waits = load(path).events("jdk.JavaMonitorEnter")
    assert {wait.previousOwner and wait.previousOwner.name for wait in waits if wait.thread.name == "dead-2"} == {
        "dead-0"
    }


@pytest.mark.long
def test_thousands_of_waiters_for_one_monitor_are_all_recorded(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet("-Xss256k", jdk=25) as jvm:
        jvm("Locks.crowd", 3000)
        weft("record", "-p", jvm.pid, "--lock", "-d", 3, "-o", path)
    waits = load(path).events("jdk.JavaMonitorEnter")
    assert len({wait.thread for wait in waits if wait.previousOwner and wait.previousOwner.name == "owner"}) == 3000


@pytest.mark.long
def test_a_sleep_from_before_the_recording_is_not_taken_for_the_thread_s_next_wait(tmp_path):
    """The mistake takes a slow start, so several recordings start at once."""
    paths = [tmp_path / f"{number}.jfr" for number in range(8)]
    with puppet(jdk=25) as jvm, ThreadPoolExecutor(len(paths)) as pool:
        jvm("Locks.alternate", 200)
        list(pool.map(lambda path: weft("record", "-p", jvm.pid, "--lock", "-d", 1, "-o", path), paths))
    parks = [park for path in paths for park in load(path).events("jdk.ThreadPark")]
    assert {park.stack[0].name for park in parks if "CountDownLatch" in class_of(park)} == {"park"}


@pytest.mark.long
def test_the_daemon_s_dump_has_a_deadlock_in_another_pid_namespace(tmp_path):
    with sandbox() as host:
        daemon = Daemon(host, tmp_path, "--lock")
        command = "unshare", "--pid", "--fork", "--mount-proc", *puppet_command(jdk=21)
        jvm = host.start(*command, ready="ready")
        print("Locks.deadlock", file=jvm.stdin, flush=True)
        read_until(jvm.stdout, "= 3")
        wait_for(lambda: daemon.metric("weft_samples_total", "lock") >= 8, "two parts of each wait")
        daemon.wait_for_more(1, "weft_repository_bytes")
        assert deadlocked(daemon.dump("--last", "2s")) == DEAD
    assert_deadlock_comes_first(tmp_path / "dump.jfr")


def test_a_missing_agent_is_no_gap_in_the_locks(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet("-XX:+DisableAttachMechanism") as jvm, locks_of(jvm, path, "--lock", "--alloc"):
        jvm("Contention.contend", 1, 20)
    assert "no agent" in weft("report", path).stdout and "no agent" not in weft("report", path, "-e", "lock").stdout


def test_a_wait_on_a_queue_is_not_contention(tmp_path):
    path = tmp_path / "r.jfr"
    with puppet() as jvm, locks_of(jvm, path):
        jvm("Locks.keepQueueEmpty", 4, 40)
        jvm("Contention.timeOut", 100)
        jvm("Contention.contend", 1, 50)
    locks, conditions = weft("report", path, "-e", "lock", "--idle").stdout.split("== Conditions and queues")
    assert "Contention.takeLock" in locks and "Contention.takeLock" not in conditions
    for method in "Locks.consume", "Contention.timeOut":
        assert method in conditions and method not in locks
        assert method in weft("report", path, "-e", "lock", "--format=collapsed").stdout
    recorded = load(path)
    takes = waits_in(recorded, "Locks.consume")
    assert len(takes) == 4 and all(take.duration >= 40 * MS and "Condition" in take.parkedClass for take in takes)
    (after,) = [wait for wait in gate_waits(recorded) if wait.thread.name == "consumer"]
    assert after.previousOwner.name == "main"
    (latch,) = waits_in(recorded, "Contention.timeOut")  # the other park has no blocker
    assert latch.parkedClass.endswith("CountDownLatch$Sync") and 50 * MS < latch.timeout <= 100 * MS


def test_pthread_mutexes_have_their_owners(tmp_path):
    path = tmp_path / "r.jfr"
    with started(native("mutexes", "mutexes.c"), ready="ready") as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return int(process.stdout.readline())

        with locks_of(process, path, "--lock", "--offcpu"):
            waited = ask("contend")
        waits = load(path).events("weft.MutexWait")
        assert [(wait.thread.name, wait.previousOwner.name) for wait in waits] == [("waiter", "holder")] * 4
        assert sum(wait.duration for wait in waits) == pytest.approx(waited, rel=0.05)
        assert re.search(
            r"held by holder \((9\d|100)%\).*\n +the holder was in hold ", weft("report", path, "-e", "lock").stdout
        )

        ask("deadlock")
        weft("record", "-p", process.pid, "--lock", "-d", 0.5, "-o", path)
    cycle = re.findall(r"(\w+) \(\d+\) waits for \[mutex\] 0x\w+, held by (\w+)", weft("report", path).stdout)
    assert dict(cycle) == {"left": "right", "right": "left"}


@pytest.mark.long
def test_async_profiler_and_weft_see_the_same_parks(tmp_path):
    library = zipfile.ZipFile(jar("async-profiler")).extract("linux-x64/libasyncProfiler.so", tmp_path)

    def tell_async_profiler(options):
        subprocess.run(["jattach", str(jvm.pid), "load", library, "true", options], check=True, capture_output=True)

    with puppet(jdk=27) as jvm:
        tell_async_profiler(f"start,lock=0,jfr,file={tmp_path / 'theirs.jfr'}")
        with locks_of(jvm, tmp_path / "first.jfr"):
            jvm("Contention.contend", 3, 20)
        tell_async_profiler("stop")
        with locks_of(jvm, tmp_path / "second.jfr"):
            jvm("Contention.contend", 4, 20)
    counts = [
        len(waits_in(load(tmp_path / f"{name}.jfr"), "Contention.takeLock")) for name in ("first", "theirs", "second")
    ]
    assert counts == [3, 3, 4]


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_locks_on_debian_s_kernels(kernel):
    with shared_directory() as directory:
        in_guest(
            "locks", directory, *puppet_command("-XX:+UseSerialGC", "-Xmx128m"), kernel=kernel, options=["--steady"]
        )
        recorded = load(directory / "locks.jfr")
    assert deadlocked(recorded) == DEAD
    assert Counter(wait.thread.name for wait in gate_waits(recorded) if not wait.unfinished) == {"victim": 4, "slow": 2}
    assert {"quick", "slow"} <= {hold.thread.name for hold in recorded.events("weft.LockHold") if hold.exact}


@pytest.mark.long
def test_a_jvm_whose_locks_cannot_be_read_is_reported(tmp_path):
    with puppet("-zero") as jvm:
        log = weft("record", "-p", jvm.pid, "--lock", "-d", 0.3, "-o", tmp_path / "r.jfr").stderr
    assert log.count("weft cannot read this JVM's locks") == 1
