"""An agent stays in its JVM for life, so a JVM can hold the agents of several builds of weft."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.building import built
from harness.daemon import Daemon
from harness.puppet import (
    AGENT_RUNS,
    MB,
    Puppet,
    agent_build_id,
    agent_recording,
    bytes_by_method,
    final_snapshot,
    puppet,
    puppet_command,
)
from harness.recording import load
from harness.running import read_until, started, wait_for, weft
from harness.sandbox import sandbox
from harness.tools import ROOT, WEFT, jdk_home

EVERYTHING = "--alloc=64k", "--live", "--live-gc", "--lock=10ms"
OTHER_BUILD = "another build"


def other_weft():
    """A command prefix that runs, in place of weft, a copy whose agent has another build id."""

    def make(directory):
        program, build_id = WEFT.read_bytes(), agent_build_id()
        assert program.count(build_id) == 1
        (directory / "weft").write_bytes(program.replace(build_id, build_id[::-1]))
        (directory / "weft").chmod(0o755)

    return "sh", "-c", 'shift; exec "$0" "$@"', built("other-weft", [WEFT], make) / "weft"


def agent_without_parks():
    """The agent as it would have been before that feature."""
    sources = sorted((ROOT / "agent").glob("*.[ch]"))

    def make(directory):
        shutil.copytree(ROOT / "agent", directory / "agent")
        protocol = directory / "agent/protocol.h"
        text, count = re.subn(r"(#define WIRE_FEATURES .*)WIRE_PARKS \| ", r"\1", protocol.read_text())
        assert count == 1
        protocol.write_text(text)
        include = jdk_home(17) / "include"
        command = ["gcc", "-shared", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", "-Wl,--build-id=sha1"]
        command += ["-I.", f"-I{ROOT}/user", f"-I{include}", f"-I{include}/linux", "-o", "libweft-agent.so"]
        subprocess.run([*command, *directory.glob("agent/*.c")], cwd=directory, check=True)

    return built("agent-without-parks", sources, make) / "libweft-agent.so"


def agent_count(jvm):
    return Path(f"/proc/{jvm.pid}/maps").read_text().count("/memfd:weft-agent")


def waits(recorded, name, method):
    return sum(f"Contention.{method}" in event.names for event in recorded.events(name))


def assert_records_everything(jvm, path, **options):
    with agent_recording(jvm, path, *EVERYTHING, **options):
        jvm("Heap.garbage", 100)
        jvm("Heap.mix", 32, 64 << 10, MB, 1)
        jvm("Contention.contend", 3, 30)
    recorded = load(path)
    assert recorded.settings["agent"] == "running" and not recorded.losses
    assert bytes_by_method(recorded.events("jdk.ObjectAllocationSample"))["garbage"] == pytest.approx(
        100 * MB, rel=0.05
    )
    live = bytes_by_method(final_snapshot(recorded))
    assert live["huge"] == pytest.approx(32 * MB, rel=0.1) and live["garbage"] < MB
    assert waits(recorded, "jdk.JavaMonitorEnter", "enterLedger") == waits(recorded, "jdk.ThreadPark", "takeLock") == 3


@pytest.mark.parametrize(
    ("jdk", "first_hook"),
    [
        (17, "older"),
        *(pytest.param(*case, marks=pytest.mark.long) for case in [(17, "newer"), (25, "older"), (27, "newer")]),
    ],
)
def test_each_build_loads_and_uses_its_own_agent(tmp_path, jdk, first_hook):
    path = tmp_path / "r.jfr"
    with puppet(jdk=jdk) as jvm:
        with agent_recording(jvm, path, "--lock" if first_hook == "older" else "--alloc", prefix=other_weft()):
            assert agent_count(jvm) == 1
        for prefix in (), other_weft(), ():
            assert_records_everything(jvm, path, prefix=prefix)
            assert agent_count(jvm) == 2
        assert jvm.finish() == ""


def test_the_sampler_is_taken_from_the_agent_of_a_killed_recording(tmp_path):
    command = *other_weft(), WEFT, "record", "--verbose", "-F", 0, "--alloc", "-o", tmp_path / "killed.jfr"
    with puppet() as jvm:
        with started(*command, "-p", jvm.pid, stderr=subprocess.PIPE) as other:
            read_until(other.stderr, AGENT_RUNS)
            with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", until="another recording is using") as own:
                other.kill()
                read_until(own.stderr, "the agent is running now")
                jvm("Heap.garbage", 100)
        assert jvm.finish() == ""
    samples = load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample")
    assert bytes_by_method(samples)["garbage"] == pytest.approx(100 * MB, rel=0.05)


@pytest.mark.long
def test_a_daemon_of_another_build_yields_and_resumes(tmp_path):
    with sandbox() as host:
        daemon = Daemon(host, tmp_path, "--verbose", "-F", 0, "--alloc", prefix=other_weft())
        jvm = Puppet(host.start(*puppet_command(), ready="ready", stderr=subprocess.STDOUT))
        daemon.wait_for_log(AGENT_RUNS)
        options = "--verbose", "-F", 0, "--alloc=64k", "-p", jvm.process.inner_pid, "-o", tmp_path / "r.jfr"
        with host.recording(*options) as own:
            if AGENT_RUNS not in own.log:
                read_until(own.stderr, AGENT_RUNS)
            jvm("Heap.garbage", 100)
        samples = load(tmp_path / "r.jfr").events("jdk.ObjectAllocationSample")
        assert bytes_by_method(samples)["garbage"] == pytest.approx(100 * MB, rel=0.05)
        daemon.wait_for_log("the agent is running now")
        jvm("Heap.humongous", 10)

        def allocated():
            return bytes_by_method(daemon.dump().events("jdk.ObjectAllocationSample"))

        daemon.wait_for_a_flush()
        wait_for(lambda: allocated()["humongous"] > 20 * MB, "the daemon to record again")
        assert allocated()["garbage"] == 0 and agent_count(jvm) == 2 and jvm.finish() == ""


def test_without_attach_an_older_agent_does_what_it_can(tmp_path):
    with puppet(f"-agentpath:{agent_without_parks()}", "-XX:+DisableAttachMechanism") as jvm:
        assert OTHER_BUILD in weft("doctor", jvm.pid, status=None).stdout
        with agent_recording(jvm, tmp_path / "r.jfr", "--alloc=64k", "--lock=10ms") as recording:
            jvm("Heap.garbage", 100)
            jvm("Contention.contend", 3, 30)
        assert agent_count(jvm) == 1 and jvm.finish() == ""
    recorded = load(tmp_path / "r.jfr")
    assert re.search(f"{OTHER_BUILD}.*attach is disabled", recording.log) and OTHER_BUILD in recorded.settings["agent"]
    assert any(
        gap.description.startswith("no parks: the JVM's agent is too old") for gap in recorded.events("weft.Gap")
    )
    assert bytes_by_method(recorded.events("jdk.ObjectAllocationSample"))["garbage"] == pytest.approx(
        100 * MB, rel=0.05
    )
    assert waits(recorded, "jdk.JavaMonitorEnter", "enterLedger") == 3 and not recorded.events("jdk.ThreadPark")
