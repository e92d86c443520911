"""-e: software events, counters, tracepoints and probes."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.building import native
from harness.chains import assert_probed_chains, probing, samples_of
from harness.recording import load
from harness.running import read_until, recording, started, wait_for, weft
from harness.waiting import record_waits, waits_program, weight_under


def test_page_faults_are_laid_at_the_line_that_touches_memory(tmp_path):
    profile, _ = record_waits(tmp_path, "touch", "-F", 0, "-e", "page-faults/10", argument=[20000])
    samples = profile.events("weft.PerfSample")
    assert {sample.event for sample in samples} == {"page-faults"}
    assert weight_under(samples, "touch_pages") == pytest.approx(20000, rel=0.3)


def test_a_tracepoint_is_counted_exactly_and_leaves_the_mounts_alone(tmp_path):
    in_own_mounts = ["unshare", "--mount", "sh", "-c", 'cat /proc/mounts >before; "$@"; cmp before /proc/mounts', "-"]
    command = ["--", waits_program(), "flood", 60]
    flags = ["-F", 0, "-e", "syscalls:sys_enter_getppid"]
    weft("record", *flags, *command, prefix=in_own_mounts, cwd=tmp_path, input="\n")
    samples = load(tmp_path / "weft.jfr").events("weft.PerfSample")
    assert len(samples) == weight_under(samples, "flood") == 60
    assert not [frame for sample in samples for frame in sample.stack if "bpf" in frame.name or "weft" in frame.name]


def test_a_flood_is_thinned_and_weighted(tmp_path):
    profile, _ = record_waits(tmp_path, "flood", "-F", 0, "-e", "syscalls:sys_enter_getppid", argument=[5_000_000])
    samples = profile.events("weft.PerfSample")
    assert len(samples) < 50_000
    assert weight_under(samples, "flood") == pytest.approx(5_000_000, rel=0.25)
    assert not profile.losses


@pytest.mark.parametrize("library", ["libc.so.6", "c", "/lib/x86_64-linux-gnu/libc.so.6"])
def test_a_uprobe_with_a_period(tmp_path, library):
    profile, _ = record_waits(tmp_path, "flood", "-F", 0, "-e", f"uprobe:{library}:getppid/10", argument=[500])
    samples = profile.events("weft.PerfSample")
    # Each CPU keeps its own count.
    assert weight_under(samples, "flood") == pytest.approx(500, abs=10 * os.cpu_count())
    assert {sample.names[-1] for sample in samples} == {"getppid"}


def test_the_time_that_a_uprobe_takes_has_the_probed_function_s_stack(tmp_path):
    program = native("probed", "probed.c")
    weft("record", "-F", 4999, *probing(program), "--", program, cwd=tmp_path)
    assert_probed_chains(samples_of(tmp_path / "weft.jfr"))


def moving_library(directory):
    """The program `app`, `libwork.so`, and two more builds of that: with `work` a byte earlier, and without it."""
    for name, flags in {"libwork.so": [], "moved.so": ["-DMOVED"], "lacking.so": ["-Dwork=other"]}.items():
        shutil.copy(native("libwork.so", "moving.c", flags=["-DLIBRARY", *flags]), directory / name)
    shutil.copy(native("app", "moving.c"), directory)


@pytest.mark.parametrize("place", ["libwork.so", "./libwork.so"])
@pytest.mark.parametrize("last", ["./app", "exec ./app"])
def test_a_library_that_is_overwritten_is_probed_anew(tmp_path, place, last):
    moving_library(tmp_path)
    script = f"./app; cp moved.so libwork.so; {last}"
    result = weft("record", "-F", 0, "-e", f"uprobe:{place}:work", "--", "sh", "-c", script, cwd=tmp_path)
    assert result.stdout.split() == ["400", "400"]
    hits = load(tmp_path / "weft.jfr").events("weft.PerfSample")
    assert len({hit.process.pid for hit in hits}) == 2 and {hit.names[-1] for hit in hits} == {"work"}


def test_a_failed_placement_costs_only_its_own_process(tmp_path):
    moving_library(tmp_path)
    script = "cp lacking.so libwork.so; ./app; cp moved.so libwork.so; ./app"
    result = weft("record", "-F", 0, "-e", "uprobe:libwork.so:work", "--", "sh", "-c", script, cwd=tmp_path)
    assert result.stderr.count("has no function 'work'") == 1 and "nothing was lost" not in result.stderr
    recorded = load(tmp_path / "weft.jfr")
    assert recorded.events("weft.PerfSample") and "is not probed" in recorded.events("weft.Gap")[0].description


def test_a_file_that_is_open_for_writing_is_probed_once_it_is_closed(tmp_path):
    moving_library(tmp_path)
    output = tmp_path / "a.jfr"
    with (
        open(tmp_path / "libwork.so", "r+b") as writer,
        started("./app", "again", cwd=tmp_path, ready="400") as app,
        recording("-p", app.pid, "-F", 0, "-e", "uprobe:libwork.so:work", "-o", output) as recorder,
    ):
        read_until(recorder.stderr, "is open for writing")
        assert not load(output).events("weft.PerfSample")
        writer.close()
        wait_for(lambda: "work" in weft("report", "--format=collapsed", output, status=None).stdout, "a hit")


def test_context_switches(tmp_path):
    profile, _ = record_waits(tmp_path, "everything", "-F", 0, "-e", "context-switches")
    assert weight_under(profile.events("weft.PerfSample"), "brief_wait") == pytest.approx(300, rel=0.25)


def test_hardware_counters_work_or_are_said_to_be_missing(tmp_path):
    probe = subprocess.run(["perf", "stat", "-e", "instructions", "true"], capture_output=True, text=True)
    result = weft(
        "record", "-F", 0, "-e", "instructions/1000003", waits_program(), "crowd", input="\n", cwd=tmp_path, status=None
    )
    if "not supported" in probe.stderr:
        assert result.returncode == 1 and "no hardware counter that can sample 'instructions'" in result.stderr
    else:
        assert weight_under(load(tmp_path / "weft.jfr").events("weft.PerfSample"), "spin") > 10_000_000


def test_kprobes_work_or_are_said_to_be_missing(tmp_path):
    result = weft(
        "record", "-F", 0, "-e", "kprobe:vfs_write", waits_program(), "none", input="\n", cwd=tmp_path, status=None
    )
    if Path("/sys/bus/event_source/devices/kprobe").exists():
        assert "vfs_write" in {sample.names[-1] for sample in load(tmp_path / "weft.jfr").events("weft.PerfSample")}
    else:
        assert result.returncode == 1 and "this kernel has no kprobes" in result.stderr


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("syscalls:sys_enter_nothing", "this kernel has no tracepoint 'syscalls:sys_enter_nothing'"),
        ("uprobe:libc.so.6:no_such_function", "no_such_function"),
        ("page-fault", "'page-fault' is not an event that weft knows"),
        ("alloc", "in weft it is --alloc"),
        ("cycles/often", "the period of 'cycles/often'"),
        ("uprobe:malloc", "write it like uprobe:libc.so.6:malloc"),
    ],
)
def test_an_event_that_cannot_be_had_is_refused_in_one_line(tmp_path, event, message):
    result = weft("record", "-p", os.getpid(), "-e", event, cwd=tmp_path, status=None)
    assert result.returncode in (1, 2) and message in result.stderr and result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())
