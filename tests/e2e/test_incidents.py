"""The daemon's incidents, with real deaths. test_daemon.py has the OOM kill, and test_repository.c the eviction."""

import os
import re
import shutil
import signal
import time

import pytest

from harness.building import java_classes
from harness.daemon import Daemon
from harness.recording import QUICK_JVM, assert_readers_agree
from harness.running import wait_for
from harness.sandbox import busy, sandbox
from harness.tools import JDK_VERSIONS, java


@pytest.fixture
def host():
    with sandbox() as inside:
        yield inside


def mortal(host, directory, *flags, jdk=17, prefix=(), launcher=None, **options):
    command = launcher or java(jdk), *QUICK_JVM, "-Xmx32m", *flags, "-cp", java_classes("Mortal.java"), "Mortal"
    # HotSpot writes its crash report into the working directory.
    return host.start("env", f"--chdir={directory}", "prlimit", "--core=0", *prefix, *command, ready="ready", **options)


def wait_until_sampled(host, directory, *pids):
    """A JVM that is gone before the daemon's next step is not known to have been one."""

    def is_sampled(pid):
        stacks = directory / "stacks.collapsed"
        found = host.weft("dump", "--last", "3s", "-p", pid, "-o", stacks, status=None).returncode == 0
        return found and "Mortal.lastWork" in stacks.read_text()

    for pid in pids:
        wait_for(lambda pid=pid: is_sampled(pid), f"a sample of {pid}")


def end(jvm, order):
    jvm.communicate(f"{order}\n")
    return jvm.returncode


def test_a_crash_outlives_max_age_and_a_restart(host, tmp_path):
    cart, limits = host.pod("shop", "cart"), ("-F", 99, "--max-age", "3s", "--chunk", "1s")
    daemon = Daemon(host, tmp_path, *limits)
    assert daemon.incidents() == []
    jvm = mortal(host, tmp_path, cgroup=cart.cgroup)
    wait_until_sampled(host, tmp_path, jvm.inner_pid)
    assert end(jvm, "segv") == -signal.SIGABRT
    (incident,) = wait_for(daemon.incidents, "the incident")
    assert (incident.id, incident.cause) == ("1", "died of SIGABRT")
    assert incident.jvm == f"Mortal (pid {jvm.inner_pid}) in shop/cart/app"
    died = time.time()
    daemon.process.kill()
    daemon.process.wait()

    daemon = Daemon(host, tmp_path, *limits)
    wait_for(lambda: daemon.metric("weft_repository_oldest_timestamp_seconds") > died, "newer chunks to be evicted")
    assert daemon.metric("weft_repository_incident_bytes") > 0
    assert [each.id for each in daemon.incidents("--pod", "shop/c*")] == ["1"]
    assert daemon.incidents("--pod", "shop/till") == daemon.incidents("--last", "1s") == []

    host.weft("dump", "--incident", "last", "-o", tmp_path / "crash.jfr")
    recording = assert_readers_agree(tmp_path / "crash.jfr")
    samples = recording.events("jdk.ExecutionSample")
    assert {sample.process.pid for sample in samples} == {jvm.inner_pid}
    assert any("Mortal.lastWork" in sample.names for sample in samples)
    assert [each.value for each in recording.events("weft.Setting") if each.name == "death"] == [incident.cause]
    assert "no incident 1 of pod shop/till" in host.weft("dump", "--incident=1", "--pod=shop/till", status=1).stderr


