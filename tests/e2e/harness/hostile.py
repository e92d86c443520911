"""Runs hostile processes that pose as JVMs, each in its own root, and checks that a recording survives them."""

import contextlib
import ctypes
import os
import re
import signal
import zlib
from pathlib import Path

from harness.building import native
from harness.puppet import agent_build_id
from harness.recording import load
from harness.running import read_until, wait_for, weft
from harness.sandbox import busy, sandbox
from harness.tools import ROOT, WEFT

HZ = 499
BYSTANDER_SAMPLES = 20
MOST_MEMORY_KB = 512 << 10
OUTSIDE = "/var/lib/outside"
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
IN_ALL_EVENTS = 0xFFF


def impostor_program():
    headers = "user/hotspot/vm_offsets.h", "agent/protocol.h", "tests/workloads/hostile/libjvm.h"
    version = zlib.crc32(b"".join((ROOT / header).read_bytes() for header in headers))
    flags = [f"-I{ROOT}", f"-I{ROOT}/user", f"-DREBUILT_WITH_HEADERS={version}"]
    libjvm = native("libjvm.so", "hostile/libjvm.c", flags=flags)
    build_id = "-DAGENT_BUILD_ID=" + ",".join(map(str, agent_build_id()))
    return native("impostor", "hostile/impostor.c", flags=[*flags, build_id, libjvm])


class Scene:
    def __init__(self, host, directory):
        self.host, self.output, self._log = host, directory / "out.jfr", directory / "weft.log"
        self._impostors, self._size_seen = [], 0
        self.outside = host.root / OUTSIDE[1:]
        (self.outside / "room").mkdir(parents=True)
        (self.outside / "door").symlink_to("room")

    def impostor(self, act, *arguments, files=()):
        """`.root` is its root directory from here, and `.root_path` the same within the sandbox."""
        root_path = f"/var/lib/root-{len(self._impostors)}"
        root = self.host.root / root_path[1:]
        (root / "tmp").mkdir(parents=True)
        for name, write in dict(files).items():
            write(root / name)
        process = self.host.start(impostor_program(), root_path, act, *arguments)
        process.said = read_until(process.stdout, "ready")
        process.root, process.root_path = root, root_path
        self._impostors.append(process)
        return process

    @property
    def log(self):
        return self._log.read_bytes().decode()

    def wait_for_log(self, pattern):
        wait_for(lambda: re.search(pattern, self.log) or self.weft.poll() is not None, repr(pattern))
        assert re.search(pattern, self.log), self.log

    @contextlib.contextmanager
    def _watching_outside(self):
        """inotify reports what is opened or changed. Following the symlink shows only in the link's access time."""
        libc, door = ctypes.CDLL(None), self.outside / "door"
        os.utime(door, (0, 0), follow_symlinks=False)
        with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
            assert libc.inotify_add_watch(events.fileno(), bytes(self.outside / "room"), IN_ALL_EVENTS) >= 0
            yield
            assert (events.read(4096), door.lstat().st_atime) == (None, 0), "weft has left an impostor's root"
            (door / "proof").touch()
            assert events.read(4096) and door.lstat().st_atime

    def _has_seen_the_bystander(self):
        assert self.weft.poll() is None, self.log
        if (size := self.output.stat().st_size) == self._size_seen:
            return False
        self._size_seen = size
        stacks = weft("report", "-e", "cpu", "--format=collapsed", self.output, status=None).stdout
        counts = re.findall(r";_start;.*;bystander\b.* (\d+)$", stacks, re.MULTILINE)
        return sum(map(int, counts)) >= BYSTANDER_SAMPLES

    @contextlib.contextmanager
    def recording(self, *flags):
        """Enters the block once the impostors are well into their acts. Afterwards `.recorded` is the recording."""
        bystander = busy("bystander")
        # A sanitized weft would keep 256 MB of what it has freed.
        environment = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=16"}
        command = WEFT, "record", "-a", "-F", HZ, "-o", self.output, *flags
        with self._watching_outside(), open(self._log, "w") as log:
            self.weft = self.host.start(*command, stderr=log, env=environment)
            self.wait_for_log("weft: recording")
            for process in self._impostors:
                print(file=process.stdin, flush=True)
            for process in self._impostors:
                read_until(process.stdout, "done")
            yield
            self.host.start(bystander)
            wait_for(self._has_seen_the_bystander, "whole stacks of the bystander")
            peak_kb = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.weft.pid}/status").read_text())[1])
            self.weft.send_signal(signal.SIGINT)
            assert self.weft.wait(timeout=60) == 0, self.log

        assert peak_kb < MOST_MEMORY_KB
        assert not CONTROLS.search(self.log), self.log
        self.recorded = load(self.output)
        stacks = [event.names for event in self.recorded.events("jdk.ExecutionSample")]
        whole = [names for names in stacks if {"_start", "bystander"} <= set(names)]
        assert len(whole) >= BYSTANDER_SAMPLES, (self.recorded.losses, self.log)

    def frames_of(self, process):
        """The names of the innermost frames of its samples."""
        samples = self.recorded.events("jdk.ExecutionSample")
        return {event.stack[0].full_name for event in samples if event.process.pid == process.inner_pid}


@contextlib.contextmanager
def hostile_scene(directory):
    with sandbox() as host:
        yield Scene(host, directory)
