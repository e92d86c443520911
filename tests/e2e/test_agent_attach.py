"""How the agent gets into a JVM, and that trying does it no harm."""

import contextlib
import json
import os
import platform
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.building import native
from harness.public import NOBODY, public_command, public_directory
from harness.puppet import (
    AGENT,
    MB,
    agent_recording,
    bytes_by_method,
    final_snapshot,
    puppet,
    puppet_classes,
    puppet_command,
    puppet_from,
)
from harness.recording import load
from harness.running import read_until, started, wait_for, weft
from harness.tools import WEFT, java, jdk_home


def assert_records(jvm, path, **options):
    began = time.time_ns()
    with agent_recording(jvm, path, "--alloc=64k", **options):
        jvm("Heap.garbage", 32)
    samples = load(path).events("jdk.ObjectAllocationSample")
    assert bytes_by_method(samples)["garbage"] > 16 * MB
    assert len({event.startTime for event in samples}) > 100
    assert all(began < event.startTime < time.time_ns() for event in samples)
    return samples


def refusal(jvm, tmp_path):
    """Records, and returns why there was no agent. The JVM must be untouched, and CPU sampling go on."""
    with agent_recording(jvm, tmp_path / "r.jfr", "--alloc", "--live", "-F", 499, until="no agent") as recorder:
        jvm("Heap.garbage", 1000)
    recorded = load(tmp_path / "r.jfr")
    assert recorded.events("jdk.ExecutionSample") and recorded.settings["agent"] in recorder.log
    assert not jvm.has_agent() and jvm.finish() == ""
    return recorded.settings["agent"]


def socket_of(jvm):
    return Path(f"/tmp/.java_pid{jvm.pid}")


@pytest.mark.parametrize("jdk", [17, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (8, 11, 21, 25))])
def test_disabled_attach_is_not_tried(tmp_path, jdk):
    (tmp_path / "flags").write_text("+DisableAttachMechanism\n")  # where neither /proc nor counters show it
    with puppet(f"-XX:Flags={tmp_path / 'flags'}", jdk=jdk) as jvm:
        reason = refusal(jvm, tmp_path)
    assert "attach is disabled" in reason and f"-agentpath:{WEFT.resolve().parent}/libweft-agent.so" in reason


def test_the_counters_tell_where_the_jvm_s_memory_cannot_be_read(tmp_path):
    blind = [native("without_peeking", "agent/without_peeking.c")]  # as under Yama, for a user without privilege
    with puppet("-XX:+UsePerfData") as jvm:
        assert_records(jvm, tmp_path / "r.jfr", prefix=blind)
        assert jvm.finish() == ""
    for flag, reason in ("-XX:+UsePerfData", "attach is disabled"), ("-XX:-UsePerfData", "cannot read whether"):
        with puppet("-XX:+DisableAttachMechanism", flag) as jvm:
            with agent_recording(jvm, tmp_path / "r.jfr", "--alloc", until=reason, prefix=blind):
                pass
            assert jvm.finish() == ""


def test_a_jvm_that_refuses_agents_is_not_asked(tmp_path):
    with puppet("-XX:-EnableDynamicAgentLoading", jdk=25) as jvm:
        assert "EnableDynamicAgentLoading" in refusal(jvm, tmp_path)


def test_xrs_is_attached_without_a_signal(tmp_path):
    with puppet("-Xrs") as jvm:
        assert_records(jvm, tmp_path / "r.jfr")
        assert jvm.finish() == ""


def test_xrs_without_its_socket_is_not_signalled(tmp_path):
    with puppet("-Xrs") as jvm:
        socket_of(jvm).unlink()
        assert "-Xrs" in refusal(jvm, tmp_path)


def test_a_deleted_socket_is_opened_again(tmp_path):
    with puppet("-XX:+StartAttachListener") as jvm:
        wait_for(socket_of(jvm).exists, "the socket")
        socket_of(jvm).unlink()
        assert_records(jvm, tmp_path / "r.jfr")
        assert jvm.finish() == ""


def test_an_old_jvm_is_not_asked_for_a_second_socket(tmp_path):
    with puppet("-XX:+StartAttachListener", jdk=8) as jvm:
        wait_for(socket_of(jvm).exists, "the socket")
        socket_of(jvm).unlink()
        assert "socket was deleted" in refusal(jvm, tmp_path)


