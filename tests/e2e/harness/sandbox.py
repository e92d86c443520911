"""A sandbox that stands in for a host, so that `weft record -a` and the daemon see only what a test starts.

It is a PID namespace with its own /proc, empty /var/log and /var/lib, and cgroups that are removed with it.
"""

import contextlib
import ctypes
import os
import secrets
import uuid
from pathlib import Path
from typing import NamedTuple

from harness.building import java_classes, native
from harness.running import recording, started, wait_for, weft
from harness.tools import java

CLONE_NEWPID = 0x20000000
SET_UP = "mount -t tmpfs log /var/log && mount -t tmpfs lib /var/lib && echo ready && while read -r; do :; done"
OWN_PID_NAMESPACE = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")


def busy(function):
    """Builds a program called `function`, which spends its time in a function of the same name. See busy.c."""
    return native(function, "busy.c", flags=[f"-DWORK={function}"])


def service(main_class, *flags):
    """The command for Cart or Till."""
    classes = java_classes("Cart.java", "Till.java")
    return [java(), "-Xmx64m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", *flags, "-cp", classes, main_class]


def cgroup_mount(controller=None):
    """Where a v1 controller is mounted, or else cgroup v2."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    v1 = [point for _, point, kind, options, *_ in mounts if kind == "cgroup" and controller in options.split(",")]
    return Path((v1 or [point for _, point, kind, *_ in mounts if kind == "cgroup2"])[0])


def joining(cgroup):
    """A command prefix that runs the command in `cgroup`."""
    return ("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup) if cgroup else ()


class Pod(NamedTuple):
    uid: str
    container_id: str
    cgroup: Path


class Sandbox:
    def __init__(self, stack):
        self._stack = stack
        self._name = f"weft-test-{secrets.token_hex(6)}"
        self._cgroups = []
        stack.callback(self._remove_cgroups)
        keeper = stack.enter_context(started(*OWN_PID_NAMESPACE, "bash", "-c", SET_UP, ready="ready"))
        self._pid_namespace = f"/proc/{keeper.pid}/ns/pid_for_children"
        self._mounts = ("nsenter", f"--mount=/proc/{keeper.pid}/ns/mnt", f"--wd={os.getcwd()}")
        self.root = Path(f"/proc/{keeper.pid}/root")

    @contextlib.contextmanager
    def _forking_inside(self):
        """Makes children start in the sandbox's PID namespace. nsenter would fork again, and not forward signals."""
        setns = ctypes.CDLL(None).setns
        with open(self._pid_namespace) as inner, open("/proc/self/ns/pid") as own:
            assert setns(inner.fileno(), CLONE_NEWPID) == 0
            try:
                yield
            finally:
                setns(own.fileno(), CLONE_NEWPID)

    def start(self, *command, cgroup=None, **options):
        """As harness.running.started, until the sandbox ends. `.inner_pid` is its pid in the sandbox."""
        with self._forking_inside():
            process = self._stack.enter_context(started(*self._mounts, *joining(cgroup), *command, **options))
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.inner_pid = int(status.partition("NSpid:")[2].split()[1])
        return process

    def run(self, *command, **options):
        """Runs a command to its end, and returns its pid in the sandbox."""
        process = self.start(*command, **options)
        assert process.wait() == 0
        return process.inner_pid

    def weft(self, *arguments, **options):
        with self._forking_inside():
            return weft(*arguments, prefix=self._mounts, **options)

    @contextlib.contextmanager
    def recording(self, *arguments, prefix=()):
        with contextlib.ExitStack() as stack:
            with self._forking_inside():
                process = stack.enter_context(recording(*arguments, prefix=(*self._mounts, *prefix)))
            yield process

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def cgroup(self, path, controller=None):
        """Creates a cgroup. On v1 it lies below this process's, whose limits thus still hold."""
        directory = cgroup_mount(controller)
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if controller in line.split(":")[1].split(","):
                directory /= line.split(":", 2)[2].lstrip("/")
        for name in (self._name, *Path(path).parts):
            if controller and (directory / "cgroup.subtree_control").exists():
                (directory / "cgroup.subtree_control").write_text(f"+{controller}")
            directory /= name
            if directory not in self._cgroups:
                directory.mkdir()
                self._cgroups.append(directory)
        return directory

    def pod(self, namespace, name, container="app", controller=None):
        """Creates the files and cgroups that a kubelet with the systemd driver makes for a pod with one container."""
        uid, container_id = str(uuid.uuid4()), secrets.token_hex(32)
        logs = f"/var/log/pods/{namespace}_{name}_{uid}/{container}/0.log"
        self.write(logs, "")
        (self.root / "var/log/containers").mkdir(exist_ok=True)
        link = f"{name}_{namespace}_{container}-{container_id}"[:251]
        (self.root / f"var/log/containers/{link}.log").symlink_to(logs)
        path = f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/cri-containerd-{container_id}.scope"
        return Pod(uid, container_id, self.cgroup(path, controller))

    def _remove_cgroups(self):
        def removed(directory):
            with contextlib.suppress(OSError):
                directory.rmdir()
            return not directory.exists()

        for directory in reversed(self._cgroups):
            wait_for(lambda directory=directory: removed(directory), f"{directory} to empty")


@contextlib.contextmanager
def sandbox():
    with contextlib.ExitStack() as stack:
        yield Sandbox(stack)
