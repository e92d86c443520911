"""How the collector's cost grows: scale.py [MEASURE...]

CPU is the collector's, and memory what its cgroup is charged, BPF maps and rings included and page cache not.
Whatever records the whole host does so in a PID namespace of its own.
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.sandbox import joining, sandbox  # noqa: E402
from harness.tools import WEFT  # noqa: E402
from profilers import cpu_ns  # noqa: E402
from workloads import ask, bench_jvm, write_sources  # noqa: E402

MIB = 1 << 20


def charged(cgroup):
    stat = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())
    usage, cache = ("memory.current", "file") if "file" in stat else ("memory.usage_in_bytes", "cache")
    return (int((cgroup / usage).read_text()) - int(stat[cache])) / MIB


@contextlib.contextmanager
def collector(host, folder, *flags):
    """Yields a function that runs some work, and returns the collector's CPU seconds, the wall seconds and its MiB."""
    cgroup = host.cgroup(f"collector-{time.monotonic_ns()}", "memory")
    with host.recording(*flags, "-o", folder / "scale.jfr", prefix=joining(cgroup)) as process:

        def during(work):
            before, began = cpu_ns(process.pid), time.monotonic()
            work()
            return (cpu_ns(process.pid) - before) / 1e9, time.monotonic() - began, charged(cgroup)

        yield during


def row(title, cpu, wall, mib, hz=None):
    per_sample = f"{cpu / (wall * hz) * 1e6:.1f} µs" if hz else ""
    print(f"| {title} | {cpu / wall:.2%} | {per_sample} | {mib:.0f} MiB |", flush=True)


def spinning(jvm, depth, seconds):
    return lambda: ask(jvm, f"pause {depth} {seconds * 10**9}")


def depth(host, folder):
    jvm = bench_jvm(start=host.start)
    for frames in (100, 1000):
        with collector(host, folder, "-p", jvm.inner_pid, "-F", 999) as during:
            during(spinning(jvm, frames, 1))
            row(f"{frames} frames, 999 Hz", *during(spinning(jvm, frames, 3)), hz=999)


def threads(host, folder):
    for count in (500, 5000):
        jvm = bench_jvm(start=host.start)
        ask(jvm, f"park 0 {count}")
        with collector(host, folder, "-p", jvm.inner_pid, "--wall", "--offcpu") as during:
            during(spinning(jvm, 100, 2))
            row(f"{count} parked threads, `--wall --offcpu`", *during(spinning(jvm, 100, 5)))


def stacks(host, folder):
    """Nearly every sample of javac has a stack of its own, so ten times the rate is ten times the stacks."""
    write_sources(folder)
    jvm = bench_jvm(start=host.start)
    ask(jvm, f"compile 0 300 {folder}")
    for hz in (99, 999):
        with collector(host, folder, "-p", jvm.inner_pid, "-F", hz, "--alloc", "--live") as during:
            during(lambda: ask(jvm, f"compile 0 60 {folder}"))
            row(f"javac, {hz} Hz, `--alloc --live`", *during(lambda: ask(jvm, f"compile 0 100 {folder}")), hz=hz)


def duration(host, folder):
    write_sources(folder)
    jvm = bench_jvm(start=host.start)
    ask(jvm, f"compile 0 100 {folder}")
    with collector(host, folder, "-p", jvm.inner_pid, "-F", 999, "--chunk=1s") as during:
        for part in range(1, 11):
            figures = during(lambda: ask(jvm, f"compile 0 40 {folder}"))
            if part in (1, 10):
                row(f"javac, 999 Hz, chunks of 1 s, part {part} of 10", *figures, hz=999)


def processes(host, folder):
    """Each JVM in turn runs javac, so that the collector comes to know them all."""
    write_sources(folder, 2)
    jvms = []

    def compile_in_each():
        for jvm in jvms:
            ask(jvm, f"compile 0 5 {folder}")

    for jvm_count, others in ((2, 98), (18, 882)):
        jvms += [bench_jvm("-XX:TieredStopAtLevel=1", start=host.start, heap="128m") for _ in range(jvm_count)]
        host.start(
            "bash", "-c", f"for ((i = 0; i < {others}; i++)); do sleep 600 & done; echo ready; wait", ready="ready"
        )
        with collector(host, folder, "-a", "-F", 99) as during:
            figures = during(compile_in_each)
            row(f"{len(jvms)} JVMs among {50 * len(jvms)} processes, `-a`", *figures)


def daemon(host, folder):
    """Every CPU is kept busy by Java, 100 frames deep."""
    jvms = [bench_jvm(start=host.start) for _ in range(os.cpu_count())]
    for jvm in jvms:
        print(f"pause 100 {25 * 10**9}", file=jvm.stdin, flush=True)
    process = host.start(WEFT, "daemon", "--repository", folder / "repository", "--listen=127.0.0.1:0")
    time.sleep(4)
    before, began = cpu_ns(process.pid), time.monotonic_ns()
    time.sleep(20)
    share = (cpu_ns(process.pid) - before) / (time.monotonic_ns() - began)
    print(f"| the daemon, 19 Hz, {len(jvms)} busy CPUs | {share:.2%} | | |", flush=True)


MEASURES = {measure.__name__: measure for measure in (depth, threads, stacks, duration, processes, daemon)}

if __name__ == "__main__":
    print("| | of a core | per sample | memory |\n|---|---|---|---|")
    for name in sys.argv[1:] or MEASURES:
        with tempfile.TemporaryDirectory() as scratch, sandbox() as own_host:
            MEASURES[name](own_host, Path(scratch))