def test_a_stopped_jvm_is_not_signalled(tmp_path):
    with puppet() as jvm:
        jvm.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, jvm.pid, os.WSTOPPED)
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc", until="it is stopped") as recorder:
            pending = Path(f"/proc/{jvm.pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
            assert int(pending, 16) == 0
            jvm.process.send_signal(signal.SIGCONT)
            read_until(recorder.stderr, "the agent is running now")
        assert jvm.finish() == ""


@contextlib.contextmanager
def trying_to_attach(process, path):
    command = WEFT, "record", "--verbose", "-F", 0, "--alloc", "-p", process.pid, "-o", path
    with started(*command, stderr=subprocess.PIPE) as recorder:
        wait_for(lambda: len(os.listdir(f"/proc/{recorder.pid}/task")) > 1, "weft's workers")
        time.sleep(0.5)  # for several attempts
        yield recorder


def test_a_jvm_that_is_starting_is_waited_for(tmp_path):
    gate = tmp_path / "paused"
    command = puppet_command("-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup", f"-XX:PauseAtStartupFile={gate}")
    with started(*command, stderr=subprocess.STDOUT) as process:
        wait_for(gate.exists, "the JVM to pause")
        with trying_to_attach(process, tmp_path / "r.jfr") as recorder:
            gate.unlink()
            assert any("the agent is running" in line for line in recorder.stderr)
        assert process.communicate()[0] == "ready\n" and process.returncode == 0


def test_a_program_that_only_maps_libjvm_is_not_signalled(tmp_path):
    libjvm = jdk_home(17) / "lib/server/libjvm.so"
    script = f"import ctypes, sys; ctypes.CDLL('{libjvm}'); print('ready', flush=True); sys.stdin.read()"
    with started("/usr/bin/python3", "-c", script, ready="ready") as process:
        with trying_to_attach(process, tmp_path / "r.jfr") as recorder:
            process.communicate()
            assert "no agent" in recorder.stderr.read()
        assert process.returncode == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for i386")
def test_a_32_bit_jvm_is_not_offered_the_agent(tmp_path):
    shutil.copy(AGENT, tmp_path / "libjvm.so")
    program = native("i386", "agent/i386.S", flags=["-m32", "-static", "-nostdlib"])
    with puppet_from(program, cwd=tmp_path) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc", until="it is a 32-bit JVM"):
            pass
        assert jvm.finish() == ""


def test_recordings_that_attach_at_once_bring_no_thread_dump(tmp_path):
    with puppet() as jvm, contextlib.ExitStack() as stack:
        command = WEFT, "record", "--verbose", "-F", 0, "--alloc", "-p", jvm.pid, "-o"
        rivals = [
            stack.enter_context(started(*command, tmp_path / f"{n}.jfr", stderr=subprocess.PIPE)) for n in range(3)
        ]
        outcomes = [next(line for line in rival.stderr if "agent" in line and "pid" in line) for rival in rivals]
        assert any("the agent is running" in line for line in outcomes), outcomes
        assert all("the agent is running" in line or ": another " in line for line in outcomes), outcomes
        assert jvm.finish() == ""


# At start-up.


def record_command(path, *command, flags=("--alloc=4k",), **options):
    return weft("record", "-F", 0, *flags, "-o", path, "--", *command, **options)


@pytest.mark.parametrize("jdk", [25, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 17, 21))])
def test_a_command_is_seen_from_its_start_to_its_last_look(tmp_path, jdk):
    command = puppet_command("-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC", jdk=jdk, orders=["Heap.serve 10"])
    result = record_command(tmp_path / "r.jfr", *command, flags=("--alloc=32k", "--live", "--live-gc", "--live-roots"))
    assert result.stdout == "= null\n" and "WARNING" not in result.stderr and "Picked up" not in result.stderr
    recorded = load(tmp_path / "r.jfr")
    assert bytes_by_method(recorded.events("jdk.ObjectAllocationSample"))["garbage"] > 0.8 * 630 * MB
    assert any(event.root and event.root.description == "Heap.SESSIONS" for event in final_snapshot(recorded))
    assert bytes_by_method(final_snapshot(recorded))["garbage"] < MB


@pytest.mark.parametrize("jdk", [17, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 21, 25))])
def test_allocations_before_main_are_seen(tmp_path, jdk):
    record_command(tmp_path / "r.jfr", *puppet_command(jdk=jdk, orders=["Puppet.sleep 500"]))
    samples = load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample")
    assert any(event.names[0].startswith("sun/launcher/LauncherHelper.") for event in samples)


def gaps(recorded):
    return " ".join(event.description for event in recorded.events("weft.Gap"))


AWAIT_AGENT = "Puppet.awaitAgent", "Heap.garbage 100"


