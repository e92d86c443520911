"""--offcpu and --wall, against threads that measure their own waits."""

import re
import time
from collections import Counter
from pathlib import Path

import pytest

from harness.building import native
from harness.recording import assert_readers_agree, load
from harness.running import recording, started, wait_for, weft
from harness.tools import BUILD
from harness.waiting import MS, cpu_limit, record_waits, waits_program, weight_under


def test_totals_are_right_for_many_short_waits_and_one_long_one(tmp_path):
    profile, truth = record_waits(tmp_path, "totals", "-F", 0, "--offcpu", "--chunk=2s")
    waits = profile.events("weft.OffCpu")
    for site in ("short_wait", "long_wait"):
        assert weight_under(waits, site) == pytest.approx(truth[site], rel=0.1)
    assert sum("short_wait" in wait.names for wait in waits) < 700, "short waits are sampled"

    parts = [wait for wait in waits if "long_wait" in wait.names]
    assert len({part.chunk for part in parts}) == len(parts) >= 3
    assert [part.unfinished for part in parts] == [True] * (len(parts) - 1) + [False]
    for part, following in zip(parts, parts[1:], strict=False):
        assert part.startTime + part.duration == following.startTime
    assert {(part.state, part.systemCall) for part in parts} == {("STATE_SLEEPING", "clock_nanosleep")}
    assert parts[-1].waker is None, "a timer woke it"


def test_a_wait_that_spans_the_whole_recording_is_counted_once(tmp_path):
    with started(waits_program(), "parked", 3, ready="ready") as target:
        weft(
            "record",
            "-p",
            target.pid,
            "-F",
            0,
            "--offcpu",
            "--wall=20ms",
            "-d",
            2,
            "--chunk=1",
            "-o",
            tmp_path / "a.jfr",
        )
    profile = assert_readers_agree(tmp_path / "a.jfr")
    waited, ticks = Counter(), Counter()
    for wait in profile.events("weft.OffCpu"):
        waited[wait.thread.tid] += wait.weight
        assert wait.stack[0].kind == "Kernel" and {"parked", "main"} & set(wait.names)
    for sample in profile.events("profiler.WallClockSample"):
        ticks[sample.thread.tid] += sample.samples
    assert len(waited) == 4
    for tid, total in waited.items():
        assert 1990 * MS <= total < 3000 * MS
        assert ticks[tid] == pytest.approx(total / (20 * MS), abs=1.01)


def test_a_wait_names_its_pipe_or_socket_and_its_waker(tmp_path):
    profile, truth = record_waits(tmp_path, "descriptors", "-F", 0, "--offcpu")
    by_call = {wait.systemCall: wait for wait in profile.events("weft.OffCpu") if "reader" in wait.names}
    assert re.fullmatch(r"pipe:\[\d+\]", by_call["read"].file)
    assert by_call["read"].waker.name == "writer"
    assert 0 < by_call["read"].queueDelay < by_call["read"].duration
    assert re.fullmatch(rf"tcp 127\.0\.0\.1:{truth['port']} -> 127\.0\.0\.1:\d+", by_call["poll"].file)


def test_a_disk_wait_names_its_file(tmp_path):
    path = BUILD / "workloads" / f"{tmp_path.name} é.data"  # the temporary directory may be in memory
    try:
        profile, _ = record_waits(tmp_path, "save", "-F", 0, "--offcpu=0", argument=[path])
    finally:
        path.unlink(missing_ok=True)
    on_disk = [wait for wait in profile.events("weft.OffCpu") if wait.state == "STATE_DISK_WAIT"]
    syncs = [wait for wait in on_disk if wait.systemCall == "fsync"]
    assert syncs and {wait.file for wait in syncs} == {str(path.resolve())}
    assert all("save" in wait.names for wait in syncs)


def time_by_state(profile):
    totals = Counter()
    for wait in profile.events("weft.OffCpu"):
        if "spin" in wait.names:
            totals[wait.state] += wait.weight
            assert wait.queueDelay == wait.duration
    return totals


def test_preemption_is_told_from_throttling(tmp_path):
    crowded = time_by_state(record_waits(tmp_path, "crowd", "-F", 0, "--offcpu=2ms")[0])
    assert crowded["STATE_PREEMPTED"] > 400 * MS
    assert crowded["STATE_THROTTLED"] < 0.1 * crowded.total()

    with cpu_limit(0.2) as members:
        profile, _ = record_waits(
            tmp_path, "crowd", "-F", 0, "--offcpu=2ms", before=lambda target: members.write_text(str(target.pid))
        )
    limited = time_by_state(profile)
    assert limited["STATE_THROTTLED"] > 1000 * MS


