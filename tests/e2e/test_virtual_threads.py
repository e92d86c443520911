"""Virtual threads: their whole stacks, their names, their waits while unmounted, and pinning."""

import re
from collections import Counter

import pytest

from harness.applications import spring_boot_command, spring_boot_under_load
from harness.building import java_classes
from harness.daemon import Daemon
from harness.recording import assert_readers_agree, jfr_tool, load
from harness.running import read_until, recording, started, weft
from harness.sandbox import sandbox
from harness.stacks import markers
from harness.tools import EARLY_JDK, WORKLOADS, java
from test_java_objects import HEAPS, matrix

ROOT = "jdk/internal/vm/Continuation.enter"
MODES = {
    "interpreted": ["-Xint"],
    "C1": ["-XX:TieredStopAtLevel=1", "-XX:Tier3InvocationThreshold=5"],
    # Interpreted and compiled frames alternate, and C2 keeps deoptimising.
    "mixed": ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Paths::c", "-XX:CompileThresholdScaling=0.02"],
    "C2": ["-XX:-TieredCompilation", "-XX:CompileThreshold=50"],
    "frame-pointers": ["-XX:+PreserveFramePointer", "-XX:CompileThresholdScaling=0.02"],
}


def judge_paths(path, truth, kind):
    """Counts the events of virtual threads by verdict."""
    verdicts = Counter()
    for event in load(path, jdk=21).events(kind):
        if event.thread.name not in truth or event.names == ("new virtual thread",):
            continue
        # In the interrupted frame, C2 may charge an instruction to another inlined call than the one being run.
        top = next((i for i, frame in enumerate(event.stack) if frame.is_java and frame.kind != "Inlined"), 0)
        ours = [f"{frame.name}:{frame.line}" for frame in reversed(event.stack[top + 1 :]) if frame.type == "Paths"]
        callers = [frame for frame in ours if frame.split(":")[0] not in ("work", "pause", "bottom")]
        true = truth[event.thread.name]
        # The innermost of these methods may be at another line than its call of the next.
        is_right = callers == true if "bottom:" in " ".join(ours) else callers[:-1] == true[: len(callers[:-1])]
        if event.names[0] != ROOT:  # it is between its carrier's frames and its own
            verdicts["unrooted" if not ours or markers(event.stack) else f"wrong: {event.names}"] += 1
        elif is_right:
            verdicts["thawing" if markers(event.stack) else "exact"] += 1
        else:
            verdicts[f"wrong: {event.thread.name} {ours}"] += 1
    return verdicts


def record_paths(tmp_path, jdk, flags):
    classes = java_classes("objects/Paths.java", release=21)
    with started(
        java(jdk),
        "-Xmx64m",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DebugNonSafepoints",
        *flags,
        "-cp",
        classes,
        "Paths",
    ) as jvm:
        lines = [line.split() for line in read_until(jvm.stdout, "ready").splitlines()]
        truth = {words[0]: words[:0:-1] for words in lines if words[1:] and words[1].startswith("next:")}
        weft("record", "-p", jvm.pid, "-F", 997, "--wall=20ms", "-d", 2, "-o", tmp_path / "paths.jfr")
    assert len(truth) == 12
    # ZGC without generations is a documented limit: see docs/support.md.
    unrooted_share = 0.03 if jdk == 21 and "-XX:+UseZGC" in flags and "-XX:+ZGenerational" not in flags else 0.01
    for kind in "jdk.ExecutionSample", "profiler.WallClockSample":
        verdicts = judge_paths(tmp_path / "paths.jfr", truth, kind)
        print(dict(verdicts))
        assert set(verdicts) <= {"exact", "thawing", "unrooted"}
        assert verdicts["exact"] > max(20, 0.9 * verdicts.total())
        assert verdicts["unrooted"] <= 2 + unrooted_share * verdicts.total()


@pytest.mark.parametrize(("jdk", "heap"), matrix((25, "ZGC"), jdks=(21, 25, 26, 27, EARLY_JDK)))
def test_stacks_have_exactly_the_callers_that_java_reports(tmp_path, jdk, heap):
    record_paths(tmp_path, jdk, HEAPS[heap] + MODES["mixed"])


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("jdk", [21, 25, 27])
def test_frozen_frames_of_every_tier(tmp_path, jdk, mode):
    record_paths(tmp_path, jdk, MODES[mode])


def record_waiting(path, jdk, scenario, *options, flags=()):
    """Returns the seconds that the program measured for each method."""
    classes = java_classes("objects/Waiting.java", release=21)
    with (
        started(java(jdk), "-Xmx128m", *flags, "-cp", classes, "Waiting", *scenario, ready="ready") as jvm,
        recording("-p", jvm.pid, "-F", 0, *options, "-o", path),
    ):
        print(file=jvm.stdin, flush=True)
        lines = read_until(jvm.stdout, "done").splitlines()[:-1]
    return {method: float(seconds) for method, seconds in map(str.split, lines)}


