"""What each feature needs, as docs/security.md says, and who can read what weft writes."""

import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.daemon import Daemon
from harness.guest import in_guest
from harness.public import NOBODY, public_command, public_directory
from harness.puppet import AGENT_RUNS, bytes_by_method, final_snapshot, puppet_from
from harness.recording import load
from harness.running import read_until, started, weft
from harness.sandbox import busy, sandbox, service
from harness.tools import ROOT

OPEN_UMASK = "sh", "-c", 'umask 0 && exec "$@"', "-"
AGENT_ONLY = "-F", "0", "--alloc", "--live"


@pytest.fixture
def public():
    with public_directory() as directory:
        yield directory


def owner_and_mode(path):
    return path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)


def assert_has_garbage_and_survivors(path):
    recorded = load(path)
    assert bytes_by_method(recorded.events("jdk.ObjectAllocationSample"))["garbage"] > 0
    assert bytes_by_method(final_snapshot(recorded))["huge"] > 0
    assert owner_and_mode(path) == (54321, 0o600)


ORDERS = "Heap.garbage 32", "Heap.mix 16 16384 4194304 1", "Puppet.collect"


def test_a_user_records_their_running_jvm_without_privilege(public):
    with puppet_from(*NOBODY, *public_command(public), cwd=public) as jvm:
        command = *NOBODY, *OPEN_UMASK, public / "weft", "record", "--verbose", *AGENT_ONLY, "-p", jvm.pid
        with started(*command, stderr=subprocess.PIPE, cwd=public) as collector:
            read_until(collector.stderr, AGENT_RUNS)
            for order in ORDERS:
                jvm(order)
            jvm.finish()
            assert collector.wait() == 0
    assert_has_garbage_and_survivors(public / "weft.jfr")


def test_a_user_records_a_command_without_privilege(public):
    user = *NOBODY, "env", f"XDG_CACHE_HOME={public}/cache", *OPEN_UMASK
    command = *user, public / "weft", "record", *AGENT_ONLY, "--", *public_command(public), *ORDERS
    subprocess.run(command, cwd=public, check=True, stdout=subprocess.DEVNULL)
    assert_has_garbage_and_survivors(public / "weft.jfr")
    # Whoever could change the library could run code in the user's JVMs.
    kept = [public / "cache", *(public / "cache").rglob("*")]
    assert len(kept) == 4 and not any(path.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH) for path in kept)


@pytest.mark.parametrize("there_before", [False, True])
def test_recordings_reports_and_the_repository_are_private_whatever_the_umask(tmp_path, there_before):
    names = "r.jfr", "direct.html", "dump.jfr", "r.html", "r.collapsed", "r.pb.gz", "r.txt", "diff.txt"
    recorded, direct, dump, *reports, diff = outputs = [tmp_path / name for name in names]
    with sandbox() as host:
        repository = host.root / "var/lib/weft"
        for path in outputs if there_before else ():
            path.touch()
            path.chmod(0o666)
        if there_before:
            repository.mkdir(0o755)
        daemon = Daemon(host, tmp_path, prefix=OPEN_UMASK)
        for path in recorded, direct:
            host.weft("record", "-o", path, "--", busy("work"), 100, umask=0)
        daemon.stop()
        host.weft("dump", "-o", dump, umask=0)
        assert {owner_and_mode(path) for path in repository.iterdir()} == {(0, 0o600)}
        assert there_before or owner_and_mode(repository) == (0, 0o700)
    for path in reports:
        weft("report", recorded, "-o", path, umask=0)
    weft("diff", recorded, dump, "-o", diff, umask=0)
    assert {path.name: owner_and_mode(path) for path in outputs} == dict.fromkeys(names, (0, 0o600))


def sampled(event, name):
    return lambda recorded: any(name in each.names for each in recorded.events(event))


