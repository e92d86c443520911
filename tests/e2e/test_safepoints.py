"""--safepoints, against the JVM's own log of its safepoints."""

import re
import shutil
import statistics
import subprocess
from collections import Counter

import pytest

from harness.building import java_classes
from harness.daemon import Daemon
from harness.recording import assert_readers_agree, jfr_tool, load
from harness.running import read_until, recording, started, wait_for, weft
from harness.sandbox import sandbox
from harness.tools import JDK_VERSIONS, java, jdk_home

MS = 1_000_000


def stops_command(launcher, mode, seconds, *flags, collector="Serial"):
    flags = ("-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{collector}GC", "-Xmx128m", *flags)
    return [launcher, *flags, "-cp", java_classes("Stops.java"), "Stops", seconds, mode]


def log_flags(jdk, path):
    return ["-XX:+PrintGCApplicationStoppedTime", f"-Xloggc:{path}"] if jdk == 8 else [f"-Xlog:safepoint:file={path}"]


def logged(path):
    """(operation, nanoseconds to reach, nanoseconds in all) for each safepoint. JDK 8 does not log the operation."""
    text = path.read_text()
    stops = re.findall(r'Safepoint "(\w+)".*Reaching safepoint: (\d+) ns.*Total: (\d+) ns', text)
    old = re.findall(r"(?:region: (\w+)\n.*\n.*)?Total time .* stopped: (\S+) .* took: (\S+) seconds", text)
    return [(name, int(reach), int(total)) for name, reach, total in stops] + [
        (name or None, float(reach) * 1e9, float(total) * 1e9) for name, total, reach in old
    ]


def say(jvm):
    jvm.stdin.write("\n")
    jvm.stdin.flush()


def record_stops(directory, jdk, mode, seconds, *options, collector="Serial", launcher=None):
    """Returns the recording's path, and what the JVM logged meanwhile, by the safepoints' numbers."""
    log, path = directory / "safepoints.log", directory / "stops.jfr"
    flags = [*log_flags(jdk, log), "-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0"]
    flags += ["-XX:-UseBiasedLocking"] * (jdk < 15)
    command = stops_command(launcher or java(jdk), mode, seconds, *flags, collector=collector)
    with started(*command, ready="ready") as jvm:
        with recording("-p", jvm.pid, "-F", 0, "--safepoints", *options, "-o", path) as recorder:
            before = len(logged(log))
            say(jvm)
            read_until(jvm.stdout, "done")
            after = logged(log)
        assert "dropped" not in recorder.log and "not recorded" not in recorder.log, recorder.log
        return path, dict(enumerate(after[before:], before + 1))


def stops_in(profile, truth):
    """The events of the safepoints that `truth` has."""
    return [event for event in profile.events("weft.Safepoint") if event.safepointId % 10**9 in truth]


def assert_totals_agree(events, truth):
    assert len(truth) >= 3
    assert sum(event.count for event in events if not event.continued) == pytest.approx(len(truth), abs=2)
    assert sum(event.duration for event in events) == pytest.approx(sum(total for *_, total in truth), rel=0.1)
    reach = sum(event.timeToSafepoint for event in events)
    assert reach == pytest.approx(sum(reach for _, reach, _ in truth), rel=0.1, abs=MS)


def collapsed(path, *options):
    lines = weft("report", path, "--format=collapsed", *options).stdout.splitlines()
    return Counter({line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines})


def total_of(stacks, text=""):
    return sum(value for stack, value in stacks.items() if text in stack)


def stripped_jdk(jdk, directory):
    """Returns the launcher of a copy of the JDK whose libjvm has no symbol table."""
    copy = directory / "jdk"
    subprocess.run(["cp", "--recursive", "--symbolic-link", jdk_home(jdk), copy], check=True)
    for path in (copy / "bin" / "java", *copy.rglob("libjli.so"), *copy.rglob("server/libjvm.so")):
        original = path.resolve()
        path.unlink()
        shutil.copy(original, path)
    subprocess.run(["strip", "--strip-all", *copy.rglob("server/libjvm.so")], check=True)
    return copy / "bin" / "java"


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def collectors_of(jdk):
    newer = ["Z"] * (jdk >= 11) + ["Shenandoah"] * (jdk >= 17)
    return ["Serial", "Parallel", "G1", *newer, *["ConcMarkSweep"] * (jdk <= 11)]


