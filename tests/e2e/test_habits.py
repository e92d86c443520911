"""What people type out of habit from other profilers: names of outputs, times of day, names of processes and flags."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness.recording import assert_readers_agree, load
from harness.running import read_until, started, wait_for, weft
from harness.scripted import INTERVALS, MS, SECOND, every_kind, line, scripted
from harness.tools import WEFT, java

HOUR = 3600 * SECOND
UTC = {**os.environ, "TZ": "UTC"}  # where scripted recordings start at 22:13:20
KINDS = ["cpu", "wall", "alloc", "live", "lock", "offcpu", "page-faults"]


def collapsed(*arguments, **options):
    return weft("report", "--format=collapsed", *arguments, **options).stdout


def each_step(path, step, count):
    """A recording with a chunk for each step, in the middle of which is a sample of the method mN."""
    lines = []
    for n in range(count):
        lines += [line("cpu", f"a/B.m{n}", time=n * step + step // 2), line("chunk", time=(n + 1) * step), *INTERVALS]
    return scripted(path, lines)


def steps_in(*arguments, **options):
    return sorted(map(int, re.findall(r"\.m(\d+)", collapsed(*arguments, **options))))


def test_a_time_of_day_takes_the_recordings_date(tmp_path):
    short, long = each_step(tmp_path / "short.jfr", SECOND, 5), each_step(tmp_path / "long.jfr", HOUR, 30)
    assert steps_in(short, "--from", "22:13:22", "--to", "22:13:24", env=UTC) == [2, 3]
    assert steps_in(short, "--from", "22:13", "--to", "22:13:21,0", env=UTC) == [0]
    tokyo = {**os.environ, "TZ": "JST-9"}
    assert steps_in(short, "--from", "7:13:23", env=tokyo) == steps_in(short, "--from=22:13:23Z", env=tokyo) == [3, 4]
    with open(short, "rb") as file, started("cat", stdin=file) as pipe:
        assert steps_in("--from", "22:13:23", stdin=pipe.stdout, env=UTC) == [3, 4]

    assert steps_in(long, "--from", "23:00", "--to", "01:00", env=UTC) == [1, 2]
    assert steps_in(long, "--from", "20:00", "--to", "23:00", env=UTC) == [22, 23, 24]
    (tmp_path / "long.gz").write_bytes(gzip.compress(long.read_bytes()))
    assert steps_in(tmp_path / "long.gz", "--from", "20:00", "--to", "21:00", env=UTC) == [22]

    assert "is taken as 2023-11-15 01:30:00 UTC" in weft("report", short, "--to", "1:30", env=UTC).stderr
    assert "later than" in weft("report", short, "--from", "22:13:24", "--to", "22:13:22", env=UTC, status=1).stderr
    assert "is not a time of day" in weft("report", short, "--from", "25:00", status=2).stderr


def of_each_program(path):
    names = {1: "org.shop.Cart", 2: "org.shop.Cart", 3: "till.jar", 4: "org.shop.GoCart"}
    samples = [line("cpu", f"a/B.m{pid}", pid=pid, process=name) for pid, name in names.items()]
    return scripted(path, [*samples, line("flush", time=SECOND)])


def test_processes_by_name_in_a_report(tmp_path):
    path = of_each_program(tmp_path / "a.jfr")
    assert steps_in(path, "-p", "Cart") == steps_in(path, "-p", "org.shop.Cart") == [1, 2]
    assert steps_in(path, "-p", "till,4") == [3, 4]
    assert "org.shop.Cart, till.jar, org.shop.GoCart" in weft("report", path, "-p", "Kart", status=1).stderr
    assert "'Kart'" in weft("report", path, "-p", "Kart,till").stderr


def test_processes_by_name_in_a_dump(tmp_path):
    def dump(*options, **more):
        return weft("dump", "--repository", ".", *options, cwd=tmp_path, **more).stderr

    of_each_program(tmp_path / "20231114T221320.000000000Z.jfr")
    dump("-p", "Cart,3")
    assert sorted(event.process.pid for event in load(tmp_path / "weft.jfr").events("jdk.ExecutionSample")) == [1, 2, 3]
    dump("-p", 4, "-o", "%p.jfr")
    assert steps_in(tmp_path / "4.jfr") == [4]
    assert "nothing of process Kart" in dump("-p", "Kart", status=1)
    assert re.search("ends .* before that time", dump("--last", "1m", "--until", "14:30", status=1))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    late = line("monitor", "a/B.enter", type="a/Gate", time=SECOND, duration=1900 * MS)
    lines = [*every_kind(), line("chunk", time=SECOND), *INTERVALS, *every_kind(SECOND)]
    lines += [line("chunk", time=2 * SECOND), *INTERVALS, *every_kind(2 * SECOND), late]
    return scripted(tmp_path_factory.mktemp("whole") / "whole.jfr", lines)


@pytest.mark.parametrize("filters", ["", "--from 0.12 --to 1.8", "--from 1.5", "-p Main", "--thread main"])
def test_a_cut_reports_as_its_original_does_under_the_filters(whole, tmp_path, filters):
    weft("report", whole, *filters.split(), "-o", tmp_path / "cut.jfr")
    for kind in KINDS:
        assert collapsed(tmp_path / "cut.jfr", "-e", kind) == collapsed(whole, *filters.split(), "-e", kind), kind


def test_a_cut_is_a_recording_for_other_readers_too(whole, tmp_path):
    cut = tmp_path / "cut.jfr"
    weft("report", "-", "--from", "0.12", "--to", "1.2", "-o", cut, input=gzip.compress(whole.read_bytes()), text=False)
    assert_readers_agree(cut)
    assert len(load(cut).events("jdk.ExecutionSample")) == 1 + 5
    assert len(load(cut).events("profiler.LiveObject")) == 1, "the last snapshot in it is its final one"
    assert "cut.jfr: 1.1 s from" in weft("report", cut).stdout


def test_what_cannot_be_cut(whole, tmp_path):
    (tmp_path / "cut.jfr").write_text("precious")
    subprocess.run([java(), "-XX:StartFlightRecording=filename=jdk.jfr", "-version"], cwd=tmp_path, capture_output=True)
    for arguments, status, message in [
        ((whole, "--from", "1h"), 1, "loosen them"),
        ((whole, "-I", "Cart"), 2, "when you report on it"),
        (("jdk.jfr",), 1, "another tool's recording"),
        (("cut.jfr",), 2, "overwrite the input"),
    ]:
        assert message in weft("report", *arguments, "-o", "cut.jfr", status=status, cwd=tmp_path).stderr
    assert (tmp_path / "cut.jfr").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("record -p 1 -i 5ms", "-F 200"),
        ("record -a -i1000000", "-F 1000"),
        ("record -d 30 -f out.html 1234", "-o out.html"),
        ("record -ag -- sleep 1", "whole stacks"),
        ("record -t -p 1", "--threads"),
        ("report -i perf.jfr", "'weft report perf.jfr'"),
        ("report -g", "--callers"),
        ("report -t", "--threads"),
        ("diff a b -f d.html", "-o d.html"),
    ],
)
def test_a_flag_of_another_profiler_gets_a_hint(tmp_path, arguments, hint):
    log = weft(*arguments.split(), status=2, cwd=tmp_path).stderr
    assert hint in log and log.count("\n") == 1


def test_the_pid_and_the_time_in_a_name(tmp_path):
    before = time.strftime("%Y%m%d-%H%M%S")
    pid = weft("record", "-o", "%p_%t_100%%_%x.jfr", "sh", "-c", "echo $$", cwd=tmp_path).stdout.strip()
    (written,) = tmp_path.iterdir()
    stamp = re.fullmatch(rf"{pid}_(.*)_100%_%x.jfr", written.name)[1]
    assert before <= stamp <= time.strftime("%Y%m%d-%H%M%S")
    with started(shutil.copy("/bin/sleep", tmp_path / f"nap{pid}"), 60) as target:
        weft("record", "-p", f"nap{pid}", "-d", 0.1, "-o", "%p.jfr", cwd=tmp_path)
        assert (tmp_path / f"{target.pid}.jfr").exists()
        both = f"{target.pid},{os.getpid()}"
        assert "%p needs one process" in weft("record", "-p", both, "-o", "%p.jfr", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_report_that_is_never_written_leaves_its_recording(tmp_path, number):
    (tmp_path / "x.html.jfr").write_text("precious")
    kept = tmp_path / "x.html.2.jfr"
    options = {"stderr": subprocess.PIPE, "cwd": tmp_path, "env": {**os.environ, "TMPDIR": ""}}
    with (
        started("sh", "-c", "while :; do :; done") as target,
        started(WEFT, "record", "-p", target.pid, "-o", "x.html", **options) as recorder,
    ):
        read_until(recorder.stderr, f"the recording is in {kept.name}")
        wait_for(lambda: collapsed(kept, status=None), "samples")
        recorder.send_signal(number)
        recorder.wait()
    left = {"x.html.jfr", kept.name if number == signal.SIGKILL else "x.html"}
    wait_for(lambda: {path.name for path in tmp_path.iterdir()} == left, f"only {left} to be left")
    assert (tmp_path / "x.html.jfr").read_text() == "precious"
    assert number != signal.SIGKILL or load(kept).events("jdk.ExecutionSample")