def test_a_wrapper_s_jvms_are_attached(tmp_path):
    jvm = shlex.join(map(str, puppet_command("-XX:+PrintFlagsFinal", orders=AWAIT_AGENT)))
    script = f'printf %s "$JAVA_TOOL_OPTIONS" >{tmp_path}/options; {jvm}; {jvm}'
    environment = {**os.environ, "JAVA_TOOL_OPTIONS": "-Dmine=1"}
    result = record_command(tmp_path / "r.jfr", "sh", "-c", script, flags=["--alloc"], env=environment)
    assert [line.split()[3] for line in result.stdout.splitlines() if " DebugNonSafepoints " in line] == ["true"] * 2
    recorded = load(tmp_path / "r.jfr")
    assert len({event.process.pid for event in recorded.events("jdk.ObjectAllocationSample")}) == 2
    assert gaps(recorded).count("after the JVM had started") == 2 and "nothing was lost" not in result.stderr

    # What a command hands down names no file, so a JVM of any release, CPU or root directory can start with it.
    options = (tmp_path / "options").read_text()
    assert options == "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -Dmine=1"
    for later in [java(8)], [java(17), "-zero"]:
        subprocess.run([*later, "-version"], env={"JAVA_TOOL_OPTIONS": options}, check=True, capture_output=True)


