"""`weft record` takes the agent over from a daemon, and gives it back."""

import subprocess

import pytest

from harness.daemon import Daemon
from harness.puppet import AGENT_RUNS, MB, Puppet, bytes_by_method, puppet_command
from harness.recording import load
from harness.running import read_until, wait_for
from harness.sandbox import sandbox
from harness.tools import WEFT

TAKEN, BACK = "another recording has taken it over", "the agent is running now"


@pytest.fixture
def host():
    with sandbox() as inside:
        yield inside


def allocated(recorded):
    return bytes_by_method(recorded.events("jdk.ObjectAllocationSample"))


def test_the_daemon_lends_the_agent_and_takes_it_back(host, tmp_path):
    daemon = Daemon(host, tmp_path, "--verbose", "-F", 0, "--alloc", "--live")
    jvm = Puppet(host.start(*puppet_command(), ready="ready", stderr=subprocess.STDOUT))
    daemon.wait_for_log(AGENT_RUNS)
    jvm("Heap.humongous", 10)
    options = "--verbose", "-F", 0, "--alloc=64k", "-p", jvm.process.inner_pid, "-o", tmp_path / "r.jfr"
    assert "another recording" not in host.weft("doctor", jvm.process.inner_pid, status=None).stdout

    with host.recording(*options) as recorder:
        wait_for(lambda: TAKEN in daemon.log, "the daemon to let go")
        if AGENT_RUNS not in recorder.log:
            recorder.log += read_until(recorder.stderr, AGENT_RUNS)
        jvm("Heap.garbage", 100)
    assert "nothing was lost" in recorder.log
    assert allocated(load(tmp_path / "r.jfr"))["garbage"] == pytest.approx(100 * MB, rel=0.05)
    daemon.wait_for_log(BACK)
    jvm("Heap.humongous", 10)

    with_kill = host.start(WEFT, "record", *options, stderr=subprocess.PIPE)
    read_until(with_kill.stderr, AGENT_RUNS)
    with_kill.kill()
    wait_for(lambda: daemon.log.count(BACK) == 2, "the daemon to outlast a killed recording")

    jvm("Heap.humongous", 10)
    daemon.wait_for_samples(0, "alloc")  # a dump fails until the first flush, which may be still to come
    daemon.wait_for_more(1, "weft_repository_bytes")
    daemon.wait_for_a_flush()
    wait_for(lambda: allocated(daemon.dump())["humongous"] > 60 * MB, "all three turns to be in the repository")
    dumped = daemon.dump()
    assert allocated(dumped)["garbage"] == 0 and any(TAKEN in gap.description for gap in dumped.events("weft.Gap"))
    assert daemon.metric("weft_attaches_total", "failed") == 0 and "starts afresh" not in daemon.log
    assert jvm.finish() == ""


def test_a_command_keeps_its_start_beside_a_daemon(host, tmp_path):
    Daemon(host, tmp_path, "-F", 0, "--alloc")
    command = puppet_command(orders=["Heap.garbage 100", "Puppet.sleep 500"])
    result = host.weft("record", "-F", 0, "--alloc=64k", "-o", tmp_path / "r.jfr", "--", *command)
    assert "nothing was lost" in result.stderr
    assert allocated(load(tmp_path / "r.jfr"))["garbage"] == pytest.approx(100 * MB, rel=0.05)
