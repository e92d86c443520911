"""weft top in a terminal, and through a pipe. tests/unit/test_top.c has its figures and its bounds."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness.building import java_classes
from harness.recording import assert_readers_agree, load
from harness.running import read_until, started, weft
from harness.sandbox import busy, sandbox
from harness.terminal import terminal
from harness.tools import WEFT, java

ODD_THREAD = r"\\x1b\]0;owned\\x07"


def counter():
    flags = ["-Xmx32m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet"]
    return [java(), *flags, "-XX:CompileCommand=dontinline,Counter::*", "-cp", java_classes("Counter.java"), "Counter"]


def go_into(top, pattern):
    """Pauses when a row matches, so that it keeps its place, goes into it, and resumes."""
    while True:
        top.expect(pattern)
        top.press("Space")
        if re.search(pattern, top.expect(r"(?s)PAUSED.*").string, re.MULTILINE):
            break
        top.press("Space")
        top.expect(r"^weft top  \d")
    top.press("Home", *["Down"] * (top.row_of(pattern) - 1), "Enter", "Space")
    top.expect(r"^weft top  \d")


def test_a_jvm_in_a_terminal(tmp_path):
    with (
        started(*counter(), ready="ready") as jvm,
        terminal(tmp_path, WEFT, "top", "-p", jvm.pid, size=(110, 70)) as top,
    ):
        for row in r"% +4 +\d+% +clerk-\* +locks", r" 2 +0% +spare-\*", "all safepoints", r"resident;.* mapped files":
            top.expect(row)
        top.expect(ODD_THREAD + "日本")
        assert "owned" not in top.tmux("display-message", "-p", "#{pane_title}")

        go_into(top, r"Counter\.book:\d+ +\[monitor\] Counter\$Ledger")
        top.expect(r"held by clerk-\d")
        top.press("Left")
        go_into(top, r"% +scale-\*")
        top.expect(r"> scale-\*(?s:.*)THREAD\n.* scale-[12]")
        assert "clerk" not in top.screen()
        go_into(top, r"% +Counter\.weigh$")
        top.expect(r"CALLERS.*\n.* Counter\.weigh\n.* Counter\.price")
        top.press("Left", "Left")
        top.tmux("resize-window", "-x", 60, "-y", 16)
        top.expect(r"POOL(?s:.*)METHOD(?s:.*)^Enter go in")

        assert "weft-agent" not in Path(f"/proc/{jvm.pid}/maps").read_text()
        jvm.stdin.close()
        top.expect("ENDED")
        top.press("s")
        saved = tmp_path / top.expect(r"to (weft-[\d-]+\.jfr)")[1]
        top.press("q")
        top.expect("status 0\nmodes restored")
    assert any("Counter.weigh" in sample.names for sample in load(saved).events("jdk.ExecutionSample"))
    assert "lacks its end" not in weft("report", saved).stdout


def test_the_last_screen_has_the_figures_of_the_saved_recordings_report(tmp_path):
    with (
        started(*counter(), ready="ready") as jvm,
        terminal(tmp_path, WEFT, "top", jvm.pid, "--window", "1m", "-o", "a.jfr", size=(200, 70)) as top,
    ):
        top.expect(r"Lock contention(?s:.*)Counter\.weigh$")
        jvm.stdin.close()
        top.expect("ENDED")
        top.press("Space")  # by which the screen that says so has been drawn to its end
        top.expect("PAUSED")
        screen = " ".join(top.screen().split())
        top.press("q")
        top.expect("status 0")
    text = weft("report", tmp_path / "a.jfr", "--top", 10).stdout
    findings = re.findall(r"^\d+\. (.*)", text, re.MULTILINE)
    pools = re.findall(r"^ +(\d+ +\d+%) +[\d.]+( +(?:clerk|scale)-\* .*)", text, re.MULTILINE)
    methods = re.findall(r"^ +[\d.]+% +[\d.]+%  Counter\.weigh$", text, re.MULTILINE)
    assert findings and pools and methods
    for row in *findings, *map("".join, pools), *methods:
        assert " ".join(row.split()) in screen


def test_the_host_in_a_terminal(tmp_path):
    with sandbox() as host:
        grinder = host.start(busy("grind"))
        with terminal(tmp_path, WEFT, "top", "--no-waits", "-o", "last.html", start=host.start) as top:
            go_into(top, rf"% .* grind \({grinder.inner_pid}\)")
            top.expect(rf"^weft top .* grind \({grinder.inner_pid}\)(?s:.*)grind +\[native\]")
            top.press("C-c")
            top.expect("saved the last .* to last.html\nstatus 0\nmodes restored")
    assert "<html" in (tmp_path / "last.html").read_text()


def test_snapshots_end_with_their_reader():
    with (
        started(*counter(), ready="ready") as jvm,
        started(WEFT, "top", jvm.pid, stderr=subprocess.PIPE, env={**os.environ, "TERM": "xterm"}) as top,
    ):
        text = read_until(top.stdout, "owned")
        top.stdout.close()
        assert top.wait() == 0, top.stderr.read()
    assert re.match(rf"weft top  \d\d:\d\d:\d\d  last .* Counter \(pid {jvm.pid}\)\n", text)
    assert re.search(ODD_THREAD, text) and "\033" not in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-o missing/a.jfr", 1, "create its directory"),
        ("--window 5m", 2, "give 1s to 1m"),
        ("-i 10ms", 2, "-F 100"),
    ],
)
def test_a_refusal_is_one_line(tmp_path, arguments, status, message):
    result = weft("top", "-p", os.getpid(), *arguments.split(), status=status, cwd=tmp_path)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


@pytest.mark.long
def test_an_unknown_terminal_and_an_ascii_locale(tmp_path):
    with started(*counter(), ready="ready") as jvm:
        script = f"TERM=nonesuch {WEFT} top -p {jvm.pid}; LC_ALL=C {WEFT} top -p {jvm.pid}"
        with terminal(tmp_path, "sh", "-c", script, size=(110, 70)) as top:
            top.expect(ODD_THREAD + r"\\u65e5\\u672c")
            top.press("q")
            top.expect("no description of the terminal 'nonesuch'")


def cpu_seconds(pid):
    return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


@pytest.mark.long
def test_cpu_time_against_the_kernels_count_and_the_saved_file_against_other_readers(tmp_path):
    with (
        started(*counter(), ready="ready") as jvm,
        started(WEFT, "top", "-p", jvm.pid, "-F", 999, "-o", tmp_path / "a.jfr") as top,
    ):
        marks = []
        while len(marks) < 14:
            title = read_until(top.stdout, "weft top").splitlines()[-1]
            marks.append((time.monotonic(), cpu_seconds(jvm.pid)))
        top.terminate()
        top.communicate()
    (start, before), (end, after) = marks[-11], marks[-1]
    shown = int(re.search(r"last 10 s  CPU (\d+)%", title)[1])
    assert shown == pytest.approx(100 * (after - before) / (end - start), rel=0.15)
    assert_readers_agree(tmp_path / "a.jfr")