QUICK = [(8, "Parallel"), (25, "G1")]
MATRIX = [(jdk, gc) for jdk in JDK_VERSIONS for gc in collectors_of(jdk)]


@pytest.mark.parametrize(("jdk", "collector"), [case if case in QUICK else long(*case) for case in MATRIX])
def test_times_operations_and_causes_are_those_of_the_jvms_log(tmp_path, jdk, collector):
    path, by_number = record_stops(tmp_path, jdk, "mixed", 1.5, collector=collector)
    events, truth = stops_in(load(path), by_number), list(by_number.values())
    assert sum(event.count for event in events if not event.continued) == pytest.approx(len(truth), abs=2)
    pairs = [(event, by_number[event.safepointId % 10**9]) for event in events if event.count == 1]
    assert len(pairs) >= 0.7 * len(truth) > 3
    # JDK 8 and 11 count the writing of their log as part of the safepoint, which takes long if the thread is preempted.
    assert statistics.median(abs(event.duration - total) for event, (_, _, total) in pairs) < (jdk <= 11) * MS / 4 + 1
    assert (
        statistics.median(abs(event.timeToSafepoint - reach) for event, (_, reach, _) in pairs) < (jdk <= 11) * 5000 + 1
    )
    if jdk > 11:
        assert_totals_agree(events, truth)

    # Safepoints that follow each other at once may be seen together, and then have no name.
    named = Counter(event.operation for event in events if event.count == 1)
    unnamed = sum(event.count for event in events if event.count > 1) + named.pop(None, 0)
    assert unnamed <= 2 + len(truth) / 5
    assert named["ThreadDump"] and not any(event.cause for event in events if event.operation == "ThreadDump")
    assert "System.gc()" in {event.cause for event in events}
    if jdk > 8 and collector != "Shenandoah":  # which has other names in this log
        assert [(event.operation, name) for event, (name, *_) in pairs if event.operation not in (name, None)] == []


@pytest.mark.parametrize("jdk", [17, *(long(jdk) for jdk in JDK_VERSIONS if jdk != 17)])
def test_a_slow_safepoint_goes_to_the_loop_without_polls_and_the_others_are_stopped(tmp_path, jdk):
    launcher = stripped_jdk(jdk, tmp_path) if jdk <= 25 else None  # the others need a loader of their own
    path, by_number = record_stops(tmp_path, jdk, "slow", 2, "--offcpu=1ms", "--wall=5ms", launcher=launcher)
    profile = assert_readers_agree(path)
    truth = list(by_number.values())
    assert_totals_agree(stops_in(profile, by_number), truth)
    reach, total = (sum(stop[index] for stop in truth) for index in (1, 2))
    assert reach > 300 * MS, "the workload delays safepoints"

    stacks = collapsed(path, "-e", "safepoint", "--threads")
    assert total_of(stacks) == pytest.approx(total, rel=0.1)
    late = {stack: value for stack, value in stacks.items() if "Stops.withoutPolls" in stack}
    assert total_of(late, "[late, and with a long name]") == pytest.approx(reach, rel=0.1)
    assert 0 < total_of(stacks, "ThreadDump") <= 1.1 * (total - reach)
    assert re.search(r"^Safepoints: .* waiting for Stops\.withoutPolls$", weft("report", path).stdout, re.MULTILINE)

    # The bystander wakes every 2 ms, so each safepoint stops it. The sleeper's naps are its own.
    stopped = collapsed(path, "-e", "offcpu", "--thread", "bystander", "--state", "stopped")
    assert 0.7 * total < total_of(stopped, "[stopped at a safepoint]") < 1.1 * total
    ticks = collapsed(path, "-e", "wall", "--thread", "bystander")
    assert 0.6 * total < total_of(ticks, "[stopped at a safepoint]") * 5 * MS < 1.2 * total
    naps = [wait for wait in profile.events("weft.OffCpu") if wait.thread.name == "sleeper"]
    assert {wait.state for wait in naps if wait.duration > 100 * MS and not (wait.waker or wait.unfinished)} == {
        "STATE_SLEEPING"
    }


