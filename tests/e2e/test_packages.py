"""The main job from `make install`, the .deb and the tarball, all made from a clone of HEAD that is then deleted."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness.arm64 import cross_build, run_in_guest
from harness.building import built
from harness.guest import in_guest, shared_directory
from harness.puppet import COUNTERS, puppet, puppet_command
from harness.recording import load
from harness.running import read_until, started
from harness.sandbox import sandbox, service
from harness.tools import BUILD, ROOT

pytestmark = [pytest.mark.timeout(900), pytest.mark.skipif(not (ROOT / ".git").exists(), reason="nothing to clone")]

WORK = ["Heap.garbage 1024", "Puppet.sleep 100"]


def run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


@pytest.fixture(scope="module")
def git_env(tmp_path_factory):
    """The tests run as root, in a checkout that may be somebody else's."""
    settings = tmp_path_factory.mktemp("git") / "config"
    settings.write_text("[safe]\ndirectory = *\n")
    return {**os.environ, "GIT_CONFIG_GLOBAL": str(settings)}


@pytest.fixture(scope="module")
def commit(git_env):
    return run("git", "rev-parse", "HEAD", cwd=ROOT, env=git_env).strip()


def from_a_clone(name, commit, git_env, make):
    """Returns a directory with what `make(clone, directory)` has put there, and the packages."""

    def fill(directory):
        with tempfile.TemporaryDirectory() as clone:
            run("git", "clone", f"file://{ROOT}", clone, env=git_env)
            make(clone, directory)

    return built(name, [], fill, commit)


def reuse_objects(clone):
    """Compiling the same sources again would take a minute."""
    now = time.time()
    for path in [path for part in ("agent", "bpf", "generated", "release/user") for path in (BUILD / part).rglob("*")]:
        copy = clone / "build" / path.relative_to(BUILD)
        if path.suffix in (".o", ".d", ".c", ".h") and path.name != "version.h":
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.utime(shutil.copy(path, copy), (now, now))


@pytest.fixture(scope="module")
def products(commit, git_env):
    def make(clone, directory):
        if not run("git", "status", "--porcelain", cwd=ROOT, env=git_env):
            reuse_objects(Path(clone))
        run("make", "-j2", "install", f"DESTDIR={directory}", "PREFIX=/opt/weft", cwd=clone)
        run("make", "dist", cwd=clone)
        shutil.copytree(f"{clone}/build/dist", directory / "dist")

    return from_a_clone("packages", commit, git_env, make)


def only(directory, pattern):
    (path,) = directory.glob(pattern)
    return path


def assert_names(commit, version):
    assert commit.startswith(re.search(r"weft [\d.]+ \(([0-9a-f]{7,})\)", version)[1]), version


def assert_main_job(directory, weft, commit):
    """`weft` is a command that runs in `directory`."""
    assert_names(commit, run(*weft, "--version"))
    run(*weft, "record", "--all", "-F", 999, "--", *puppet_command(*COUNTERS, orders=WORK), cwd=directory)
    assert_reports(directory, weft)


def assert_has_the_work(path):
    recorded = load(path)
    for kind in "jdk.ExecutionSample", "jdk.ObjectAllocationSample":
        assert any({"Puppet.main", "Heap.garbage"} <= set(event.names) for event in recorded.events(kind)), kind


def assert_reports(directory, weft):
    assert_has_the_work(directory / "weft.jfr")
    assert "Heap.garbage" in run(*weft, "report", "weft.jfr", "-e", "alloc", cwd=directory)
    run(*weft, "report", "weft.jfr", "-o", "weft.html", cwd=directory)
    assert (directory / "weft.html").read_text().lower().startswith("<!doctype html>")


def test_make_install(tmp_path, products, commit):
    prefix = shutil.copytree(products / "opt/weft", tmp_path / "prefix")
    assert_main_job(tmp_path, [prefix / "bin/weft"], commit)
    assert "Usage: kubectl weft" in run(prefix / "bin/kubectl-weft", "--help")
    assert "\nExecStart=/opt/weft/bin/weft daemon" in (prefix / "lib/systemd/system/weft.service").read_text()