def test_wall_clock_samples_add_up_to_a_threads_life(tmp_path):
    profile, truth = record_waits(tmp_path, "mixed", "-F", 0, "--wall=1ms")
    samples = [sample for sample in profile.events("profiler.WallClockSample") if sample.thread.name == "mixed"]
    assert sum(sample.samples for sample in samples) * MS == pytest.approx(truth["life"], rel=0.1)
    states = {site: {sample.state for sample in samples if site in sample.names} for site in ("spin", "brief_wait")}
    assert "STATE_SLEEPING" in states["brief_wait"] - states["spin"]


def test_threads_that_switch_all_the_time_get_one_wall_clock_sample_for_each_tick(tmp_path):
    profile, truth = record_waits(tmp_path, "pair", "-F", 0, "--wall=1ms")
    ticks = Counter()
    for sample in profile.events("profiler.WallClockSample"):
        ticks[sample.thread.name] += sample.samples
    # Chance alone would give each about 30 too many or too few.
    assert {name: ticks[name] for name in truth} == pytest.approx({name: truth[name] / MS for name in truth}, abs=15)
    assert len(truth) == 2


def test_each_of_thousands_of_sleepers_is_walked_once(tmp_path):
    with started(waits_program(), "parked", 3000, ready="ready") as target:
        log = weft("record", "-p", target.pid, "-F", 0, "--wall", "-d", 3, "-o", tmp_path / "a.jfr").stderr
    assert "100.00% of 3,001 stacks are whole" in log and "nothing was lost" in log
    ticks = Counter()
    for sample in load(tmp_path / "a.jfr").events("profiler.WallClockSample"):
        ticks[sample.thread.tid] += sample.samples
    assert len(ticks) == 3001 and min(ticks.values()) >= 59


def test_a_sleeper_is_never_woken_or_interrupted(tmp_path):
    with started(waits_program(), "undisturbed", ready="ready") as target:
        with recording("-p", target.pid, "--all", "-F", 999, "-o", tmp_path / "a.jfr"):
            time.sleep(1.5)
        printed, _ = target.communicate("\n")
    assert printed == "errno 0\nsleeps 1\n"
    assert {wait.systemCall for wait in load(tmp_path / "a.jfr").events("weft.OffCpu")} == {"epoll_wait"}


def test_sources_that_fire_together_keep_their_own_stacks(tmp_path):
    events = ["-e", "page-faults", "-e", "syscalls:sys_enter_getppid", "-e", "uprobe:waits:spin"]
    profile, _ = record_waits(tmp_path, "everything", "-F", 4999, "--offcpu=0", "--wall=1ms", *events)
    sites = {"syscalls:sys_enter_getppid": "flood", "uprobe:waits:spin": "spin"}
    for event, function in sites.items():
        samples = [sample for sample in profile.events("weft.PerfSample") if sample.event == event]
        assert len(samples) > 100 and all(function in sample.names for sample in samples), event
    for kind in ("jdk.ExecutionSample", "weft.OffCpu", "profiler.WallClockSample", "weft.PerfSample"):
        with_user_frames = [e for e in profile.events(kind) if any(frame.kind != "Kernel" for frame in e.stack)]
        whole = [event.names[0] == "_start" for event in with_user_frames]
        assert len(whole) > 100 and sum(whole) >= 0.995 * len(whole), kind


@pytest.mark.parametrize(
    ("prefix", "arguments", "flags"),
    [
        pytest.param(["setarch", "--addr-no-randomize"], [8], [], id="no address randomisation"),
        pytest.param([], [600], ["--stack-size=1m", "--ring-size=2m"], id="a stack of half the ring"),
        pytest.param([], [8, "leave"], [], id="no first thread", marks=pytest.mark.long),
    ],
)
def test_every_sleeper_has_its_whole_stack(tmp_path, prefix, arguments, flags):
    with started(*prefix, native("nappers", "nappers.c"), *arguments, ready="ready") as target:
        if "leave" in arguments:
            wait_for(lambda: not Path(f"/proc/{target.pid}/maps").read_text(), "the first thread to end")
        weft("record", "-p", target.pid, "--offcpu", "-d", 3, *flags, "-o", tmp_path / "a.jfr")
    recorded = load(tmp_path / "a.jfr")
    naps = [wait for wait in recorded.events("weft.OffCpu") if "nap" in wait.names]
    assert len({wait.thread.tid for wait in naps}) == 3
    spins = [sample for sample in recorded.events("jdk.ExecutionSample") if "spin" in sample.names]
    assert spins and all("start_thread" in event.names for event in naps + spins)
