"""weft report and weft diff, on recordings whose every event is known."""

import bz2
import gzip
import io
import json
import lzma
import os
import pty
import re
import shlex
import subprocess
import zipfile

import pytest

from harness.recording import go_reader
from harness.running import weft
from harness.scripted import EPOCH, INTERVALS, MS, SECOND, every_kind, line, scripted

RUN = "java/lang/Thread.run;shop/Server.handle"
WRITE = f"{RUN};shop/Journal.append;java/io/FileOutputStream.writeBytes;write;vfs_write"
MAKE = f"{RUN};shop/Cart.add;shop/Cart.copy"
COLLECT = "start_thread;G1::collect;clock_gettime"
TOTAL = "[truncated];shop/Cart.total"
CPU = {WRITE: 6, COLLECT: 2, TOTAL: 2}
IDLE = "java/lang/Thread.run;java/util/concurrent/ThreadPoolExecutor.getTask;jdk/internal/misc/Unsafe.park"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    lines = [*every_kind(), line("chunk", time=SECOND), *INTERVALS, *every_kind(SECOND)]
    return scripted(tmp_path_factory.mktemp("report") / "weft.jfr", lines)


def collapsed(*arguments, **options):
    text = weft("report", "--format=collapsed", *arguments, text=False, **options).stdout.decode()
    rows = [row.rsplit(" ", 1) for row in text.splitlines()]
    assert len(rows) == len(dict(rows)), "a stack is listed twice"
    return {stack: int(count) for stack, count in rows}


def report(directory, lines, *arguments):
    return weft("report", scripted(directory / "x.jfr", lines), *arguments).stdout


def test_text_has_a_section_for_each_kind_and_the_losses(path):
    text = weft("report", path, "--top", 10).stdout
    titles = [
        "CPU",
        "Wall clock",
        "Allocations",
        "Live objects",
        "Locks",
        "Conditions and queues",
        "Off CPU",
        "page-faults",
    ]
    assert re.findall(r"^== (.*?):", text, re.MULTILINE) == titles
    assert "Java 20.0%   native 20.0%   JVM 0.0%   kernel 60.0%   (incomplete stacks: 20.0%)" in text
    assert "60.0%   60.0%  vfs_write  [kernel]" in text
    assert "Lost: 10 samples dropped: the ring was full" in text
    assert "held by  int[] (3 of 16) <- java.util.ArrayList.elementData <- shop.Cart.items <- root: Class" in text
    assert "too short to judge" in text


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", CPU),
        ("-e wall", {WRITE: 8}),
        ("-e alloc", {f"{MAKE};byte[]": 2**20}),
        ("-e page-faults", {WRITE: 200}),
        ("-e offcpu --min-duration 13ms", {f"{RUN};[preempted]": 30 * MS}),
        ("-e offcpu --state sleeping,disk", {f"{WRITE};[sleeping in write /j.log]": 48 * MS}),
        ("-e lock -I Gate", {f"{RUN};[park] shop.Gate": 40 * MS}),
        ("--from 1s", {WRITE: 3, COLLECT: 1, TOTAL: 1}),
        ("--from 75ms --to 1.075", {WRITE: 3, COLLECT: 1, TOTAL: 1}),
        ("--from 2023-11-14T23:13:21+01:00 -X Cart -X G1", {WRITE: 3}),
        ("-p 200,300", {COLLECT: 2}),
        ("--pod prod/shop-* --threads", {f"[wörker 🧵] (201);{COLLECT}": 2}),
        ("--pod shop-1", {COLLECT: 2}),
        ("--thread wö*", {COLLECT: 2}),
        ("--thread 101 -I shop.Cart --lines --annotate", {f"{TOTAL}:9_[j]": 2}),
        ("-I ^vfs_|collect$ -X G1", {WRITE: 6}),
        ("-I [truncated]", {TOTAL: 2}),
        ("-X [truncated] -X [Gg]1", {WRITE: 6}),
        ("-e alloc -I byte[]", {f"{MAKE};byte[]": 2**20}),
        ("-e lock -I [monitor]", {f"{MAKE};[monitor] shop.Cart": 60 * MS}),
    ],
)
def test_collapsed_stacks_and_filters(path, options, expected):
    assert collapsed(path, *options.split()) == expected