SAMPLING = {"BPF", "PERFMON"}
JAVA_FRAMES = sampled("jdk.ExecutionSample", "Heap.garbage")
# Each is weft's user, the JVM's, the capabilities, the flags, and what shows that it works.
NEEDS = {
    "cpu": (54321, 54321, SAMPLING, (), JAVA_FRAMES),
    "waits": (54321, 54321, SAMPLING, ("--wall", "--offcpu"), sampled("weft.OffCpu", "Puppet.main")),
    "counter": (54321, 54321, SAMPLING, ("-e", "page-faults"), sampled("weft.PerfSample", "Heap.garbage")),
    "kernel names": (54321, 54321, SAMPLING | {"SYSLOG"}, ("--offcpu",), sampled("weft.OffCpu", "schedule")),
    "tracepoint": (0, 0, {"SYS_ADMIN"}, ("-e", "syscalls:sys_enter_write"), sampled("weft.PerfSample", "Puppet.main")),
    "uprobe": (
        54321,
        54321,
        {"SYS_ADMIN", "LEASE"},
        ("-e", "uprobe:libc.so.6:write"),
        sampled("weft.PerfSample", "Puppet.main"),
    ),
    "another user": (54321, 1000, SAMPLING | {"SYS_PTRACE"}, (), JAVA_FRAMES),
    "another user's agent": (
        0,
        1000,
        {"SYS_PTRACE", "DAC_READ_SEARCH", "SETUID", "SETGID"},
        AGENT_ONLY,
        sampled("jdk.ObjectAllocationSample", "Heap.garbage"),
    ),
}


def with_only(user, capabilities):
    only = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    sets = (f"--{which}={only}" for which in ("bounding-set", "inh-caps", "ambient-caps"))
    return "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *sets


def works(public, user, owner, capabilities, flags, shows):
    directory = public / "-".join(["with", *sorted(capabilities)])
    directory.mkdir()
    directory.chmod(0o777)
    with puppet_from(*with_only(owner, ()), *public_command(public), cwd=public) as jvm:
        command = *with_only(user, capabilities), public / "weft", "record", "-p", jvm.pid, *flags
        with started(*command, stderr=subprocess.PIPE, cwd=directory) as collector:
            if not any("weft: recording" in line for line in collector.stderr):
                return False
            jvm("Heap.garbage", 2048)
            jvm("Heap.garbage", 1)
            collector.send_signal(signal.SIGINT)
            assert collector.wait() == 0
    return shows(load(directory / "weft.jfr"))


@pytest.mark.long
@pytest.mark.parametrize("feature", NEEDS)
def test_a_feature_needs_its_capabilities_and_no_others(public, feature):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("what perf events and kallsyms need depends on perf_event_paranoid")
    user, owner, needed, flags, shows = NEEDS[feature]
    assert works(public, user, owner, needed, flags, shows)
    assert [name for name in needed if works(public, user, owner, needed - {name}, flags, shows)] == []


def daemonset_capabilities():
    daemonset = yaml.safe_load((ROOT / "deploy/kubernetes/daemonset.yaml").read_text())
    [container] = daemonset["spec"]["template"]["spec"]["containers"]
    return set(container["securityContext"]["capabilities"]["add"])


def record_another_user(capabilities, directory):
    confined = "prlimit", "--memlock=65536", *with_only(0, capabilities), "--no-new-privs"
    *jvm, classes, main_class = service("Cart")
    with sandbox() as host:
        host.run("cp", "-r", classes, "/var/lib/cart")
        # The checkout may lie in a directory that this user cannot enter.
        user = ("env", "--chdir=/", "setpriv", "--reuid=1000", "--regid=1000", "--clear-groups")
        host.start(*user, *jvm, "/var/lib/cart", main_class, ready="ready")
        daemon = Daemon(host, directory, "-F", 199, "--alloc=64k", prefix=confined)
        daemon.wait_for_samples(60)
        daemon.wait_for_samples(1, "alloc")
        daemon.stop()
        return daemon.dump()


def test_the_daemonsets_capabilities_are_enough_for_another_users_jvm(tmp_path):
    recording = record_another_user(daemonset_capabilities(), tmp_path)
    assert any({"Cart.readPrices", "vfs_read"} <= set(each.names) for each in recording.events("jdk.ExecutionSample"))
    assert any("Cart.addItems" in each.names for each in recording.events("jdk.ObjectAllocationSample"))


def test_the_unit_has_the_daemonsets_capabilities():
    assert set(re.findall(r"CAP_(\w+)", (ROOT / "deploy/weft.service").read_text())) == daemonset_capabilities()


def test_another_user_s_file_is_not_written_since_it_would_stay_open_to_all(public):
    theirs = public / "theirs.jfr"
    theirs.touch()
    theirs.chmod(0o666)
    command = [*NOBODY, public / "weft", "record", "-F", "0", "--lock", "-o", theirs, "--", "true"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot be made private" in result.stderr and not theirs.read_bytes()


@pytest.mark.long
def test_sudo_can_write_again_what_it_has_handed_over():
    in_guest("twice_under_sudo")
