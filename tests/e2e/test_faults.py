"""Whatever goes wrong, there is a clear message or a counted loss, and what was recorded stays readable."""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.building import native
from harness.puppet import puppet
from harness.recording import load
from harness.running import read_until, recording, started, wait_for, weft
from harness.sandbox import busy, joining, sandbox
from harness.tools import BUILD, WEFT
from harness.waiting import MS, waits_program

BUSY = ["sh", "-c", "while :; do :; done"]
MIB = 1 << 20


def bpf_objects(pid):
    """Such as ("prog", "17"). The recorder opens and closes descriptors as they are being listed."""
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            found.update(re.findall(r"^(prog|map|link)_id:\s+(\d+)", path.read_text(), re.MULTILINE))
    return found


def is_loaded(kind, number):
    return subprocess.run(["/usr/sbin/bpftool", kind, "show", "id", number], capture_output=True).returncode == 0


def jvm_with_its_own_tmp():
    """The working directory keeps the checkout within reach, should it lie below /tmp."""
    script = """mount -t tmpfs tmp /tmp && mkdir -p "$PWD" && mount --no-canonicalize --bind . "$PWD" && exec "$@" """
    return puppet(prefix=["unshare", "--mount", "sh", "-c", script, "-"], cwd=BUILD)


def files_of_weft(jvm):
    """HotSpot's own socket stays until it exits."""
    return [name for name in os.listdir(f"/proc/{jvm.pid}/root/tmp") if name.startswith((".weft", ".attach_pid"))]


@contextlib.contextmanager
def leaving_nothing(jvm, output):
    """A recorder to be killed in the block. No process outlives it, and hence no perf event."""
    with sandbox() as host:
        cgroup = host.cgroup("recorder")
        command = (
            *joining(cgroup),
            WEFT,
            "record",
            "-p",
            jvm.pid,
            "--all",
            "-F",
            999,
            "--alloc=64k",
            "--chunk=1s",
            "-o",
            output,
        )
        with started(*command, stderr=subprocess.PIPE, env={**os.environ, "TMPDIR": output.parent}) as recorder:
            recorder.objects = set()
            yield recorder
            recorder.wait()
            wait_for(lambda: not (cgroup / "cgroup.procs").read_text(), "weft's processes to end")
    wait_for(lambda: not any(is_loaded(*each) for each in recorder.objects), "the BPF objects to go")
    assert set(output.parent.iterdir()) <= {output}


def assert_runs_on(jvm):
    assert files_of_weft(jvm) == []
    jvm("Heap.awaitTurns", 100)
    assert jvm.finish() == ""


@pytest.mark.parametrize("attempt", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 10))])
@pytest.mark.parametrize("victim", ["jvm", "recorder"])
def test_kill_9_at_any_moment_loses_two_seconds_at_most(tmp_path, victim, attempt):
    output = tmp_path / "a.jfr"
    with jvm_with_its_own_tmp() as jvm:
        jvm("Heap.bustle", 4)
        with leaving_nothing(jvm, output) as recorder:
            read_until(recorder.stderr, "weft: recording")
            wait_for(lambda: output.stat().st_size, "the first flush")
            began_at = time.time_ns()
            recorder.objects = bpf_objects(recorder.pid)
            assert {kind for kind, _ in recorder.objects} == {"prog", "map", "link"}
            time.sleep(random.uniform(0, 4) if attempt else random.uniform(2, 3))
            killed_at = time.time_ns()
            (jvm.process if victim == "jvm" else recorder).kill()
            assert recorder.wait() == (0 if victim == "jvm" else -signal.SIGKILL)
        if victim == "recorder":
            assert_runs_on(jvm)
    recorded = load(output)
    for kind in "jdk.ExecutionSample", "profiler.WallClockSample", "weft.OffCpu", "jdk.ObjectAllocationSample":
        times = [event.startTime for event in recorded.events(kind) if event.thread.name.startswith("a busy")]
        assert max(times, default=began_at) > killed_at - 2000 * MS, kind


@pytest.mark.parametrize("file", [".attach_pid", ".weft-"])
def test_kill_9_during_the_attach_leaves_no_file(tmp_path, file):
    """The JVM is held up by a cgroup's freezer, which weft cannot tell from a JVM that is slow to answer."""
    with sandbox() as host, jvm_with_its_own_tmp() as jvm:
        jvm("Heap.bustle", 1)
        if file == ".weft-":
            trigger = Path(f"/proc/{jvm.pid}/root/tmp/.attach_pid{jvm.pid}")
            trigger.touch()
            jvm.process.send_signal(signal.SIGQUIT)
            wait_for(trigger.with_name(f".java_pid{jvm.pid}").exists, "the attach socket")
            trigger.unlink()
        freezer = host.cgroup("jvm")
        (freezer / "cgroup.procs").write_text(str(jvm.pid))
        (freezer / "cgroup.freeze").write_text("1")
        wait_for(lambda: "frozen 1" in (freezer / "cgroup.events").read_text(), "the JVM to freeze")
        with leaving_nothing(jvm, tmp_path / "a.jfr") as recorder:
            wait_for(lambda: any(name.startswith(file) for name in files_of_weft(jvm)), file)
            wait_for(lambda: file == ".weft-" or has_pending_signal(jvm.pid), "the signal")
            recorder.objects = bpf_objects(recorder.pid)
            recorder.kill()
            recorder.wait()
            (freezer / "cgroup.freeze").write_text("0")
        assert_runs_on(jvm)
    assert not (tmp_path / "a.jfr").exists() or load(tmp_path / "a.jfr").chunks