def test_an_export_says_what_else_there_is_and_flamegraph_pl_takes_it(path, tmp_path):
    result = weft("report", path, "-o", tmp_path / "cpu.collapsed")
    assert "there is also: wall, alloc, live, lock, offcpu, page-faults" in result.stderr
    script = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
    drawn = subprocess.run(["perl", script, tmp_path / "cpu.collapsed"], capture_output=True, text=True, check=True)
    assert drawn.stderr == ""
    assert "all (10 samples, 100%)" in drawn.stdout
    assert "shop/Journal.append (6 samples, 60.00%)" in drawn.stdout


def test_pprof_reads_the_profile(path):
    def read(kind):
        profile = weft("report", path, "-e", kind, "--format=pprof", text=False).stdout
        assert profile.startswith(b"\x1f\x8b")
        return json.loads(go_reader("pprof", profile))

    cpu = read("cpu")
    assert (cpu["measures"], cpu["start"], cpu["period"]) == (["samples/count", "cpu/nanoseconds"], EPOCH, 10 * MS)
    writing, collecting, _ = cpu["samples"]
    assert writing["values"] == [6, 60 * MS]
    assert writing["stack"][:4] == [
        "vfs_write:0",
        "write:0",
        "java/io/FileOutputStream.writeBytes:0",
        "shop/Journal.append:7",
    ]
    assert (collecting["labels"]["pod"], collecting["labels"]["thread"]) == (["shop-1"], ["wörker 🧵"])
    alloc = read("alloc")
    assert alloc["measures"][1] == "alloc_space/bytes"
    assert (alloc["samples"][0]["values"], alloc["samples"][0]["labels"]["detail"]) == ([2, 2**20], ["byte[]"])


def test_gzip_joined_files_and_standard_input(path, tmp_path):
    # Its ids mean other things than the first one's.
    other = scripted(tmp_path / "other.jfr", [line("cpu", "a/B.c;a/B.d", count=7)])
    both, expected = path.read_bytes() + other.read_bytes(), {**CPU, "a/B.c;a/B.d": 7}
    (tmp_path / "both.jfr.gz").write_bytes(gzip.compress(both))
    assert collapsed(path, other) == expected
    assert collapsed(tmp_path / "both.jfr.gz") == expected
    assert collapsed("-", input=both) == expected
    assert collapsed(input=gzip.compress(path.read_bytes()) + gzip.compress(other.read_bytes())) == expected


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, compresslevel=0)])
def test_a_file_cut_short_gives_what_is_whole(path, pack):
    result = weft("report", "--format=collapsed", input=pack(path.read_bytes())[:-200], text=False)
    assert f"{WRITE} 3".encode() in result.stdout
    assert re.search(rb"standard input: offset \d+: the recording is cut short", result.stderr)


def test_a_file_cut_short_is_as_long_as_what_is_whole(tmp_path):
    sample = {"stack": "a/B.c", "count": 50, "weight": 500 * MS}
    lines = [line("cpu", **sample), line("flush", time=2 * SECOND), line("cpu", time=10 * SECOND, **sample)]
    whole = scripted(tmp_path / "x.jfr", lines).read_bytes()
    assert ": 10 s from" in weft("report", input=whole, text=False).stdout.decode()
    text = weft("report", "-e", "cpu", input=whole[:-5], text=False).stdout.decode()
    assert ": 2 s from" in text and "0.25 cores" in text


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a.jfr", data)
    return packed.getvalue()