def seconds_by_state(recorded, method):
    seconds = Counter()
    for event in recorded.events("profiler.WallClockSample"):
        if f"Waiting.{method}" in event.names and event.thread.is_virtual:
            assert event.names[0] == ROOT or markers(event.stack)
            seconds[event.state] += event.samples * int(recorded.settings["wall interval"]) / 1e9
    return seconds


REASONS = {
    "nap": "STATE_SLEEPING",
    "doze": "STATE_SLEEPING",
    "queue": "STATE_UNMOUNTED_PARKED",
    "receive": "STATE_UNMOUNTED_SOCKET",
    "enter": "STATE_UNMOUNTED_MONITOR",
}


@pytest.mark.parametrize(("jdk", "heap"), matrix((25, "G1"), jdks=(21, 25, 27)))
def test_unmounted_waits_add_up_to_the_program_s_own_clock(tmp_path, jdk, heap):
    path = tmp_path / "waits.jfr"
    truth = record_waiting(path, jdk, ("waits", 4, 40), "--wall=20ms", flags=HEAPS[heap])
    recorded = load(path, jdk=21)
    for method in truth.keys() & REASONS.keys():
        seconds = seconds_by_state(recorded, method)
        print(method, truth[method], dict(seconds))
        # About 3,000 threads are read, so a site with a twentieth of the time has a standard error of 8%,
        # and one with a fifth of 4%.
        error = 0.15 if truth[method] > 0.2 * sum(truth.values()) else 0.35
        assert seconds.total() == pytest.approx(truth[method], rel=error), method
        assert seconds[REASONS[method]] > 0.9 * (seconds.total() - seconds["STATE_UNMOUNTED_RUNNABLE"])
    # Thousands of threads came and went, and a report has one row for them.
    text = weft("report", path, "-e", "wall", "--thread", "request-*").stdout
    assert "Waiting.doze" in text and "Waiting.queue" not in text
    assert "request-* (virtual)" in weft("report", path, "-e", "wall").stdout
    assert len({event.thread for event in recorded.events("profiler.WallClockSample")}) < 1000


@pytest.mark.parametrize(("jdk", "heap"), matrix((25, "G1"), jdks=(21, 25, 27)))
def test_lock_waits_add_up_to_the_program_s_own_clock(tmp_path, jdk, heap):
    path = tmp_path / "locks.jfr"
    truth = record_waiting(path, jdk, ("waits", 3, 20), "--lock", flags=HEAPS[heap])
    recorded = load(path, jdk=21)
    sites = {"queue": ("jdk.ThreadPark", "FairSync"), "enter": ("jdk.JavaMonitorEnter", "java.lang.Object")}
    text = weft("report", path, "-e", "lock", "--idle").stdout
    locks, conditions = text.split("== Conditions and queues")
    for method in truth.keys() & sites.keys():
        kind, class_name = sites[method]
        waits = [wait for wait in recorded.events(kind) if f"Waiting.{method}" in wait.names]
        seconds = sum(wait.sampledTime for wait in waits) / 1e9
        print(method, truth[method], seconds)
        # The time in `enter` includes the one thread at a time that sleeps inside the monitor.
        assert seconds == pytest.approx(truth[method] - (3 if method == "enter" else 0), rel=0.15)
        assert re.search(rf"- +Waiting.{method}:\d+ .*{class_name}\n.*\n +held by task-\* ", locks), text
    assert "CountDownLatch" in conditions and "CountDownLatch" not in locks and "Deadlock" not in text


@pytest.mark.parametrize(("jdk", "heap"), matrix((25, "G1"), jdks=(21, 25, 26, 27)))
def test_deadlocks_are_found_and_a_timed_wait_is_none(tmp_path, jdk, heap):
    classes = java_classes("objects/Stuck.java", release=21)
    carriers = "-Djdk.virtualThreadScheduler.parallelism=8"  # on JDK 21, monitors pin
    with started(java(jdk), "-Xmx64m", carriers, *HEAPS[heap], "-cp", classes, "Stuck", ready="ready") as jvm:
        weft("record", "-p", jvm.pid, "-F", 0, "--lock", "-d", 2, "-o", tmp_path / "stuck.jfr")
    text = weft("report", tmp_path / "stuck.jfr", "-e", "lock").stdout
    waiters = re.findall(r"^ +(\w+-[ab]) \(.*\) waits for .*, held by ", text, re.MULTILINE)
    pairs = "both", "locks", "mixed", "monitors", "platform"
    assert sorted(waiters) == [f"{pair}-{end}" for pair in pairs for end in "ab"], text
    assert text.count("Deadlock of 2 threads") == len(pairs)
    assert re.search(r"mixed-b \(\d+\) waits for .*ReentrantLock.*, held by mixed-a \(virtual #\d+\)", text)


