"""What a recording lacks: the summary admits it, the file keeps it, and the reports that it affects begin with it."""

import re
import resource
import struct

import pytest

from harness.guest import in_guest, shared_directory
from harness.recording import load
from harness.running import started, weft
from harness.sandbox import OWN_PID_NAMESPACE, service
from harness.scripted import INTERVALS, SECOND, every_kind, line, scripted

ALL_THERE = "nothing was lost"
SPIN = ("sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done")


def head(*arguments, command="report"):
    """The lines before the first section."""
    return weft(command, *arguments).stdout.partition("\n\n")[0]


def test_a_whole_recording_says_so_and_its_report_has_no_gap(tmp_path):
    assert ALL_THERE in weft("record", "-o", tmp_path / "a.jfr", "--", *SPIN).stderr
    assert not {"Incomplete:", "Lost:", "Asked"} & set(head(tmp_path / "a.jfr").split())


@pytest.mark.parametrize(
    ("option", "kind", "words"),
    [
        ("--event=major-faults/1000000", "major-faults", "Asked for"),
        ("--alloc", "alloc", "Incomplete: the agent ran in"),
    ],
)
def test_a_kind_of_event_that_never_came(tmp_path, option, kind, words):
    log = weft("record", option, "-o", tmp_path / "a.jfr", "--", *SPIN).stderr
    assert ALL_THERE not in log and f"none was recorded: {kind}" in log
    text = head(tmp_path / "a.jfr")
    assert words in text and f"none was recorded: {kind}" in text
    assert words not in head(tmp_path / "a.jfr", "-e", "cpu")


def test_a_container_that_is_not_there(tmp_path):
    path = tmp_path / "a.jfr"
    log = weft("record", "--container", "nosuch", "-d", 0.2, "-o", path, prefix=OWN_PID_NAMESPACE).stderr
    assert ALL_THERE not in log and "no process was found in container nosuch" in log
    assert "container nosuch" in load(path).events("weft.Gap")[0].description
    text = weft("report", path).stdout
    assert "Incomplete: no process was found" in text and "Record for longer" not in text


def test_an_output_that_fills_up(tmp_path):
    path = tmp_path / "a.jfr"
    weft("record", "-o", path, "--", "true")
    room = path.stat().st_size + 500

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with started("sh", "-c", "while :; do :; done") as target:
        log = weft("record", "-p", target.pid, "-F", 999, "-o", path, preexec_fn=limit, status=1).stderr
    assert ALL_THERE not in log and "File too large" in log
    assert "a.jfr lacks its end" in head(path)


def test_a_late_attach_hides_inlined_methods(tmp_path):
    path = tmp_path / "a.jfr"
    with started(*service("Cart"), ready="ready") as jvm:
        log = weft("record", "-p", jvm.pid, "-d", 0.5, "-o", path).stderr
    assert ALL_THERE not in log and "-XX:+DebugNonSafepoints" in log
    assert f"Incomplete: Cart ({jvm.pid}): inlined methods are hidden" in head(path)


def test_the_time_that_an_attach_takes_is_not_counted_as_recorded(tmp_path):
    """Rates, such as a number of cores, would otherwise be too low."""
    path = tmp_path / "a.jfr"
    with started(*service("Cart"), ready="ready") as jvm:
        weft("record", "--all", "-p", jvm.pid, "-d", 0.5, "-o", path)
    recording, (start,) = load(path), struct.unpack_from(">32xq", path.read_bytes())
    (attached,) = (event.startTime for event in recording.events("weft.Setting") if event.name == "agent")
    assert attached <= start <= min(event.startTime for event in recording.events("profiler.WallClockSample"))
    assert all(event.startTime + event.duration >= start for event in recording.events("weft.Safepoint"))


def test_a_gap_is_shown_with_the_kinds_processes_and_times_that_it_affects(tmp_path):
    later = line("cpu", "a/B.c", time=3 * SECOND)
    path = scripted(tmp_path / "a.jfr", [*every_kind(), line("chunk", time=2 * SECOND), *INTERVALS, later])
    gap = "Main (100): no parks: the JVM refused"
    assert head(path).splitlines()[1] == f"Incomplete: {gap}"
    assert gap in head(path, "-e", "lock") and gap in head(path, "--from", 1)
    for options in (("-e", "cpu"), ("--pid", 200), ("--from", 2.5)):
        assert gap not in head(path, *options)
    assert gap in weft("report", path, "-e", "lock", "--format=collapsed").stderr
    whole = scripted(tmp_path / "b.jfr", [later])
    assert f"Incomplete after: {gap}" in head(whole, path, command="diff")


@pytest.mark.long
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_the_kernels_limit_on_the_sample_rate(kernel):
    with shared_directory() as directory:
        in_guest("throttled", directory, kernel=kernel, options=["--steady"])
        logs = {name: (directory / f"{name}.log").read_text() for name in ("free", "later", "before")}
        reports = {name: weft("report", directory / f"{name}.jfr").stdout for name in logs}
    cores = {name: float(re.search(r"([\d.]+) cores", text)[1]) for name, text in reports.items()}
    assert ALL_THERE in logs["free"]

    assert ALL_THERE not in logs["later"] and cores["later"] < 0.8 * cores["free"]
    assert re.search(r"^Lost: [\d,]+ ms in which the kernel throttled", reports["later"].splitlines()[1])

    assert "sampling at 500 Hz" in logs["before"] and "Lost" not in reports["before"]
    assert cores["before"] > 0.9 * cores["free"]