def exported(data, kind):
    return weft("report", "--format", kind, input=data, text=False).stdout


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "offset 0: it is empty"),
        (lambda data: data[:40], "offset 0: it ends within its first header"),
        (lambda data: data[:4] + b"\0\0" + data[6:], "offset 4: this is not version 1 or 2"),
        (lambda data: data[:68] + b"\0" + data[69:], "offset 68: the recording is damaged: a record has an impossible"),
        (lambda data: gzip.compress(data) + data, "damaged gzip data"),
        (lambda data: b"a;b 1\n<html>\n", "offset 6, line 2: neither a JFR recording nor collapsed stacks"),
        (lambda data: b"a;b 1,5\n", "does not end in a space and a number"),
        (lambda data: b"a;b -1\n", "does not end in a space and a number"),
        (lambda data: b"a;b 0.5\na;c 1e13\n", "line 2: the counts add up to more than 9e12"),
        (lambda data: b"a;b 1 2\na;c 0 7\n", "is a comparison, with two counts on each line"),
        (lambda data: "a;b 1\n".encode("utf-16"), "save it as UTF-8"),
        (lambda data: "a;b 1\n".encode("utf-16-be"), "is text in UTF-16"),
        (zipped, "is a zip archive, which weft does not read; unpack it on the way: unzip -p FILE | weft report"),
        (lambda data: b"\x04\x22\x4d\x18\x60\x40\x82" + data, "is compressed with LZ4"),
        (lzma.compress, "is compressed with xz"),
        (bz2.compress, "is compressed with bzip2"),
        (lambda data: exported(data, "pprof"), "is a pprof profile"),
        (lambda data: exported(data, "html"), "is a web page"),
        (lambda data: data[100:], "neither a JFR recording nor collapsed stacks"),
        (lambda data: b"a" * (17 << 20), "longer than 16 MiB"),
    ],
)
def test_anything_else_gets_its_cause_and_leaves_the_output_alone(path, tmp_path, damage, message):
    (tmp_path / "input").write_bytes(damage(path.read_bytes()))
    (tmp_path / "old.html").write_text("precious")
    for output in ("old.html", "new.html"):
        result = weft("report", "input", "-o", output, cwd=tmp_path, status=1)
        assert message in result.stderr
        assert result.stderr.count("\n") == 1
    assert (tmp_path / "old.html").read_text() == "precious"
    assert not (tmp_path / "new.html").exists()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-e cycles", 1, "choose among: cpu, wall, alloc"),
        ("-p 999", 1, "passes the filters"),
        ("-o out.svg", 2, "use .html, .collapsed, .pb.gz, .otlp or .txt"),
        ("-o /dev/full --format=html", 1, "No space left on device"),
        ("-I *Cart*", 2, "leave out the leading *"),
        ("--from 14:65", 2, "not a time of day"),
        ("--from 5 --to 2", 2, "later than --from"),
        ("--state blocked", 2, "running, sleeping"),
        ("missing.jfr", 1, "cannot read missing.jfr: No such file"),
    ],
)
def test_mistakes_say_what_to_do(path, options, status, message):
    assert message in weft("report", path, *options.split(), status=status).stderr


def test_a_report_does_not_replace_its_input(tmp_path):
    before = scripted(tmp_path / "x.jfr", every_kind()).read_bytes()
    assert "overwrite the input" in weft("report", "x.jfr", "--format=text", "-o./x.jfr", status=2, cwd=tmp_path).stderr
    assert (tmp_path / "x.jfr").read_bytes() == before


def test_at_a_terminal_the_input_is_the_default_recording(path):
    leader, follower = pty.openpty()
    assert collapsed("-p", "200\n300\n", stdin=follower, cwd=path.parent) == {COLLECT: 2}
    os.close(leader)
    os.close(follower)


def test_a_thread_whose_java_frames_are_missing_is_not_taken_for_idle(tmp_path):
    unread = "weft![broken: Java frames not read];libjvm.so!JVM_Sleep"
    lines = [line("wall", stack, state=1) for stack in (unread, "libc.so.6!start_thread;libjvm.so!VMThread::loop")]
    text = report(tmp_path, lines)
    assert "folded away: 1 sample" in text and "JVM_Sleep" in text and "VMThread" not in text


def test_collapsed_text_as_people_save_it():
    text = "\ufeffa/B.c;read 2\r\n\r\n# a note\r  a/B.c;read\t3  \r\na/B.c_[j];operator new(long);sys_x_[k] 4"
    assert collapsed(input=text.encode()) == {"a/B.c;read": 5, "a/B.c;operator new(long);sys_x": 4}
    assert "Java 0.0%   native 55.6%   JVM 0.0%   kernel 44.4%" in weft("report", input=text).stdout


@pytest.mark.parametrize("kind", ["cpu", "cycles"])
def test_counts_with_fractions(kind):
    text = "main;worker 2 3\nmain;parse 1.5\nmain;render 2.5e-1\nmain;parse .25\n"
    rows = weft("report", "-e", kind, "--format=collapsed", input=text).stdout
    assert rows == "main;parse 1.75\nmain;render 0.25\nmain;worker 2 3\n"
    assert re.search(r": 5 (sample|event)s\n.* 35.0%  parse", weft("report", "-e", kind, input=text).stdout, re.DOTALL)


