"""Unchanged code is no change in weft diff, however each side was recorded or stored."""

import re
import shutil

import pytest

from harness.building import native
from harness.running import weft
from harness.scripted import MS, every_kind, line, scripted

SAME = "No method's share changed"


def changes(*arguments):
    text = weft("diff", *arguments).stdout
    return {name: float(points) for points, name in re.findall(r"^ +([+-][\d.]+) +\S+ +\S+  (\S+)", text, re.MULTILINE)}


def work(owner=None, parse=10, **process):
    outer = f"process!{owner};" if owner else ""
    return [
        line("cpu", f"{outer}a/B.main;a/B.{name}", count=n, **process) for name, n in (("parse", parse), ("draw", 30))
    ]


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_a_file_under_two_names(tmp_path, flags):
    program = native("busy", "busy.c", flags=("-s", *flags))
    for name in ("one", "two"):
        weft("record", "-F", 999, "-o", tmp_path / f"{name}.jfr", "--", shutil.copy(program, tmp_path / name), 200)
    assert "two+0x" in weft("report", tmp_path / "two.jfr", "--format=collapsed").stdout
    rows = weft("diff", tmp_path / "one.jfr", tmp_path / "two.jfr", "--format=collapsed").stdout.splitlines()
    hottest = max(rows, key=lambda row: int(row.split()[-1]))
    assert "one+0x" in hottest and int(hottest.split()[-2]) > 0 and "two+0x" not in "".join(rows)


def test_temporary_names_where_there_is_no_build_id(tmp_path):
    def side(name, library):
        return scripted(tmp_path / name, [line("cpu", f"a/B.get;{library}!{library}+0x1234567890", count=100)])

    before = side("a.jfr", "librocks180712345678.so")
    assert changes(before, side("b.jfr", "librocks2328987654321.so")) == {}
    assert changes(before, side("c.jfr", "librocks2.so"))["librocks2.so+0x1234567890"] == 100


def test_the_total_of_safepoints_has_the_time_at_them(tmp_path):
    def side(name, ms):
        stop = line("safepoint", "a/B.loop", id=1, time=MS, duration=ms * MS, reach=2 * MS, operation="Cleanup")
        return scripted(tmp_path / name, [stop])

    text = weft("diff", side("a.jfr", 10), side("b.jfr", 100)).stdout
    assert "== Safepoints: 10 ms before, 100 ms after" in text
    assert re.search(r"\+18.0 +80.0% +98.0%  Cleanup", text)


def test_one_process_against_several(tmp_path):
    alone = scripted(tmp_path / "alone.jfr", work())
    other = line("cpu", "process!sshd (7);sshd!main", count=40, pid=7, process="sshd")
    host = scripted(tmp_path / "host.jfr", [*work("db: Main (5)", pid=5, container="db"), other])
    for sides in (alone, host), (host, alone):
        text = weft("diff", *sides).stdout
        assert SAME in text and "Only Main is compared" in text
    slower = scripted(tmp_path / "slower.jfr", [*work("Main (5)", parse=30, pid=5), other])
    assert changes(alone, slower) == {"a/B.parse": 25, "a/B.draw": -25}

    # What a command starts is part of its cost.
    command = scripted(tmp_path / "command.jfr", [*work(), other])
    assert changes(alone, command)["main"] == 50
    renamed = scripted(tmp_path / "renamed.jfr", work("app.jar (5)", pid=5, process="app.jar"))
    assert re.search(f"so they are added up.*{SAME}", weft("diff", alone, renamed).stdout, re.DOTALL)


def test_the_pods_of_two_rollouts(tmp_path):
    before = scripted(tmp_path / "a.jfr", work("shop/cart-7d9f8b6c5-x2x4z: Main (5)"))
    assert changes(before, scripted(tmp_path / "b.jfr", work("shop/cart-56b49fd7cb-qq7lp: Main (9)"))) == {}
    assert "shop/till:" in changes(before, scripted(tmp_path / "c.jfr", work("shop/till-56b49fd7cb-qq7lp: Main (9)")))


@pytest.mark.parametrize("kind", ["cpu", "wall", "alloc", "live", "lock", "offcpu", "page-faults"])
def test_collapsed_text_against_its_own_recording(tmp_path, kind):
    idle = "process!Main (100);java/lang/Thread.run;java/util/concurrent/ThreadPoolExecutor.getTask;vmlinux!schedule"
    odd = "process!Main (100);lower/case.run:3;a/B$$Lambda$3/0x1f.run;libx.so!libx.so+0x10;libc.so.6!read;vmlinux!read"
    more = [line(word, stack, duration=MS, state=1) for word in ("cpu", "wall", "offcpu") for stack in (idle, odd)]
    path = scripted(tmp_path / "a.jfr", [*every_kind(), *more])
    for options in [], ["--threads", "--annotate"], ["--lines"]:
        weft("report", path, "-e", kind, *options, "-o", tmp_path / "a.collapsed")
        assert SAME in weft("diff", path, tmp_path / "a.collapsed", "-e", kind).stdout
        assert SAME in weft("diff", tmp_path / "a.collapsed", path, "-e", kind, *options).stdout


@pytest.mark.parametrize("options", [(), ("--idle",), ("-e", "lock")])
def test_the_totals_of_locks_and_conditions_are_the_reports(tmp_path, options):
    path = scripted(tmp_path / "a.jfr", every_kind())
    report, diff = weft("report", path, "-e", "lock").stdout, weft("diff", path, path, *options).stdout
    for title, total in ("Locks", "50 ms"), ("Conditions and queues", "10 ms"):
        assert f"== {title}: {total} " in report and f"== {title}: {total} before, {total} after" in diff


def test_a_total_has_the_idle_threads_as_in_a_report(tmp_path):
    stacks = "a/B.read", "java/util/concurrent/ThreadPoolExecutor.getTask"
    path = scripted(tmp_path / "a.jfr", [line("offcpu", stack, duration=5 * MS, state=1) for stack in stacks])
    assert "== Off CPU: 10 ms in" in weft("report", path).stdout
    assert re.search(
        r"Off CPU: 10 ms before, 10 ms after\n  Without idle .*: 5 ms before", weft("diff", path, path).stdout
    )