def test_each_end_gets_the_cause_that_its_parent_sees_or_is_no_incident(host, tmp_path):
    daemon = Daemon(host, tmp_path)
    done, stopped, killed, full = jvms = [mortal(host, tmp_path, "-XX:+ExitOnOutOfMemoryError") for _ in range(4)]
    no_jvm = host.start(busy("native"))
    wait_until_sampled(host, tmp_path, *(jvm.inner_pid for jvm in jvms))
    assert end(done, 0) == 0
    stopped.terminate()
    assert stopped.wait() == 128 + signal.SIGTERM
    no_jvm.kill()
    killed.kill()
    assert killed.wait() == -signal.SIGKILL
    assert end(full, "heap") == 3
    daemon.stop()
    assert {each.jvm: each.cause for each in daemon.incidents()} == {
        f"Mortal (pid {killed.inner_pid})": "killed by SIGKILL, sender unknown",
        f"Mortal (pid {full.inner_pid})": "exited with status 3",
    }


@pytest.mark.long
@pytest.mark.parametrize("jdk", JDK_VERSIONS)
def test_crashes_on_every_jdk_and_as_a_containers_first_process(host, tmp_path, jdk):
    daemon = Daemon(host, tmp_path)
    native, heap = (mortal(host, tmp_path, "-XX:+CrashOnOutOfMemoryError", jdk=jdk) for _ in range(2))
    wait_until_sampled(host, tmp_path, native.inner_pid, heap.inner_pid)
    assert end(native, "segv") == end(heap, "heap") == -signal.SIGABRT
    # The first process of a PID namespace ignores its own SIGABRT, so abort() goes on to harsher means.
    first = mortal(host, tmp_path, jdk=jdk, prefix=("unshare", "--pid", "--fork", "--mount-proc"))
    daemon.wait_for_samples(20)
    status = end(first, "segv")
    daemon.stop()
    causes = [each.cause for each in daemon.incidents()]
    of_first = {127: "exited with status 127", -signal.SIGSEGV: "died of SIGSEGV"}[status]
    assert causes == ["died of SIGABRT", "died of SIGABRT", of_first]


@pytest.mark.long
def test_a_full_disk_takes_new_samples_and_not_the_incident(host, tmp_path):
    host.run("sh", "-c", "mkdir /var/lib/weft && mount -t tmpfs -o size=8m,mode=700 small /var/lib/weft")
    daemon = Daemon(host, tmp_path, "-F", 99, "--chunk", "1s")
    jvm = mortal(host, tmp_path)
    wait_until_sampled(host, tmp_path, jvm.inner_pid)
    end(jvm, "segv")
    wait_for(daemon.incidents, "the incident")
    before = len(daemon.dump("--incident", 1).events("jdk.ExecutionSample"))
    host.start("bash", "-c", "while sleep 0.02; do cat /dev/zero >>/var/lib/weft/heap.hprof; done 2>/dev/null")
    daemon.wait_for_log("has no room")
    assert len(daemon.dump("--incident", 1).events("jdk.ExecutionSample")) == before > 0


def test_a_name_stays_text_in_the_list(host, tmp_path):
    # A JVM that another launcher starts is named after its executable.
    launcher = shutil.copy(java(), tmp_path / os.fsdecode(b"j\033[2J-with-a-long-name\xff"))
    libraries = java().parents[1] / "lib"
    daemon = Daemon(host, tmp_path)
    jvm = mortal(host, tmp_path, launcher=launcher, prefix=("env", f"LD_LIBRARY_PATH={libraries}"))
    wait_until_sampled(host, tmp_path, jvm.inner_pid)
    assert end(jvm, 7) == 7
    daemon.stop()
    (incident,) = daemon.incidents()
    assert re.match(r"j\\x1b\[2J-with-a-long-name\ufffd \(pid", incident.jvm) and "\033" not in daemon.log


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        (["dump", "--incidents", "3"], 2, "give --incident 3"),
        (["dump", "--incidents", "-o", "x.jfr"], 2, "only prints a list"),
        (["dump", "--incident", "3", "--until", "1h ago"], 2, "does not go with"),
        (["dump", "--incidents"], 1, "start weft daemon"),
        (["daemon", "--incident-size", "600m"], 2, "half of --max-size"),
    ],
)
def test_a_mistake_gets_advice(host, arguments, status, advice):
    assert advice in host.weft(*arguments, status=status).stderr