def test_names_cannot_break_a_format_or_a_terminal(tmp_path):
    lines = [line("cpu", "lib.so!\x1b[2Jwipe\rall", thread="5:semi;colon")]
    assert "\\x1b[2Jwipe" in report(tmp_path, lines)
    assert collapsed(tmp_path / "x.jfr", "--threads") == {"[semi:colon] (5); [2Jwipe all": 1}


def test_a_range_has_only_its_part_of_a_wait(tmp_path):
    long = {"time": SECOND, "duration": 10 * SECOND}
    lines = [line(kind, "a/B.c", **long) for kind in ("offcpu", "park")] + [line("wall", "a/B.c", count=200, **long)]
    path = scripted(tmp_path / "x.jfr", [*lines, line("cpu", "a/B.d", time=12 * SECOND)])

    def total(kind, *limits):
        return sum(collapsed(path, "-e", kind, "--min-duration=5s", *limits).values())

    for kind, whole in ("offcpu", 10 * SECOND), ("lock", 10 * SECOND), ("wall", 200):
        assert total(kind, "--from=4", "--to=5") == whole // 10
        assert total(kind, "--to=3.333") + total(kind, "--from=3.333") == whole


def test_a_wait_that_spans_chunks_is_one(tmp_path):
    lines = []
    for start in 0, 2, 4:
        lines += [line("offcpu", "a/B.c", time=start * SECOND, duration=2 * SECOND, unfinished=start < 4)]
        lines += [line("chunk", time=(start + 2) * SECOND)]
    lines += [line("offcpu", "a/B.c", time=6 * SECOND, duration=SECOND, unfinished=True)]
    assert re.search(r" 7 s +2 +1 s +6 s +6 s +a.B.c", report(tmp_path, lines))
    assert sum(collapsed(tmp_path / "x.jfr", "-e", "offcpu", "--min-duration=5s").values()) == 6 * SECOND
    for limits in ("--from=0.5", "--to=1.5"), ("--from=4.5", "--to=5.5"):
        assert sum(collapsed(tmp_path / "x.jfr", "-e", "offcpu", "--min-duration=5s", *limits).values()) == SECOND


def test_a_range_has_a_lock_wait_that_ends_chunks_later(tmp_path):
    lines = [line("chunk", time=second * SECOND) for second in (4, 8)]
    lines += [line("monitor", "a/B.c", type="a/L", time=0, duration=9 * SECOND)]
    assert (
        sum(collapsed(scripted(tmp_path / "x.jfr", lines), "-e", "lock", "--from=1", "--to=3").values()) == 2 * SECOND
    )


