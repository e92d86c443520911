"""How `weft record` starts, stops, refuses and treats a command."""

import fcntl
import os
import pty
import shutil
import signal
import subprocess
import threading

import pytest

from harness.recording import load
from harness.running import read_until, recording, started, wait_for, weft
from harness.tools import ROOT, WEFT, java

BUSY = ["sh", "-c", "while :; do :; done"]
WITHOUT_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "-"]
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
OWN = str(os.getpid())


@pytest.mark.parametrize(
    ("prefix", "arguments", "status", "message"),
    [
        (WITHOUT_CAPABILITIES, ["-p", OWN], 1, "run it with sudo"),
        (WITHOUT_BTF, ["-p", OWN], 1, "CONFIG_DEBUG_INFO_BTF"),
        (["unshare", "--pid", "--fork"], ["-p", "1"], 1, "another PID namespace"),
        (["unshare", "--time", "--monotonic=100", "--fork"], ["-p", OWN], 1, "time namespace"),
        ([], ["-p", "4194304"], 1, "pid 4194304: no such process"),
        ([], ["-p", "NoSuchMainClass"], 1, "no process has the main class"),
        ([], ["-p", OWN, "--alocc"], 2, "'--alocc' is not understood"),
        ([], ["-p", OWN, "-d"], 2, "'-d' is not understood here, or lacks its value"),
        ([], ["-p", OWN, "-d", "soon"], 2, "-d: 'soon' is not a time"),
        ([], ["-p", OWN, "--lock", "5"], 2, "write it like 5ms"),
        ([], ["-p", OWN, "-F", "1000000"], 2, "from 0 to 20000"),
        ([], ["-p", OWN, "-F", "0"], 2, "leaves no event"),
        ([], ["-p", OWN, "30"], 2, "limit the time with -d"),
        ([], [], 2, "nothing to record"),
        ([], ["--pod", "a/a", "--pod", "b/b"], 2, "--pod takes one value"),
        ([], ["-p", OWN, "-o", "missing/out.jfr"], 1, "missing/out.jfr"),
        ([], ["--", "no-such-command"], 127, "cannot run 'no-such-command'"),
        ([], [OWN], 127, "a running process is named with -p"),
        ([], ["--", "/etc/passwd"], 126, "cannot run '/etc/passwd'"),
    ],
)
def test_a_refusal_is_one_line_and_touches_no_file(tmp_path, prefix, arguments, status, message):
    (tmp_path / "weft.jfr").write_text("precious")
    result = weft("record", *arguments, prefix=prefix, status=status, cwd=tmp_path)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_threads_id_is_not_taken_for_a_process(tmp_path):
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    result = weft("record", "-p", thread.native_id, status=None, cwd=tmp_path)
    done.set()
    assert result.returncode == 1 and "is a thread, not a process" in result.stderr


