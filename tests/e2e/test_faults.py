"""Whatever goes wrong, there is a clear message or a counted loss, and what was recorded stays readable."""

import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.building import java_classes
from harness.recording import load
from harness.running import read_until, recording, started, wait_for, weft
from harness.tools import WEFT, java
from harness.waiting import MS, waits_program

BUSY = ["sh", "-c", "while :; do :; done"]


def bpf_program_ids(pid):
    texts = [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir() if path.exists()]
    return {number for text in texts for number in re.findall(r"^prog_id:\s+(\d+)", text, re.MULTILINE)}


def is_loaded(program_id):
    return subprocess.run(["/usr/sbin/bpftool", "prog", "show", "id", program_id], capture_output=True).returncode == 0


@pytest.mark.parametrize("victim", ["jvm", "collector"])
def test_kill_9_loses_two_seconds_at_most(tmp_path, victim):
    output = tmp_path / "a.jfr"
    with (
        started(java(), "-cp", java_classes("investigations/Thumbnails.java"), "Thumbnails", ready="ready") as jvm,
        started(WEFT, "record", "-p", jvm.pid, "--all", "--chunk=1s", "-o", output, stderr=-1) as collector,
    ):
        read_until(collector.stderr, "weft: recording")
        programs = wait_for(lambda: attempt(bpf_program_ids, collector.pid), "the list of programs")
        time.sleep(2 + random.random())
        killed_at = time.time_ns()
        (jvm if victim == "jvm" else collector).kill()
        assert collector.wait() == (0 if victim == "jvm" else -signal.SIGKILL)
        wait_for(lambda: not any(map(is_loaded, programs)), "the BPF programs to go")
        if victim == "collector":
            time.sleep(1)
            assert jvm.poll() is None
    samples = load(output).events("jdk.ExecutionSample")
    assert max(sample.startTime for sample in samples if "Thumbnails.work" in sample.names) > killed_at - 2000 * MS
    assert list(tmp_path.iterdir()) == [output]


def attempt(function, *arguments):
    """The collector opens and closes descriptors as they are being listed."""
    try:
        return function(*arguments)
    except FileNotFoundError:
        return None


def test_a_full_disk_ends_the_recording_and_leaves_it_readable(tmp_path):
    script = 'mkdir disk && mount -t tmpfs -o size=64k none disk && { "$@"; status=$?; cp disk/a.jfr .; exit $status; }'
    with started(*BUSY) as target:
        flags = ["-p", target.pid, "-F", 1999, "-o", "disk/a.jfr"]
        result = weft("record", *flags, prefix=["unshare", "--mount", "sh", "-c", script, "-"], cwd=tmp_path, status=1)
    assert "No space left on device" in result.stderr.splitlines()[-1]
    assert load(tmp_path / "a.jfr").events("jdk.ExecutionSample")


def test_a_closed_pipe_ends_the_recording(tmp_path):
    with started(*BUSY) as target, started(WEFT, "record", "-p", target.pid, "--chunk=1", "-o", "-", stderr=-1) as run:
        run.stdout.close()
        assert "Broken pipe" in run.stderr.read().splitlines()[-1]
        assert run.wait() == 1 and target.poll() is None


def test_samples_that_a_stopped_collector_misses_are_counted(tmp_path):
    output, hz = tmp_path / "a.jfr", 1999
    small = ["--ring-size=256k", "--stack-size=16k"]
    with (
        started(waits_program(), "mixed", ready="ready") as target,
        recording("-p", target.pid, "-F", hz, *small, "-o", output) as collector,
    ):
        collector.send_signal(signal.SIGSTOP)
        truth = dict(map(str.split, target.communicate("\n")[0].splitlines()))
        collector.send_signal(signal.SIGCONT)
    profile = load(output)
    lost = profile.losses["samples dropped: the BPF ring was full"]
    assert lost > 1000 and f"{lost:,} samples dropped" in collector.log
    taken = len(profile.events("jdk.ExecutionSample")) + lost
    assert taken * 1000 * MS / hz == pytest.approx(int(truth["cpu"]) + int(truth["spinner"]), rel=0.1)


def test_an_overloaded_collector_lowers_its_rate_and_keeps_the_totals(tmp_path):
    output, hz = tmp_path / "a.jfr", 4999
    with started(waits_program(), "mixed", ready="ready") as target:
        with recording("-p", target.pid, "-F", hz, "--ring-size=2m", "-o", output) as collector:
            print(file=target.stdin, flush=True)
            while target.poll() is None:
                collector.send_signal(signal.SIGSTOP)
                time.sleep(0.2)
                collector.send_signal(signal.SIGCONT)
                time.sleep(0.02)
        truth = dict(map(str.split, target.stdout))
    assert "overloaded" in collector.log
    profile = load(output)
    samples = profile.events("jdk.ExecutionSample")
    assert len({sample.startTime for sample in samples}) < 0.9 * len(samples)
    taken = len(samples) + profile.losses["samples dropped: the BPF ring was full"]
    assert taken * 1000 * MS / hz == pytest.approx(int(truth["cpu"]) + int(truth["spinner"]), rel=0.15)


def test_too_few_descriptors_are_refused_or_counted(tmp_path):
    refusal = weft("record", "true", prefix=["prlimit", "--nofile=32"], cwd=tmp_path, status=1).stderr
    needed = int(re.search(r"needs at least (\d+); raise the limit with ulimit -n", refusal)[1])
    crowd = f"for i in $(seq {needed}); do sleep 3 & done; wait"
    log = weft("record", "sh", "-c", crowd, prefix=["prlimit", f"--nofile={needed}"], cwd=tmp_path).stderr
    assert "may have been missed; raise ulimit -n" in log
    assert load(tmp_path / "weft.jfr").losses