def test_a_child_under_another_root_starts(tmp_path):
    jvm = puppet_command(orders=AWAIT_AGENT)
    inside = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /var/cache && exec "$@"', "-"
    record_command(tmp_path / "r.jfr", *inside, *jvm, flags=["--alloc"])
    assert bytes_by_method(load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample"))["garbage"] > 50 * MB


def test_a_launcher_that_cannot_load_the_agent_is_not_given_it(tmp_path):
    """As a JVM for another CPU would, this one refuses every -agentpath."""
    launcher = tmp_path / "java"
    shutil.copy(native("fussy_launcher", "agent/fussy_launcher.c", flags=[f'-DJAVA="{java()}"']), launcher)
    record_command(tmp_path / "r.jfr", launcher, *puppet_command(orders=AWAIT_AGENT)[1:], flags=["--alloc"])
    assert bytes_by_method(load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample"))["garbage"] > 50 * MB


def test_the_jdk_s_other_programs_have_the_agent_from_their_start(tmp_path):
    record_command(tmp_path / "r.jfr", jdk_home(17) / "bin/javac", "-version")
    recorded = load(tmp_path / "r.jfr")
    assert recorded.events("jdk.ObjectAllocationSample") and not gaps(recorded)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("jdk", "way", "options"),
    [
        (17, "file", "-XX:ArchiveClassesAtExit=archive"),
        (25, "arguments", "-XX:+AutoCreateSharedArchive -XX:SharedArchiveFile=archive"),
        long(21, "arguments", "-XX:ArchiveClassesAtExit=archive"),
        long(21, "JAVA_TOOL_OPTIONS", "-XX:+AutoCreateSharedArchive -XX:SharedArchiveFile=archive"),
        long(17, "JDK_JAVA_OPTIONS", "-XX:ArchiveClassesAtExit=archive"),
        long(17, "options file", "-XX:ArchiveClassesAtExit=archive"),
        long(25, "file", "-XX:AOTMode=record -XX:AOTConfiguration=archive"),
        long(27, "arguments", "-XX:AOTCacheOutput=archive"),
    ],
)
def test_a_jvm_that_writes_an_archive_runs(tmp_path, jdk, way, options):
    jar = shutil.make_archive(tmp_path / "puppet", "zip", puppet_classes())  # an archive cannot be made of a directory
    (tmp_path / "options").write_text(options)
    flags = {"arguments": options.split(), "file": ["@options"], "options file": ["-XX:VMOptionsFile=options"]}
    environment = os.environ if way in flags else {**os.environ, way: options}
    command = java(jdk), *flags.get(way, ()), "-cp", jar, "Puppet", *AWAIT_AGENT
    record_command(tmp_path / "r.jfr", *command, flags=["--alloc"], env=environment, cwd=tmp_path)
    assert (tmp_path / "archive").stat().st_size > 0
    assert bytes_by_method(load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample"))["garbage"] > 50 * MB


@pytest.mark.parametrize("jdk", [17, long(11), long(25)])
def test_a_jvm_that_only_writes_an_archive_is_left_alone(tmp_path, jdk):
    archive = f"-XX:SharedArchiveFile={tmp_path / 'archive'}"
    result = record_command(tmp_path / "r.jfr", java(jdk), "-Xshare:dump", archive)
    assert "no agent" in result.stderr and not load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample")
    subprocess.run([java(jdk), "-Xshare:on", archive, "-version"], check=True, capture_output=True)


def test_the_user_s_choice_of_debug_information_stands(tmp_path):
    environment = {**os.environ, "JAVA_TOOL_OPTIONS": "-XX:+UnlockDiagnosticVMOptions -XX:-DebugNonSafepoints"}
    result = record_command(tmp_path / "r.jfr", java(), "-XX:+PrintFlagsFinal", "-version", env=environment)
    assert [line.split()[3] for line in result.stdout.splitlines() if " DebugNonSafepoints " in line] == ["false"]


# Other users and namespaces.


@pytest.fixture
def public():
    with public_directory() as directory:
        yield directory


def find_jvm(jvm):
    """Points the puppet at the JVM, below whatever started it."""
    while Path(f"/proc/{jvm.pid}/comm").read_text() != "java\n":
        tasks = Path(f"/proc/{jvm.pid}/task").iterdir()
        (jvm.pid,) = (int(child) for task in tasks for child in (task / "children").read_text().split())


def files_in(jvm, *directories):
    root = Path(f"/proc/{jvm.pid}/root")
    found = {path.name for directory in directories for path in (root / directory).iterdir()}
    return {name for name in found if not name.startswith(".java_pid")}  # the JVM's own, which it removes at exit


def assert_records_inside(jvm, path):
    find_jvm(jvm)
    before = files_in(jvm, "tmp", "dev", "dev/shm")
    samples = assert_records(jvm, path)
    assert {event.thread.tid for event in samples} <= set(map(int, os.listdir(f"/proc/{jvm.pid}/task")))
    assert files_in(jvm, "tmp", "dev", "dev/shm") == before
    assert jvm.finish() == ""


def test_every_namespace_at_once(public):
    namespaces = "--mount", "--pid", "--net", "--ipc", "--uts", "--time", "--monotonic=100000", "--fork"
    mounts = "mount -t tmpfs -o noexec tmpfs /tmp && mount -t tmpfs tmpfs /dev/shm"
    inside = "sh", "-c", f'{mounts} && exec "$@"', "-", *public_command(public)
    with puppet_from(*NOBODY, "unshare", "--map-root-user", *namespaces, "--mount-proc", *inside, cwd=public) as jvm:
        assert_records_inside(jvm, public / "r.jfr")


@contextlib.contextmanager
def container(public, *, tmp, user_namespace=False):
    """A JVM under runc, as user 1000 on a read-only root that has a JDK and libraries, and no shell."""
    root = public / "root"
    (root / "tmp").mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for name in "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    shared = [Path("/usr/lib"), Path("/usr/lib64"), Path("/etc/java-17-openjdk"), public / "classes"]
    for directory in *shared, Path("/proc"), Path("/dev"):
        (root / directory.relative_to("/")).mkdir(parents=True)
    memory = {"type": "tmpfs", "source": "tmpfs"}
    mounts = [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", **memory, "options": ["nosuid", "mode=755"]},
        {"destination": "/dev/shm", **memory, "options": ["noexec", "mode=1777"]},
        *([{"destination": "/tmp", **memory, "options": ["noexec", "mode=1777"]}] if tmp else []),
        *(
            {"destination": str(directory), "source": str(directory), "options": ["rbind", "ro"]}
            for directory in shared
        ),
    ]
    linux = {"namespaces": [{"type": kind} for kind in ("mount", "pid", "network", "ipc", "uts")]}
    if user_namespace:
        linux["namespaces"].append({"type": "user"})
        linux["uidMappings"] = linux["gidMappings"] = [{"containerID": 0, "hostID": 300000, "size": 65536}]
    process = {
        "args": list(map(str, public_command(public))),
        "env": [f"LD_LIBRARY_PATH={jdk_home(17)}/lib"],
        "cwd": "/",
        "user": {"uid": 1000, "gid": 1000},
    }
    config = {"ociVersion": "1.0.2", "root": {"path": "root", "readonly": True}, "mounts": mounts}
    (public / "config.json").write_text(json.dumps({**config, "process": process, "linux": linux}))
    runc = "runc", "--root", public / "state"
    try:
        with puppet_from(*runc, "run", "--bundle", public, public.name) as jvm:
            yield jvm
    finally:
        subprocess.run([*runc, "delete", "--force", public.name], capture_output=True)


@pytest.mark.parametrize("user_namespace", [False, True])
def test_a_locked_down_container(public, user_namespace):
    with container(public, tmp=True, user_namespace=user_namespace) as jvm:
        assert_records_inside(jvm, public / "r.jfr")


def test_a_container_without_a_writable_tmp_is_told_of_agentpath(public):
    with container(public, tmp=False) as jvm:
        find_jvm(jvm)
        reason = refusal(jvm, public)
    assert "no writable /tmp" in reason and "-agentpath" in reason
