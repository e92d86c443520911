"""What an earlier weft wrote still opens, and what it offered is still there.

formats/N holds files of format version N as they were written. Never change those, or take a line out of names.txt.
"""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness.daemon import Daemon, parse_incidents
from harness.recording import jfr_tool, load
from harness.running import wait_for, weft
from harness.sandbox import busy, sandbox
from harness.scripted import every_kind, scripted

FORMATS = sorted(Path(__file__).with_name("formats").glob("[0-9]*"))
LOCKS = ("jdk.JavaMonitorEnter", "jdk.ThreadPark", "weft.MutexWait")
each_format = pytest.mark.parametrize("directory", FORMATS, ids=lambda directory: directory.name)


def reported(path, kind, *options):
    rows = weft("report", "--format=collapsed", "-e", kind, *options, path).stdout.splitlines()
    return sum(int(row.rpartition(" ")[2]) for row in rows)


@each_format
def test_a_report_has_all_that_the_jdk_finds_in_an_old_recording(directory):
    path = directory / "recording.jfr"
    events = load(path).events
    totals = {
        "cpu": len(events("jdk.ExecutionSample")),
        "wall": sum(event.samples for event in events("profiler.WallClockSample")),
        "alloc": sum(event.weight for event in events("jdk.ObjectAllocationSample")),
        "live": sum(event.allocationSize for event in events("profiler.LiveObject")[-1:]),
        "lock": sum(getattr(event, "sampledTime", 0) or event.duration for name in LOCKS for event in events(name)),
        "offcpu": sum(event.weight for event in events("weft.OffCpu")),
        "page-faults": sum(event.weight for event in events("weft.PerfSample")),
    }
    if directory.name != "1":
        totals["safepoint"] = sum(event.duration for event in events("weft.Safepoint"))
        totals["pinned"] = sum(event.weight for event in events("jdk.VirtualThreadPinned"))
        totals["nativemem"] = sum(event.size for event in events("profiler.Malloc"))
    assert all(totals.values())
    assert {kind: reported(path, kind) for kind in totals} == totals


@pytest.mark.parametrize("directory", FORMATS[1:], ids=lambda directory: directory.name)
def test_old_spans_and_incidents_are_still_found(tmp_path, directory):
    path = directory / "recording.jfr"
    allocations = [event for event in load(path).events("jdk.ObjectAllocationSample") if event.spanId]
    span = allocations[0].spanId
    in_span = sum(event.weight for event in allocations if span in (event.spanId, event.localRootSpanId))
    assert reported(path, "alloc", "--span", f"{span % 2**64:016x}") == in_span

    repository = ("--repository", directory / "repository")
    (incident,) = parse_incidents(weft("dump", *repository, "--incidents").stdout)
    assert incident.cause == "died of SIGABRT"
    weft("dump", *repository, "--incident", incident.id, "-o", tmp_path / "crash.jfr")
    assert any("Mortal.lastWork" in event.names for event in load(tmp_path / "crash.jfr").events("jdk.ExecutionSample"))
    weft("dump", *repository, "-o", tmp_path / "all.jfr")
    assert any(event.spanId for event in load(tmp_path / "all.jfr").events("jdk.ObjectAllocationSample"))


def samples_in(*recordings):
    return Counter(
        (kind, event.startTime // 1000, event.process.name, event.thread.name, event.stack)
        for recording in recordings
        for kind in ("jdk.ExecutionSample", "jdk.ObjectAllocationSample")
        for event in recording.events(kind)
    )


@each_format
def test_a_daemon_carries_on_in_an_old_repository(tmp_path, directory):
    """Its last chunk is open, as a kill leaves it."""
    repository = shutil.copytree(directory / "repository", tmp_path / "repository")
    repository.chmod(0o700)
    chunks = sorted(repository.glob("*.jfr"))
    weft("dump", "--repository", repository, "-o", tmp_path / "before.jfr")
    with sandbox() as host:
        daemon = Daemon(host, tmp_path, "-F", 99, "--repository", repository, "--max-age", "36500d")
        host.start(busy("newcomer"))
        daemon.wait_for_samples(10)
        daemon.stop()
        after = samples_in(daemon.dump("--repository", repository))

    old = samples_in(*map(load, chunks))
    assert {kind for kind, *_ in old} == {"jdk.ExecutionSample", "jdk.ObjectAllocationSample"}
    assert samples_in(load(tmp_path / "before.jfr")) == old
    assert after > old and "newcomer" in {process for _, _, process, *_ in after - old}


def names_today(directory):
    for command in re.findall(r"^  (\w+)  ", weft("--help").stdout, re.MULTILINE):
        for options in re.findall(r"^  (?:(-.), |    )(--[a-z-]+)", weft(command, "--help").stdout, re.MULTILINE):
            yield from (f"weft {command} {option}" for option in options if option)

    metadata = jfr_tool("metadata", scripted(directory / "r.jfr", every_kind()))
    for name, body in re.findall(r'^@Name\("(.*?)"\).*?\{$(.*?)^\}', metadata, re.MULTILINE | re.DOTALL):
        yield from (f"field {name}.{field}" for field in re.findall(r"(\w+);$", body, re.MULTILINE))

    with sandbox() as host:
        daemon = Daemon(host, directory, "--push", "http://127.0.0.1:1", "--otlp", "http://127.0.0.1:1")
        wait_for(lambda: daemon.metric("weft_processes"), "the first metrics")
        yield from (f"metric {name}" for name in re.findall(r"^# TYPE (\w+)", daemon.get("/metrics"), re.MULTILINE))


def test_no_option_field_or_metric_has_gone(tmp_path):
    promised, today = set((FORMATS[0].parent / "names.txt").read_text().splitlines()), set(names_today(tmp_path))
    assert not promised - today, "these have gone"
    assert not today - promised, "add these to formats/names.txt"