def test_an_export_knows_its_commit_even_inside_another_repository(tmp_path, commit, git_env):
    run("git", "init", tmp_path)
    run("sh", "-c", 'git archive HEAD | tar -x -C "$0"', tmp_path, cwd=ROOT, env=git_env)
    run("make", "build/generated/version.h", cwd=tmp_path)
    assert_names(commit, (tmp_path / "build/generated/version.h").read_text().replace('"', "weft "))


# Whatever dpkg changes is gone with the namespace, and systemctl only notes what it is asked.
THROWAWAY_SYSTEM = r"""
    mount -t tmpfs run /run
    for top in etc usr var; do
        mkdir /run/$top /run/$top.work
        mount -t overlay -o lowerdir=/$top,upperdir=/run/$top,workdir=/run/$top.work overlay /$top
    done
    mkdir -p /run/systemd/system
    rm -f /usr/sbin/policy-rc.d /usr/bin/systemctl
    printf '#!/bin/sh\necho "$@" >>/run/asked\n' >/usr/bin/systemctl && chmod +x /usr/bin/systemctl
    echo ready && read -r _
"""


def test_the_deb(tmp_path, products, commit):
    deb = only(products, "dist/weft_*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert re.search(r"libbpf1 \(>= ", depends) and "libmicrohttpd12" in depends

    with started("unshare", "--mount", "sh", "-ec", THROWAWAY_SYSTEM, ready="ready") as system:
        inside = ["nsenter", f"--mount=/proc/{system.pid}/ns/mnt", f"--wd={tmp_path}"]

        def dpkg(*arguments):
            """Returns what it asked of systemd."""
            run(*inside, "dpkg", "--no-triggers", *arguments)
            return run(*inside, "sh", "-c", "cat /run/asked && rm /run/asked")

        assert dpkg("--install", deb) == "--system daemon-reload\n"
        assert "try-restart weft.service" in dpkg("--install", deb)
        assert_main_job(tmp_path, [*inside, "/usr/bin/weft"], commit)
        assert "ExecStart=/usr/bin/weft daemon" in run(*inside, "cat", "/usr/lib/systemd/system/weft.service")
        assert run(*inside, "find", "/etc/systemd", "-name", "weft.service") == "", "the service was enabled"
        assert {"/usr/share/man/man1/weft.1.gz", "/usr/share/bash-completion/completions/weft"} < set(
            run(*inside, "dpkg", "--listfiles", "weft").splitlines()
        )
        assert "stop weft.service" in dpkg("--purge", "weft")
        assert run(*inside, "find", "/run/etc", "/run/usr", "-type", "f") == "/run/usr/bin/systemctl\n"


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not shutil.which("systemctl"), reason="the guest borrows this machine's systemd")
def test_the_deb_under_systemd(products):
    with shared_directory() as shared:
        in_guest("under_systemd", shutil.copy(only(products, "dist/weft_*.deb"), shared), shared, *service("Cart"))
        states = {step: set(state) for step, *state in map(str.split, (shared / "states").read_text().splitlines())}
        kept, left = ((shared / name).read_text() for name in ("kept", "left"))
        recording = load(shared / "dump.jfr")

    assert states["installed"] == {"inactive", "0", "disabled"}
    assert states["enabled"] & states["upgraded"] == {"active", "enabled"}, "it should run on, with another pid"
    assert {"inactive", "0"} <= states["removed"] and ".jfr" in kept
    assert states["purged"] == {"inactive", "0"} and left == ""
    assert any({"Cart.readPrices", "vfs_read"} <= set(each.names) for each in recording.events("jdk.ExecutionSample"))
    assert any("Cart.addItems" in each.names for each in recording.events("jdk.ObjectAllocationSample"))
    assert 300 * 2**20 in {each.cgroupLimit for each in recording.events("weft.Memory")}


def unpacked(tarball, directory):
    directory.mkdir(parents=True)
    run("tar", "-xf", tarball, "--strip-components=1", "-C", directory)
    return directory


def test_the_tarball_on_a_host_without_any_library(tmp_path, products, commit):
    """But for a C library that is of no use, as musl or an old glibc would be."""
    root = tmp_path / "root"
    unpacked(only(products, "dist/*.tar.gz"), root / "opt/weft 1")
    for name in "proc", "sys", "lib":
        (root / name).mkdir()
    (root / "lib/libc.so.6").write_text("not this one")
    (root / "weft").symlink_to("opt/weft 1/bin/weft")
    script = 'mount --rbind /proc "$0/proc" && mount --rbind /sys "$0/sys" && exec chroot "$0" /weft "$@"'
    weft = ["unshare", "--mount", "sh", "-c", script, root]

    assert_names(commit, run(*weft, "--version"))
    with puppet(*COUNTERS) as jvm, started(*weft, "record", "-p", jvm.pid, "--all", "-F", 999, stderr=-1) as collector:
        read_until(collector.stderr, "weft: recording")
        for order in WORK:
            jvm(order)
        jvm.finish()
        assert collector.wait() == 0
    assert_reports(root, weft)


def test_the_tarball_s_daemon_finds_the_libraries_that_it_loads_late(tmp_path, products):
    top = unpacked(only(products, "dist/*.tar.gz"), tmp_path / "weft")
    with sandbox() as host:
        daemon = host.start(top / "bin/weft", "daemon", "--listen", "0", stderr=subprocess.PIPE)
        assert "weft: serving" in read_until(daemon.stderr, "weft: recording")
        assert Path(f"/proc/{daemon.pid}/comm").read_text() == "weft\n"
        files = set(re.findall(r"/.*\.so.*", Path(f"/proc/{daemon.pid}/maps").read_text()))
    assert {f"{top}/lib/weft/{name}" for name in ("libc.so.6", "libmicrohttpd.so.12", "libgnutls.so.30")} < files


def test_the_tarball_leaves_a_command_s_environment_alone_and_has_its_notices(tmp_path, products):
    top = unpacked(only(products, "dist/*.tar.gz"), tmp_path / "weft")
    seen = run(top / "bin/weft", "record", "/usr/bin/env", cwd=tmp_path, env={"A": "b"}).splitlines()
    assert [line for line in seen if not line.startswith("JAVA_TOOL_OPTIONS=")] == ["A=b"]

    names = {path.name for path in (top / "lib/weft").glob("lib*.so.*")}
    packages = {
        listing.name.partition(":")[0]
        for listing in Path("/var/lib/dpkg/info").glob("*:*.list")
        if names & set(re.findall(r"^(?:/usr)?/lib/\w+-linux-gnu/([^/\n]+)$", listing.read_text(), re.MULTILINE))
    }
    assert {"libc6", "libcurl4"} < packages
    for package in packages:
        assert (top / f"share/doc/weft/third-party/{package}.copyright").stat().st_size


@pytest.mark.long
def test_lintian_finds_no_error(products):
    run("bash", "-c", ". scripts/common.sh && install_debian lintian", cwd=ROOT)
    run("lintian", "--allow-root", "--fail-on", "error", only(products, "dist/weft_*.deb"))


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_both_packages_for_arm64():
    cross_build("dist")
    dist = BUILD / "arm64/dist"
    assert "libbpf1" in run("dpkg-deb", "--field", only(dist, "*_arm64.deb"), "Depends")
    with shared_directory() as shared:
        run("dpkg-deb", "--extract", only(dist, "*_arm64.deb"), shared / "deb")
        unpacked(only(dist, "*-aarch64.tar.gz"), shared / "tarball")
        flags = "-XX:+UseSerialGC", *COUNTERS
        jvm = shlex.join(["java", *map(str, puppet_command(*flags, orders=["Heap.garbage 128"])[1:])])
        script = f"""
            {shared}/deb/usr/bin/weft record -o deb.jfr -F 499 --alloc -- {jvm}
            {shared}/tarball/bin/weft record -o tarball.jfr -F 499 --alloc -- {jvm}
            {shared}/deb/usr/bin/weft report tarball.jfr --top 10 >deb.txt
            {shared}/tarball/bin/weft report deb.jfr --top 10 >tarball.txt
        """
        directory = run_in_guest(script, "--steady", "--timeout", "3000")
    for name in "deb", "tarball":
        assert_has_the_work(directory / f"{name}.jfr")
        assert "Heap.garbage" in (directory / f"{name}.txt").read_text()