def test_values_are_taken_as_people_type_them(tmp_path):
    flags = ["-F", "49Hz", "--offcpu", "5ms", "--wall= 20 ms", "--alloc", "1MiB", "--lock=1.5ms", "-d", "0.1"]
    with started("sleep", 60) as first, started("sleep", 60) as second:
        log = weft("record", "-p", f"{first.pid}\n{second.pid}\n{first.pid}", *flags, cwd=tmp_path).stderr
    assert log.count(f"(pid {first.pid})") == 1
    assert "of 2 processes" in log and "the agent ran in no JVM" in log
    profile = load(tmp_path / "weft.jfr")
    expected = {"cpu interval": 10**9 // 49, "off-CPU threshold": 5 * 10**6, "wall interval": 20 * 10**6}
    expected |= {"allocation interval": 1 << 20, "lock threshold": 1_500_000}
    assert {name: int(profile.settings[name]) for name in expected} == expected
    roots = {wait.names[0] for wait in profile.events("weft.OffCpu")}
    assert roots == {f"sleep ({first.pid})", f"sleep ({second.pid})"}


def test_a_command_keeps_its_streams_and_status_and_its_children_are_followed(tmp_path):
    script = "read word; echo $word; echo aside >&2; head -c 100000000 /dev/zero | sha256sum >/dev/null; exit 7"
    result = weft("record", "-F", 499, "sh", "-c", script, input="hello\n", status=7, cwd=tmp_path)
    assert result.stdout == "hello\n" and "aside\n" in result.stderr
    samples = load(tmp_path / "weft.jfr").events("jdk.ExecutionSample")
    hashing = [sample for sample in samples if sample.process.name == "sha256sum"]
    assert len(hashing) > 10
    assert {sample.names[0] for sample in hashing} == {f"sha256sum ({hashing[0].process.pid})"}


def test_a_command_inherits_nothing_of_wefts_own(tmp_path):
    script = "ls /proc/self/fd; ulimit -n; grep -E '^Sig(Blk|Ign)' /proc/self/status"
    limited = ["prlimit", "--nofile=1000:"]
    direct = subprocess.run([*limited, "sh", "-c", script], capture_output=True, text=True).stdout
    assert weft("record", "sh", "-c", script, prefix=limited, cwd=tmp_path).stdout == direct


def test_a_command_runs_as_the_user_behind_sudo(tmp_path):
    environment = {**os.environ, "SUDO_UID": "65534", "SUDO_GID": "65534"}
    result = weft("record", "sh", "-c", "id -u; id -G; echo $USER", env=environment, cwd=tmp_path)
    assert result.stdout.split() == ["65534", "65534", "nobody"]
    status = (tmp_path / "weft.jfr").stat()
    assert (status.st_uid, status.st_mode & 0o777) == (65534, 0o600)


def test_a_command_outlives_the_recording(tmp_path):
    with started(WEFT, "record", "-d", "0.2", "sh", "-c", "read word; exit 3", stderr=-1, cwd=tmp_path) as run:
        read_until(run.stderr, "waiting for the command")
        assert load(tmp_path / "weft.jfr").settings
        run.communicate("\n")
        assert run.returncode == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_finished_file_and_a_running_target(tmp_path, number):
    with started(*BUSY) as target, started(WEFT, "record", "-p", target.pid, stderr=-1, cwd=tmp_path) as run:
        read_until(run.stderr, "weft: recording")
        output = tmp_path / "weft.jfr"
        first_size = wait_for(lambda: output.stat().st_size, "the first write")
        wait_for(lambda: output.stat().st_size > first_size, "a flush")
        run.send_signal(number)
        assert run.wait() == 0 and target.poll() is None
    assert load(output).events("jdk.ExecutionSample")
    assert output.read_bytes()[67] & 2, "it is marked as the last chunk"


def test_another_signal_gives_up_on_a_pipe_that_nobody_reads():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with started(WEFT, "record", "-p", OWN, "-o", "-", stdout=writer, stderr=-1) as run:
        read_until(run.stderr, "weft: recording")
        wait_for(lambda: run.send_signal(signal.SIGINT) or run.poll() is not None, "weft to give up")
    os.close(reader)
    os.close(writer)
    assert run.returncode == 128 + signal.SIGINT


def test_messages_for_a_closed_stderr_stay_out_of_the_recording(tmp_path):
    weft("record", "-v", "-p", OWN, "-d", "0.1", prefix=["sh", "-c", 'exec "$@" 2>&-', "-"], cwd=tmp_path)
    assert load(tmp_path / "weft.jfr").settings and b"weft: " not in (tmp_path / "weft.jfr").read_bytes()


@pytest.mark.parametrize("name", ["weft.jfr", "weft.txt"])
def test_a_file_that_is_being_recorded_is_not_written_twice(tmp_path, name):
    output = tmp_path / name
    with started(*BUSY) as target, recording("-p", target.pid, "-o", output):
        assert "another weft is writing" in weft("record", "-p", target.pid, "-o", output, status=1).stderr
    assert load(output).settings["cpu interval"] if output.suffix == ".jfr" else "the recording" in output.read_text()


def test_the_recording_is_kept_when_its_report_cannot_be_written(tmp_path):
    script = 'mkdir disk && mount -t tmpfs -o size=8k none disk && TMPDIR=$PWD exec "$@"'
    with started(*BUSY) as target:
        flags = ["-p", target.pid, "-d", 1, "-o", "disk/a.html"]
        log = weft("record", *flags, prefix=["unshare", "--mount", "sh", "-c", script, "-"], cwd=tmp_path, status=1)
    (kept,) = tmp_path.glob("*.jfr")
    assert f"kept as {kept}" in log.stderr and load(kept).events("jdk.ExecutionSample")


def test_a_command_without_samples_keeps_its_status(tmp_path):
    assert "has no samples" in weft("record", "-F", 0, "--lock", "-o", tmp_path / "a.html", "--", "true").stderr


def test_a_request_for_a_thread_dump_ends_no_recording(tmp_path):
    command = ["sh", "-c", "trap 'exit 7' QUIT; echo ready; while :; do :; done"]
    with started(WEFT, "record", "-o", tmp_path / "a.jfr", "--", *command, ready="ready") as recorder:
        os.killpg(recorder.pid, signal.SIGQUIT)
        assert recorder.wait() == 7


def test_the_agent_of_a_short_jvm_is_counted(tmp_path):
    for _ in range(3):
        assert "no JVM" not in weft("record", "--alloc", "--", java(), "-version", cwd=tmp_path).stderr


def test_a_suffix_of_another_format_gets_a_warning(tmp_path):
    assert "flame.svg will be a plain JFR" in weft("record", "-o", "flame.svg", "true", cwd=tmp_path).stderr


def test_a_recording_goes_to_a_pipe_without_the_commands_output(tmp_path):
    command = ["sh", "-c", "echo noise; head -c 50000000 /dev/zero | sha256sum"]
    result = weft("record", "-F", 499, "-o", "-", *command, text=False)
    (tmp_path / "piped.jfr").write_bytes(result.stdout)
    assert load(tmp_path / "piped.jfr").events("jdk.ExecutionSample")
    assert b"noise" in result.stderr


def test_a_terminal_gets_a_progress_line_and_names_stay_text(tmp_path):
    program = shutil.copy("/bin/sleep", tmp_path / "\033[31mred")
    leader, follower = pty.openpty()
    with started(program, 60) as target:
        subprocess.run([WEFT, "record", "-p", str(target.pid), "-d", "1"], stderr=follower, cwd=tmp_path, check=True)
        plain = weft("record", "-p", target.pid, "-d", "0.5", cwd=tmp_path).stderr
    shown = os.read(leader, 1 << 16).decode()
    assert "\r\033[K0 s of 1 s" in shown and "Ctrl-C" in shown
    assert "\\x1b[31mred" in shown and "\033[31m" not in shown
    assert "\033" not in plain and "Ctrl-C" not in plain


def test_make_install(tmp_path):
    subprocess.run(["make", "-s", "install", f"DESTDIR={tmp_path}", "PREFIX=/opt/weft"], cwd=ROOT, check=True)
    installed = tmp_path / "opt" / "weft" / "bin" / "weft"
    subprocess.run([installed, "record", "true"], cwd=tmp_path, check=True)
    assert load(tmp_path / "weft.jfr").settings["weft"]