@pytest.mark.long
@pytest.mark.parametrize("jdk", [11, 17, 25])
def test_g1s_remark_does_not_take_the_cause_of_an_earlier_collection(tmp_path, jdk):
    command = stops_command(java(jdk), "mixed", 1, "-XX:+ExplicitGCInvokesConcurrent", collector="G1")
    weft("record", "--safepoints", "-o", tmp_path / "a.jfr", "--", *command, stdin=subprocess.DEVNULL)
    events = load(tmp_path / "a.jfr").events("weft.Safepoint")
    remarks = {"CGC_Operation", "G1Concurrent", "G1PauseRemark"}
    assert {event.cause for event in events if event.operation in remarks} == {None}


def test_the_jdks_views_work_and_weft_reads_the_jdks_events(tmp_path):
    log, own, theirs = tmp_path / "safepoints.log", tmp_path / "weft.jfr", tmp_path / "jdk.jfr"
    settings = ",".join(f"+jdk.{name}#enabled=true" for name in ("SafepointBegin", "ExecuteVMOperation"))
    flags = [*log_flags(21, log), f"-XX:StartFlightRecording:filename={theirs},settings=none,{settings}"]
    command = stops_command(java(21), "slow", 1, *flags)
    weft("record", "--safepoints", "-o", own, "--", *command, stdin=subprocess.DEVNULL)
    truth = logged(log)
    dumps = [reach for name, reach, _ in truth if name == "ThreadDump"]
    total = sum(total for *_, total in truth)
    assert total_of(collapsed(own, "-e", "safepoint")) == pytest.approx(total, rel=0.1)

    # The JDK's recording lacks the safepoints in which the recorder itself starts and stops.
    stacks = collapsed(theirs, "-e", "safepoint")
    assert 0.9 * sum(dumps) < total_of(stacks, "[time to safepoint]") < total_of(stacks) < 1.1 * total
    assert total_of(stacks, "ThreadDump") > 0

    for jdk in (21, 25):
        rows = re.findall(r"^\d\d:\d\d:\d\d .*", jfr_tool("view", "safepoints", own, jdk=jdk), re.MULTILINE)
        assert len(dumps) - 1 <= len(rows) <= len(truth)
    assert "ThreadDump" in jfr_tool("view", "vm-operations", own, jdk=25)
    assert re.search(r"Event Count: [1-9]", jfr_tool("view", "recording", own, jdk=25))
    for view in ("gc-pause-phases", "latencies-by-type"):
        assert not re.search("Can't|Could not|Missing", jfr_tool("view", view, own, jdk=25))


def test_the_daemon_and_a_later_recording_show_a_safepoint_that_never_ends(tmp_path):
    with sandbox() as host:
        daemon = Daemon(host, tmp_path)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        jvm = host.start(*stops_command(java(), "stuck", 60), **pipes)
        read_until(jvm.stdout, "ready")
        wait_for(lambda: daemon.metric("weft_samples_total", "safepoint"), "the JVM's first safepoint")
        say(jvm)
        daemon.wait_for_samples(1, "safepoint")

        def parts():
            return [event for event in daemon.dump().events("weft.Safepoint") if event.unfinished]

        for part in wait_for(parts, "a part of the safepoint"):
            assert (part.operation, part.thread.name) == ("ThreadDump", "late, and with a long name")
            assert part.timeToSafepoint == part.duration >= 1000 * MS
            assert part.names[-1] == "Stops.withoutPolls"

        # A recording that starts when the JVM already hangs finds the same.
        host.weft("record", "-p", jvm.inner_pid, "-F", 0, "--safepoints", "-d", 1, "-o", tmp_path / "late.jfr")
        stacks = collapsed(tmp_path / "late.jfr", "-e", "safepoint")
        assert total_of(stacks, "Stops.withoutPolls") == total_of(stacks) > 500 * MS


def test_a_jvm_without_counters_is_a_gap_and_keeps_its_other_events(tmp_path):
    path = tmp_path / "a.jfr"
    command = stops_command(java(), "mixed", 0.5, "-XX:-UsePerfData")
    log = weft("record", "--safepoints", "-F", 999, "-o", path, "--", *command, stdin=subprocess.DEVNULL).stderr
    assert "safepoints are not recorded" in log and "-XX:-UsePerfData" in log
    assert "safepoints are not recorded" in weft("report", path).stdout
    assert "Stops.main" in weft("report", path, "-e", "cpu", "--format=collapsed").stdout