@pytest.mark.parametrize("jdk", [25, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (21, 27))])
def test_the_agent_s_events_name_the_virtual_thread(tmp_path, jdk):
    path = tmp_path / "kept.jfr"
    record_waiting(path, jdk, ("keeps", 0), "--alloc=16k", "--live", flags=["-Xcheck:jni"])
    recorded = load(path, jdk=21)
    for kind in "jdk.ObjectAllocationSample", "jdk.OldObjectSample":
        threads = {event.thread for event in recorded.events(kind) if "Waiting.keep" in event.names}
        assert {thread.name for thread in threads} == {"task-0", "task-1", "task-2"}, kind
        assert len({thread.java_id for thread in threads}) == 3
        assert all(thread.is_virtual and thread.carrier_name.startswith("ForkJoinPool-1-") for thread in threads)


@pytest.mark.long
@pytest.mark.parametrize("jdk", [21, 25])
def test_threads_that_wait_for_a_carrier_have_their_own_names(tmp_path, jdk):
    path = tmp_path / "busy.jfr"
    one_carrier = ["-Djdk.virtualThreadScheduler.parallelism=1"]
    truth = record_waiting(path, jdk, ("busy", 3), "--wall=20ms", flags=one_carrier)
    recorded = assert_readers_agree(path, jdk)
    assert seconds_by_state(recorded, "giveWay")["STATE_UNMOUNTED_RUNNABLE"] == pytest.approx(
        truth["giveWay"], rel=0.15
    )
    threads = {event.thread for event in recorded.events("profiler.WallClockSample")}
    tasks = {thread for thread in threads if thread.name.startswith("task-")}
    assert {thread.name for thread in tasks} == {f"task-{i}" for i in range(6)}
    assert {(thread.carrier_name or "").rstrip("0123456789") for thread in tasks} == {"", "ForkJoinPool-1-worker-"}
    for pattern in "task-3", f"#{next(iter(tasks)).java_id}", "ForkJoinPool-1-worker-?":
        assert "Waiting.lambda" in weft("report", path, "--thread", pattern, "--format=collapsed").stdout


@pytest.mark.long
def test_a_jvm_that_does_not_track_its_threads_says_so(tmp_path):
    path = tmp_path / "waits.jfr"
    truth = record_waiting(path, 25, ("waits", 2, 10), "--wall", flags=["-Djdk.trackAllThreads=false"])
    assert "jdk.trackAllThreads=false" in weft("report", path).stdout
    assert seconds_by_state(load(path), "queue").total() == pytest.approx(truth["queue"], rel=0.3)


@pytest.mark.parametrize(
    ("jdk", "flags"),
    [
        (21, []),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [(21, ["-Xcomp", "-XX:CompileOnly=Waiting::*"]), (25, []), (27, [])]
        ),
    ],
)
def test_pinning_names_the_frame_that_pins(tmp_path, jdk, flags):
    path = tmp_path / "pins.jfr"
    flags = [*flags, "-Djdk.virtualThreadScheduler.parallelism=1"]
    truth = record_waiting(path, jdk, ("pins", 2), "--wall", "--offcpu", flags=flags)
    pins = load(path, jdk=21).events("jdk.VirtualThreadPinned")
    expected = {"class initializer Waiting$Tables.<clinit>": truth["<clinit>"]}
    if jdk < 24:
        expected["synchronized in Waiting.rate"] = truth["rate"]
    seconds = Counter()
    for pin in pins:
        assert pin.thread.is_virtual and pin.carrierThread.name.startswith("ForkJoinPool-1-worker-")
        if pin.blockingOperation == "LockSupport.park":
            seconds[pin.pinnedReason.split(":")[0]] += pin.weight / 1e9
    assert seconds == pytest.approx(expected, rel=0.15)
    if jdk < 24:
        assert re.search(
            r"synchronized in Waiting.rate:\d+, while others waited", weft("report", path, "-e", "pinned").stdout
        )
        assert "Waiting.rate" in jfr_tool("view", "--width", 200, "pinned-threads", path, jdk=21)


