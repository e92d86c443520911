"""One interface to weft and other profilers: each is a context manager that profiles a JVM and yields a Run."""

import contextlib
import functools
import resource
import signal
import subprocess
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from harness.building import built, native
from harness.running import read_until, recording, started
from harness.tools import jar


@dataclass
class Run:
    output: Path | None = None
    pid: int | None = None  # of the profiler's own process, if it has one outside the JVM


def cpu_ns(*pids):
    """The CPU time of processes so far, with that of threads that have ended."""
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids if pid)


def reaped_cpu_ns():
    """The CPU time of all the children that have been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


def attach(pid, *words):
    """Uses jattach, which is also what async-profiler's launcher, asprof, is built on."""
    subprocess.run(["jattach", str(pid), *map(str, words)], check=True, capture_output=True)


@functools.cache
def async_profiler_library():
    def extract(directory):
        with zipfile.ZipFile(jar("async-profiler")) as archive:
            archive.extract("linux-x64/libasyncProfiler.so", directory)

    return built("async-profiler", [jar("async-profiler")], extract) / "linux-x64" / "libasyncProfiler.so"


@contextlib.contextmanager
def nothing(pid, directory, hz):
    yield Run()


@contextlib.contextmanager
def empty_program(pid, directory, hz):
    with started(native("empty_sampler", "empty_sampler.c", flags=["-lbpf"]), hz, ready="sampling") as process:
        yield Run(pid=process.pid)


@contextlib.contextmanager
def weft(pid, directory, hz, flags=()):
    output = directory / "weft.jfr"
    with recording("-p", pid, "-F", hz, *flags, "-o", output) as process:
        yield Run(output, process.pid)


@contextlib.contextmanager
def async_profiler(pid, directory, hz, options=()):
    output = directory / "async-profiler.jfr"
    cpu = [f"event=cpu,interval={10**9 // hz}"] if hz else []
    load = ("load", async_profiler_library(), "true")
    attach(pid, *load, ",".join(["start", "quiet", *cpu, *options, "jfr", f"file={output}"]))
    yield Run(output)
    attach(pid, *load, "stop,quiet")


@contextlib.contextmanager
def jdk_recorder(pid, directory, hz):
    """The JDK's Flight Recorder with CPU samples only, at the nearest whole number of milliseconds."""
    output = directory / "jdk.jfr"
    settings = ["+jdk.ExecutionSample#enabled=true", f"+jdk.ExecutionSample#period={max(1, round(1000 / hz))}ms"]
    attach(pid, "jcmd", " ".join(["JFR.start name=bench settings=none", *settings]))
    yield Run(output)
    attach(pid, "jcmd", f"JFR.stop name=bench filename={output}")


@contextlib.contextmanager
def perf(pid, directory, hz):
    """perf copies stacks, as it must for code without frame pointers, but here neither unwinds nor symbolizes them."""
    output = directory / "perf.data"
    command = ["perf", "record", "-e", "cpu-clock", "-F", hz, "--call-graph=dwarf", "--no-buildid", "-p", pid]
    with started(*command, "-o", output, "--delay=1", stderr=subprocess.PIPE) as process:
        read_until(process.stderr, "Events enabled")
        yield Run(output, process.pid)
        process.send_signal(signal.SIGINT)
        process.communicate()