def test_dev_stdout_is_appended_to_where_the_shell_appends(path, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    weft("report", path, "--format=text", "-o", "/dev/stdout", prefix=["sh", "-c", '"$@" >>log', "-"], cwd=tmp_path)
    assert re.match(r"earlier\n.*== CPU", (tmp_path / "log").read_text(), re.DOTALL)


@pytest.mark.parametrize("pattern", ["[truncated]|[unloaded]", "byte[]|Cart"])
def test_names_with_brackets_are_not_misread_among_alternatives(path, pattern):
    assert "repeat the option" in weft("report", path, "-X", pattern, status=2).stderr


def test_no_file_and_no_pipe_mean_weft_jfr(path):
    assert "== CPU" in weft("report", cwd=path.parent, stdin=subprocess.DEVNULL).stdout


def test_a_comparison_with_nothing_is_not_exported(path, tmp_path):
    other = scripted(tmp_path / "x.jfr", [line("cpu", "a/B.c")])
    assert (
        "x.jfr has no alloc events" in weft("diff", path, other, "-e", "alloc", "--format=collapsed", status=1).stderr
    )


def heap_history(sites, seconds=30, whole=lambda second: True):
    """`sites` maps a method, or a stack, to the samples that it retains after each second's collection."""
    lines = []
    for second in range(1, seconds + 1):
        lines.append(line("gc", time=second * SECOND - MS))
        for name, samples in sites.items():
            count = samples(second)
            facts = {"type": "[B", "time": second * SECOND, "whole": int(whole(second))}
            lines.append(line("site", f"a/B.{name}", samples=count, weight=count << 19, **facts))
    for name, samples in sites.items():
        live = {"type": "[B", "time": seconds * SECOND, "weight": 1 << 19, "allocated": SECOND, "collections": seconds}
        lines += [line("live", f"a/B.{name}", id=1 + i, **live) for i in range(samples(seconds))]
    return lines


def suspects(text):
    return [(name, trend) for trend, name in re.findall(r"\d+\. ([a-z ]+):.*?made at  a/B\.(\w+)", text, re.DOTALL)]


def test_leaks_rank_above_larger_sites_that_do_not_grow(tmp_path):
    sites = {
        "cache": lambda second: min(second * 50, 400),
        "garbage": lambda second: (second - 1) % 10 * 20,  # promoted, and collected every ten seconds
        "slow": lambda second: second,
        "fast": lambda second: second * 4,
        "rare": lambda second: second // 12,
    }
    text = report(tmp_path, heap_history(sites), "-e", "live")
    found = suspects(text)
    assert found[:3] == [("fast", "growing"), ("slow", "growing"), ("cache", "steady")]
    assert [(name, trend != "growing") for name, trend in found[3:]] == [("garbage", True), ("rare", True)]
    assert "byte[], 60 MiB retained (120 samples, ±9%), +2 MiB/s" in text
    assert "the oldest is 29 s old and survived 30 collections" in text
    assert "too short" not in text
    assert "leave out --thread" in weft("report", tmp_path / "x.jfr", "-e", "live", "--thread", "main").stdout


def promoted_until(collected):
    """A full cache, whose evicted entries stay in the old generation until the seconds in `collected`."""
    return lambda second: 80 + 8 * (second - max((past for past in collected if past <= second), default=0))


@pytest.mark.parametrize(
    ("collected", "leak", "cache"),
    [
        ((), "not yet known", "not yet known"),
        ((2,), "not yet known", "not yet known"),
        ((30,), "growing", "steady"),
        ((12, 24), "growing", "steady"),
        ((16,), "not yet known", "steady"),
    ],
)
def test_only_a_collection_of_the_whole_heap_shows_growth(tmp_path, collected, leak, cache):
    sites = {"leak": lambda second: second * 8, "cache": promoted_until(collected), "flat": lambda second: 20}
    text = report(tmp_path, heap_history(sites, whole=lambda second: second in collected), "-e", "live")
    assert dict(suspects(text)) == {"leak": leak, "cache": cache, "flat": "steady"}
    assert ("Record with --live-gc" in text) == ("up to 120 MiB retained" in text) == (30 not in collected)
    assert not re.search(r"steady: .*/s", text)


def test_the_noise_of_a_full_cache_is_not_growth(tmp_path):
    samples = [0, 40, 75, 80, 71, 84, 66, 61, 77, 90, 86, 88]
    lines = [
        line("site", "a/B.cache", type="[B", time=(1 + t) * SECOND, samples=count, weight=count << 19, dead=20)
        for t, count in enumerate(samples)
    ]
    assert suspects(report(tmp_path, lines)) == [("cache", "steady")]


def test_a_leak_whose_samples_are_thinned_still_grows(tmp_path):
    looks = [line("site", "a/B.leak", type="[B", time=t * SECOND, samples=50, weight=t << 22) for t in range(1, 30)]
    assert suspects(report(tmp_path, looks)) == [("leak", "growing")]


@pytest.mark.parametrize(("first_allocated", "verdict"), [(0, "growing"), (20, "unclear")])
def test_ages_decide_when_no_collection_ran_near_the_middle(tmp_path, first_allocated, verdict):
    facts = {"type": "[B", "weight": 1 << 19, "time": 30 * SECOND}
    lines = [line("site", "a/B.c", type="[B", time=t * SECOND, samples=t * 3, weight=t * 3 << 19) for t in (1, 4, 30)]
    for i in range(90):
        allocated = first_allocated * SECOND + (30 - first_allocated) * SECOND * i // 90
        lines.append(line("live", "a/B.c", id=1 + i, allocated=allocated, **facts))
    assert suspects(report(tmp_path, lines)) == [("c", verdict)]


def test_a_leak_is_one_row_however_it_is_compiled(tmp_path):
    forms = "main:1;java/lang/invoke/LambdaForm$MH.invoke;a/B.add:7;java/util/Arrays.copyOf:3", "main:1;a/B.add:7"
    sites = {forms[0]: lambda second: min(second, 10) * 8, forms[1]: lambda second: max(second - 10, 0) * 8}
    text = report(tmp_path, heap_history(sites), "-e", "live")
    assert suspects(text) == [("add", "growing")] and "120 MiB retained" in text


def test_rows_that_look_alike_say_how_they_differ(tmp_path):
    shared = ";".join(f"a/B.layer:{depth}" for depth in range(1, 30))
    sites = {f"order:3;{shared}": lambda second: second * 8, f"refund:5;{shared}": lambda second: second * 4}
    assert "differs  has a/B.refund:5 where suspect 1 has a/B.order:3" in report(tmp_path, heap_history(sites))


def test_a_suspect_without_a_path_says_why(tmp_path):
    lines = heap_history({"leak": lambda second: second})
    assert "held by  unknown: no path was recorded; --live-roots" in report(tmp_path, lines)


def test_what_was_freed_after_an_earlier_look_is_not_retained(tmp_path):
    def look(second, name, thread):
        facts = {"type": "[B", "time": second * SECOND, "weight": 1 << 19}
        return [
            line("site", f"a/B.{name}", samples=1, **facts),
            line("live", f"a/B.{name}", id=1, thread=thread, **facts),
        ]

    freed = [
        *look(1, "batch", "7:batch"),
        line("chunk", time=SECOND),
        line("site", "a/B.batch", type="[B", time=2 * SECOND, samples=0, weight=0),
    ]
    assert "retained" not in report(tmp_path, freed)
    path = scripted(tmp_path / "x.jfr", [*freed, *look(2, "other", "8:other")])
    assert collapsed(path, "-e", "live") == {"a/B.other;byte[]": 1 << 19}
    for only in ("-I", "batch"), ("--thread", "batch"):
        assert "pass" in weft("report", path, "-e", "live", *only, status=1).stderr


def test_growth_is_judged_only_between_collections(tmp_path):
    leak = {"leak": lambda second: second * 10}
    assert suspects(report(tmp_path, heap_history(leak, seconds=2))) == [("leak", "not judged")]
    quiet_end = line("site", "a/B.leak", type="[B", time=60 * SECOND, samples=100, weight=100 << 19)
    assert suspects(report(tmp_path, [*heap_history(leak, seconds=10), quiet_end])) == [("leak", "growing")]


def test_a_leak_shows_when_collections_get_rarer(tmp_path):
    looks = [line("site", "a/B.leak", type="[B", time=t * SECOND, samples=t * 9, weight=t << 20) for t in (1, 2, 4, 12)]
    assert suspects(report(tmp_path, looks)) == [("leak", "growing")]


def test_live_objects_are_those_of_the_last_look(tmp_path):
    looks = [line("live", "a/B.c", type="a/X", time=t * SECOND, weight=t, id=i) for t in (1, 2) for i in (1, 2, 3)]
    recording = scripted(tmp_path / "x.jfr", [*looks[:3], line("chunk"), *looks[3:]])
    assert collapsed(recording) == {"a/B.c;a.X": 6}
    assert collapsed(recording, "--to", "1.5s") == {"a/B.c;a.X": 3}


def test_waits_by_site_with_percentiles_and_the_holder(tmp_path):
    lines = [line("park", IDLE, duration=500 * SECOND, thread="103:pool")]
    for i in range(1, 101):
        site = f"a/B.main;a/B.book:7:{i % 2};java/util/Hashtable.put"  # compiled or not, it is one site
        lines.append(line("monitor", site, type="a/Ledger", time=i * SECOND, duration=i * 2 * MS, holds=True))
        lines.append(line("hold", time=i * SECOND - 5 * MS, duration=(i * 2 + 5) * MS, thread="102:auditor"))
        holding = "a/B.audit:3;java/lang/Thread.sleep" if i % 4 == 0 else "a/B.audit:3;a/B.recount:9"
        lines += [line("cpu", holding, time=i * SECOND + t * MS, thread="102:auditor") for t in range(1, 2 * i, 10)]
        lines.append(line("cpu", "a/B.elsewhere", time=i * SECOND + 500 * MS, thread="102:auditor"))
    text = report(tmp_path, lines, "-e", "lock")
    assert re.search(r"10\.1 s +100 +100 ms +198 ms +200 ms  a/B\.book:7  \[monitor\] a\.Ledger", text)
    assert "held by auditor (100%)" in text
    assert re.findall(r"the holder was in (.*) \(7\d%\)", text) == ["a/B.recount:9"]
    assert re.findall(r"the holder was in (.*) \(2\d%\)", text) == ["a/B.audit:3 > java/lang/Thread.sleep"]
    assert "elsewhere" not in text
    assert "getTask" not in text
    assert "Idle threads are folded away: 8m20s" in text
    assert "getTask" in report(tmp_path, lines, "-e", "lock", "--idle")


def test_a_holder_s_share_and_activity_come_from_its_holds_alone(tmp_path):
    def asleep(method, start, end):
        """As both --wall and --offcpu see it."""
        span = {"time": start * MS, "duration": (end - start) * MS, "thread": "102:slow", "state": 1}
        return [line("offcpu", method, weight=span["duration"], **span), line("wall", method, count=4, **span)]

    def hold(thread, start, end, **fields):
        return line("hold", time=start * MS, duration=(end - start) * MS, thread=thread, **fields)

    wait = {"type": "a/Gate", "holds": True}
    lines = [
        line("monitor", "a/B.enter", time=SECOND, duration=600 * MS, unfinished=True, **wait),
        hold("103:quick", 900, 1100),
        hold("102:slow", 1100, 1700),
        hold("104:other lock", 1000, 2000, id=2),
        hold("104:other process", 1000, 2000, pid=7),
        line("chunk"),
        line("monitor", "a/B.enter", time=1600 * MS, duration=400 * MS, **wait),
        hold("102:slow", 1700, 1800, exact=False),
        *asleep("a/B.before", 500, 1100),
        *asleep("a/B.inside", 1100, 1700),
        *asleep("a/B.after", 1700, 2500),
    ]
    text = report(tmp_path, lines, "-e", "lock")
    assert re.search(r"1 s +1 +1 s", text) and "held by slow (70%), quick (10%), unknown (20%)\n" in text
    assert re.findall(r"the holder was in (.*)", text) == ["a/B.inside (60%)"]


def test_one_holder_for_each_wait_is_given_no_share_and_no_activity(tmp_path):
    lines = [line("monitor", "a/B.enter", type="a/Gate", time=SECOND, duration=SECOND, holder="102:quick")]
    text = report(tmp_path, [*lines, line("cpu", "a/B.after", time=1500 * MS, thread="102:quick")], "-e", "lock")
    assert "held, for an unknown part of the time, by quick\n" in text and "a/B.after" not in text


def test_diff_is_normalised_and_blind_to_generated_names(tmp_path):
    def side(name, pid, generated, scale, parse):
        owner = f"process!Main ({pid})"
        lines = [line("cpu", f"{owner};{type}.run;a/B.serve", count=scale * 10, pid=pid) for type in generated]
        lines.append(line("cpu", f"{owner};a/B.parse", count=scale * parse, pid=pid))
        lines.append(line("cpu", f"{owner};a/B.render", count=scale * (60 - parse), pid=pid))
        return scripted(tmp_path / name, lines)

    old = [
        "a/B$$Lambda$14/0x0000000800c0b000",
        "a/B$$Lambda$3/1831932724",
        "java/LambdaForm$MH/0x1f",
        "jdk/proxy2/$Proxy12",
    ]
    new = ["a/B$$Lambda/0x00007f3a4c00a208", "a/B$$Lambda+0x7f00/9", "java/LambdaForm$MH/0x2e", "jdk/proxy3/$Proxy7"]
    before, after = side("before.jfr", 1, old, 10, 10), side("after.jfr", 2, new, 30, 40)
    changes = re.findall(r"^ +([+-][\d.]+) +\S+ +\S+  (.*)", weft("diff", before, after).stdout, re.MULTILINE)
    assert set(changes) == {("+30.0", "a/B.parse"), ("-30.0", "a/B.render")}
    assert "Main;a/B.parse 300 1200\n" in weft("diff", before, after, "--format=collapsed").stdout
    assert "No method's share changed" in weft("diff", before, side("same.jfr", 3, new, 7, 10)).stdout
    assert "(may be chance)" in weft("diff", side("few.jfr", 1, old, 1, 10), side("more.jfr", 1, old, 1, 12)).stdout


@pytest.mark.parametrize("command", ["report", "diff"])
def test_the_examples_of_the_help_work(path, tmp_path, command):
    for name in ("weft.jfr", "before.jfr", "after.jfr"):
        os.link(path, tmp_path / name)
    examples = re.findall(r"^  weft (\S+(?: \S+)*)", weft(command, "--help").stdout, re.MULTILINE)
    assert len(examples) >= 3
    for example in examples:
        words = shlex.split(example)
        result = weft(*words, cwd=tmp_path)
        assert (tmp_path / words[-1]).stat().st_size if "-o" in words else "== " in result.stdout