@pytest.mark.long
@pytest.mark.parametrize("jdk", [21, 25])
def test_blocking_in_native_code_or_on_a_monitor_is_pinning_too(tmp_path, jdk):
    truth = record_waiting(tmp_path / "blocks.jfr", jdk, ("blocks", 0), "--offcpu")
    seconds = Counter()
    for pin in load(tmp_path / "blocks.jfr").events("jdk.VirtualThreadPinned"):
        seconds[pin.blockingOperation, (pin.pinnedReason or "").split(":")[0]] += pin.weight / 1e9
    reading = seconds["Native call", "native frame java/io/FileInputStream.readBytes"]
    assert 0.3 < reading <= truth["readInput"]
    entering = seconds["Contended monitor enter", "synchronized in Waiting.enter"]
    assert entering == pytest.approx(truth["enter"] if jdk < 24 else 0, rel=0.2)


@pytest.mark.long
def test_threads_of_structured_scopes_are_found(tmp_path):
    with started(java(25), "--enable-preview", WORKLOADS / "objects" / "Scopes.java") as jvm:
        for _ in range(4):
            read_until(jvm.stdout, "forked")
        weft("record", "-p", jvm.pid, "--wall", "-d", 1, "-o", tmp_path / "scopes.jfr")
    events = load(tmp_path / "scopes.jfr").events("profiler.WallClockSample")
    for method, count in ("Scopes.outer", 3), ("Scopes.inner", 15):
        assert len({event.thread.java_id for event in events if method in event.names}) == count


@pytest.mark.long
@pytest.mark.parametrize("jdk", [21, 25])
def test_pinning_is_read_from_the_jdk_s_recordings(tmp_path, jdk):
    path = tmp_path / "theirs.jfr"
    classes = java_classes("objects/Waiting.java", release=21)
    flag = f"-XX:StartFlightRecording=filename={path}"
    with started(java(jdk), flag, "-cp", classes, "Waiting", "pins", 0, ready="ready") as jvm:
        print(file=jvm.stdin, flush=True)
        read_until(jvm.stdout, "done")
        jvm.terminate()
        jvm.wait()
    (pin,) = load(path, jdk).events("jdk.VirtualThreadPinned")
    stack, nanoseconds = weft("report", path, "-e", "pinned", "--format=collapsed").stdout.rsplit(" ", 1)
    assert "Waiting$Tables.<clinit>" in stack and int(nanoseconds) == pytest.approx(pin.duration, rel=0.001)


@pytest.mark.long
@pytest.mark.parametrize("jdk", [21, 25])
def test_a_starved_pool_and_a_pinned_carrier_in_spring_boot(tmp_path, jdk):
    path = tmp_path / "orders.jfr"
    command = spring_boot_command(jdk, 4, "--spring.threads.virtual.enabled=true")
    with spring_boot_under_load(command, ["order"] * 8 + ["report"] * 6 + ["rate"], tmp_path) as jvm:
        weft("record", "-p", jvm.pid, "--wall", "-d", 10, "-o", path)

    text = weft("report", path, "--top", 10).stdout
    print(text)
    assert re.search(r"ConcurrentBag.borrow\n.*more\n +orders/Orders.order\n", text)
    assert re.search(r"Orders.callBilling\n +orders/Orders.report\n", text)
    assert bool(re.search(r"pinned: synchronized in orders/Orders.rate:\d+", text)) == (jdk == 21)
    samples = Counter()
    for event in load(path).events("profiler.WallClockSample"):
        for route in "order", "report":
            if f"orders/Orders.{route}" in event.names:
                places = [name for name in event.names if name.endswith((".borrow", ".callBilling"))]
                samples[route, places[0].rsplit(".")[-1] if places else None] += event.samples
    assert samples["order", "borrow"] > 4 * samples["order", None]
    # Four connections are in the remote call for nearly all of the 200 ticks.
    assert samples["report", "callBilling"] == pytest.approx(4 * 200, rel=0.25)


@pytest.mark.long
def test_the_daemon_names_threads_and_leaves_virtual_ones_without_the_agent(tmp_path):
    with sandbox() as host:
        virtual = host.start(
            java(21), "-Xmx64m", "-cp", java_classes("objects/Paths.java", release=21), "Paths", ready="ready"
        )
        host.start(java(21), "-Xmx64m", "-cp", java_classes("objects/Names.java"), "Names", ready="ready")
        daemon = Daemon(host, tmp_path, "-F", 99, "--alloc=16k")
        daemon.wait_for_log("it has virtual threads")
        daemon.wait_for_samples(1, "alloc")
        daemon.wait_for_samples(200)
        recorded = daemon.dump("--last", "10m")
        assert virtual.poll() is None
    assert {event.process.name for event in recorded.events("jdk.ObjectAllocationSample")} == {"Names"}
    assert any("it has virtual threads" in gap.description for gap in recorded.events("weft.Gap"))
    threads = {event.thread for event in recorded.events("jdk.ExecutionSample") if event.process.name == "Paths"}
    assert any(thread.is_virtual and thread.carrier_name.startswith("ForkJoinPool-1-worker-") for thread in threads)