def has_pending_signal(pid):
    return int(re.search(r"ShdPnd:\s+(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16) != 0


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
        recording("-p", target.pid, "-F", hz, *small, "-o", output) as recorder,
    ):
        recorder.send_signal(signal.SIGSTOP)
        truth = dict(map(str.split, target.communicate("\n")[0].splitlines()))
        recorder.send_signal(signal.SIGCONT)
    profile = load(output)
    lost = profile.losses["samples dropped: the BPF ring was full"]
    assert lost > 1000 and f"{lost:,} samples dropped" in recorder.log
    taken = len(profile.events("jdk.ExecutionSample")) + lost
    assert taken * 1000 * MS / hz == pytest.approx(int(truth["cpu"]) + int(truth["spinner"]), rel=0.1)


def starve(recorder, target):
    """Stops the recorder while the target uses 0.3 s of CPU, and then lets it take a step or two."""

    def ticks():
        return sum(map(int, Path(f"/proc/{target.pid}/stat").read_text().split()[13:15]))

    def naps():
        return int(
            re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", Path(f"/proc/{recorder.pid}/status").read_text())[1]
        )

    recorder.send_signal(signal.SIGSTOP)
    enough_ticks = ticks() + 30
    wait_for(lambda: target.poll() is not None or ticks() >= enough_ticks, "the target to run")
    enough_naps = naps() + 2
    recorder.send_signal(signal.SIGCONT)
    wait_for(lambda: target.poll() is not None or naps() >= enough_naps, "the recorder to run")


def test_an_overloaded_collector_lowers_its_rate_and_keeps_the_totals(tmp_path):
    output, hz = tmp_path / "a.jfr", 4999
    with started(waits_program(), "mixed", ready="ready") as target:
        with recording("-p", target.pid, "-F", hz, "--ring-size=2m", "-o", output) as recorder:
            print(file=target.stdin, flush=True)
            while target.poll() is None:
                starve(recorder, target)
        truth = dict(map(str.split, target.stdout))
    assert "overloaded" in recorder.log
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


def capped(host, mebibytes):
    """Put before a command, runs it in a new cgroup with that much memory."""
    cgroup = host.cgroup(f"{mebibytes}M", "memory")
    limit = next(path for name in ("memory.max", "memory.limit_in_bytes") if (path := cgroup / name).exists())
    limit.write_text(str(mebibytes * MIB))
    return joining(cgroup)


def test_a_tight_memory_limit_is_refused_or_met_with_smaller_rings(tmp_path):
    output = tmp_path / "a.jfr"
    with sandbox() as host, started(*BUSY) as target:
        flags = ["record", "-p", target.pid, "--offcpu", "-F", 999, "-d", 1, "-o", output]
        refusal = weft(*flags, prefix=capped(host, 16), status=1).stderr
        needed = int(re.search(r"weft needs (\d+)[.\d]* MiB of memory.* of 16 MiB; raise that limit", refusal)[1])
        assert not output.exists()
        enough = capped(host, needed + 3)
        assert "lower --ring-size" in weft(*flags, "--ring-size=64m", prefix=enough, status=1).stderr
        assert "using rings of" in weft(*flags, prefix=enough).stderr
    assert load(output).events("jdk.ExecutionSample")


def test_weft_makes_way_for_a_target_that_grows_in_the_same_cgroup(tmp_path):
    output = tmp_path / "a.jfr"
    with sandbox() as host:
        shared = capped(host, 96)
        with (
            started(*shared, native("swell", "swell.c"), ready="0") as target,
            started(*shared, WEFT, "record", "-p", target.pid, "-F", 999, "-o", output, stderr=-1) as recorder,
        ):
            read_until(recorder.stderr, "weft: recording")
            assert Path(f"/proc/{recorder.pid}/oom_score_adj").read_text() == "1000\n"
            for taken in range(1, 91):
                # Near the limit weft gets a flush's time to notice, however busy this machine is.
                size = output.stat().st_size
                if in_use(shared[-1]) > 88 * MIB:
                    wait_for(lambda size=size: recorder.poll() is not None or output.stat().st_size > size, "a flush")
                if recorder.poll() is not None:
                    wait_for(lambda: in_use(shared[-1]) < 93 * MIB, "the kernel to free the rings")
                print(file=target.stdin, flush=True)
                assert target.stdout.readline() == f"{taken}\n"
            assert recorder.wait() == 1
            assert "stopped early" in recorder.stderr.read().splitlines()[-1]
    assert load(output).events("jdk.ExecutionSample")


def test_weft_is_not_the_first_to_die_for_a_limit_of_its_own(tmp_path):
    own_score = Path("/proc/self/oom_score_adj").read_text()
    with sandbox() as host:
        limited = capped(host, 200)
        host.start(busy("outside"), ready="ready")
        with host.recording("-a", "-o", tmp_path / "a.jfr", prefix=limited) as recorder:
            score = Path(f"/proc/{recorder.pid}/oom_score_adj")
            assert score.read_text() == own_score != "1000\n"
            inside = host.start(*limited, busy("inside"))
            wait_for(lambda: score.read_text() == "1000\n", "weft to make way for a target in its cgroup")
            inside.kill()
            wait_for(lambda: score.read_text() == own_score, "weft to take that back")


def test_large_programs_lose_their_names_and_not_the_recording(tmp_path):
    """Their tables would take 24 times 1.2 MB, which is more than the limit leaves them."""
    output, large = tmp_path / "a.jfr", native("large", "busy.c", "many_functions.S", flags=["-DWORK=among_many"])
    with sandbox() as host:
        copies = [shutil.copy(large, tmp_path / f"large-{number}") for number in range(24)]
        with host.recording("-a", "-o", output, prefix=capped(host, 64)) as recorder:
            programs = [host.start(copy, 100) for copy in copies]
            assert [program.wait() for program in programs] == [0] * 24
            host.run(busy("small"), 300)
    assert "to keep weft within its memory" in recorder.log and "nothing was lost" not in recorder.log
    stacks = [sample.names for sample in load(output).events("jdk.ExecutionSample")]
    assert any({"_start", "among_many"} <= set(names) for names in stacks)
    unnamed = [names for names in stacks if re.fullmatch(r"large-\d+\+0x\w+", names[-1])]
    assert unnamed and sum("__libc_start_main" in names for names in unnamed) > 0.9 * len(unnamed)
    assert any({"_start", "small"} <= set(names) for names in stacks)


def in_use(cgroup):
    return int(
        next(
            path for name in ("memory.current", "memory.usage_in_bytes") if (path := cgroup / name).exists()
        ).read_text()
    )


def records_within(tmp_path, mebibytes):
    """Whether weft records under that limit on its address space. If it does not, it must blame memory."""
    output = tmp_path / f"{mebibytes}.jfr"
    with started(*BUSY) as target:
        flags = ["-p", target.pid, "--offcpu", "-d", 1, "-o", output]
        result = weft("record", *flags, prefix=["prlimit", f"--as={mebibytes * MIB}"], status=None)
    if result.returncode == 0:
        assert load(output).events("jdk.ExecutionSample")
        return True
    assert result.returncode == 1 and "memory" in result.stderr.splitlines()[-1], result
    if "weft: recording" in result.stderr:
        load(output)  # fails unless the JDK can read what was written
    return False


def test_a_limit_on_the_address_space_gets_a_message(tmp_path):
    assert not records_within(tmp_path, 24)
    assert records_within(tmp_path, 256)


@pytest.mark.long
def test_every_limit_on_the_address_space_gives_a_message_or_a_recording(tmp_path):
    """Each limit makes another allocation the one that fails. Where the outcome changes depends on the host."""
    outcomes = [records_within(tmp_path, mebibytes) for mebibytes in range(16, 130, 6)]
    assert not outcomes[0] and outcomes[-1]


def test_running_out_of_address_space_leaves_the_recording_readable(tmp_path):
    output = tmp_path / "a.jfr"
    churn = native("churn_host", "churn_host.c")
    with started(WEFT, "record", "-F", 4999, "--depth=9999", "-o", output, churn, stderr=subprocess.PIPE) as recorder:
        read_until(recorder.stderr, "weft: recording")
        wait_for(lambda: output.stat().st_size > 20_000, "some samples")
        subprocess.run(["prlimit", f"--pid={recorder.pid}", f"--as={MIB}"], check=True)
        assert recorder.wait() == 1
        os.killpg(recorder.pid, signal.SIGKILL)
        assert "out of memory; raise" in recorder.stderr.read()
    assert load(output).events("jdk.ExecutionSample")


def test_a_command_does_not_inherit_weft_s_readiness_to_be_killed(tmp_path):
    with sandbox() as host:
        result = weft("record", "cat", "/proc/self/oom_score_adj", prefix=capped(host, 256), cwd=tmp_path)
    assert result.stdout == Path("/proc/self/oom_score_adj").read_text()
