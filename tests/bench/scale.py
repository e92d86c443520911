"""Measures how weft's cost grows with the load: scale.py [MEASURE...]

CPU is that of weft's process. Memory is what its cgroup is charged, including BPF maps and rings but not the page
cache. Whole-host recordings run in a PID namespace of their own.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.building import built  # noqa: E402
from harness.recording import load  # noqa: E402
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
def measured_weft(host, directory, *flags):
    """Starts weft. Yields a function that runs some work and returns weft's CPU seconds, the wall seconds and MiB."""
    cgroup = host.cgroup(f"weft-{time.monotonic_ns()}", "memory")
    with host.recording(*flags, "-o", directory / "scale.jfr", prefix=joining(cgroup)) as process:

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


def depth(host, directory):
    jvm = bench_jvm(start=host.start)
    for frames in (100, 1000):
        with measured_weft(host, directory, "-p", jvm.inner_pid, "-F", 999) as during:
            during(spinning(jvm, frames, 1))
            row(f"{frames} frames, 999 Hz", *during(spinning(jvm, frames, 3)), hz=999)


def threads(host, directory):
    for count in (500, 5000):
        jvm = bench_jvm(start=host.start)
        ask(jvm, f"park 0 {count}")
        with measured_weft(host, directory, "-p", jvm.inner_pid, "--wall", "--offcpu") as during:
            during(spinning(jvm, 100, 2))
            row(f"{count} parked threads, `--wall --offcpu`", *during(spinning(jvm, 100, 5)))


def stacks(host, directory):
    """Nearly every sample of javac has a stack of its own, so ten times the rate is ten times the stacks."""
    write_sources(directory)
    jvm = bench_jvm(start=host.start)
    ask(jvm, f"compile 0 300 {directory}")
    for hz in (99, 999):
        with measured_weft(host, directory, "-p", jvm.inner_pid, "-F", hz, "--alloc", "--live") as during:
            during(lambda: ask(jvm, f"compile 0 60 {directory}"))
            row(f"javac, {hz} Hz, `--alloc --live`", *during(lambda: ask(jvm, f"compile 0 100 {directory}")), hz=hz)


def duration(host, directory):
    write_sources(directory)
    jvm = bench_jvm(start=host.start)
    ask(jvm, f"compile 0 100 {directory}")
    with measured_weft(host, directory, "-p", jvm.inner_pid, "-F", 999, "--chunk=1s") as during:
        for part in range(1, 11):
            figures = during(lambda: ask(jvm, f"compile 0 40 {directory}"))
            if part in (1, 10):
                row(f"javac, 999 Hz, chunks of 1 s, part {part} of 10", *figures, hz=999)


def processes(host, directory):
    """Each JVM in turn runs javac, so that weft has to cache the code of all of them."""
    write_sources(directory, 2)
    jvms = []

    def compile_in_each():
        for jvm in jvms:
            ask(jvm, f"compile 0 5 {directory}")

    for jvm_count, others in ((2, 98), (18, 882)):
        jvms += [bench_jvm("-XX:TieredStopAtLevel=1", start=host.start, heap="128m") for _ in range(jvm_count)]
        host.start(
            "bash", "-c", f"for ((i = 0; i < {others}; i++)); do sleep 600 & done; echo ready; wait", ready="ready"
        )
        with measured_weft(host, directory, "-a", "-F", 99) as during:
            figures = during(compile_in_each)
            row(f"{len(jvms)} JVMs among {50 * len(jvms)} processes, `-a`", *figures)


def daemon(host, directory):
    """Every CPU is kept busy by Java: in a steady loop 100 frames deep, and then by javac, which is measured in the
    daemon's first minute and in its third."""
    write_sources(directory)
    for title, order, parts in (
        ("a steady loop", f"pause 100 {10**12}", [20]),
        ("javac", f"compile 0 100000 {directory}", [60] * 3),
    ):
        jvms = [bench_jvm(start=host.start) for _ in range(os.cpu_count())]
        for jvm in jvms:
            print(f"compile 0 {400 * ('javac' in title)} {directory}\n{order}", file=jvm.stdin, flush=True)
        for jvm in jvms:
            jvm.stdout.readline()
        process = host.start(WEFT, "daemon", "--repository", directory / title, "--listen=127.0.0.1:0")
        time.sleep(2)
        for number, seconds in enumerate(parts, 1):
            before = cpu_ns(process.pid)
            time.sleep(seconds)
            if number in (1, len(parts)):
                share = (cpu_ns(process.pid) - before) / 1e9 / seconds
                print(
                    f"| the daemon, 19 Hz, {len(jvms)} CPUs busy with {title}, part {number} | {share:.2%} | | |",
                    flush=True,
                )
        for each in (process, *jvms):
            each.kill()


def many_symbols(count=1_000_000):
    """A program that spins for a second, and has a symbol table like a browser's."""

    def make(out):
        functions = "".join(f".type f{n:040}, %function\nf{n:040}: ret\n.size f{n:040}, 1\n" for n in range(count))
        (out / "functions.s").write_text(f'.text\n{functions}.section .note.GNU-stack,"",%progbits\n')
        (out / "main.c").write_text("#include <time.h>\nint main(void) { while (clock() < CLOCKS_PER_SEC / 4); }\n")
        subprocess.run(["gcc", "main.c", "functions.s", "-o", "many_symbols"], cwd=out, check=True)

    return built("many_symbols", [], make, count) / "many_symbols"


def slow_steps(host, directory):
    """Checks that slow work does not make weft lose samples. One thread produces as many samples as 100 CPUs would,
    into a ring that fills as fast as a large host's. Meanwhile weft meets a large symbol table, a JVM that never
    answers an attach, and an output that blocks."""
    hz, large = 9999, many_symbols()
    busy, deaf = bench_jvm(start=host.start), bench_jvm(start=host.start)
    os.mkfifo(directory / "never")
    host.start("jattach", deaf.inner_pid, "load", directory / "never", "true")  # keeps its attach listener waiting
    os.mkfifo(directory / "pipe")
    with open(directory / "slow.jfr", "wb") as copy:
        reader = host.start("cat", directory / "pipe", stdout=copy)
    with host.recording("-a", "-F", hz, "--alloc", "--ring-size=16m", "--chunk=1s", "-o", directory / "pipe") as weft:
        os.kill(reader.pid, signal.SIGSTOP)
        before = cpu_ns(busy.pid)
        print(f"pause 100 {6 * 10**9}", file=busy.stdin, flush=True)
        time.sleep(2)
        host.run(large)
        busy.stdout.readline()
        ran_ns = cpu_ns(busy.pid) - before
        os.kill(reader.pid, signal.SIGCONT)
    samples = load(directory / "slow.jfr").events("jdk.ExecutionSample")
    own = sum("Bench.pause" in sample.names for sample in samples)
    print(f"\n{weft.log}{own:,} samples of the busy thread, which ran for {ran_ns * hz / 1e9:,.0f} intervals")


MEASURES = {measure.__name__: measure for measure in (depth, threads, stacks, duration, processes, daemon, slow_steps)}

if __name__ == "__main__":
    print("| | of a core | per sample | memory |\n|---|---|---|---|")
    for name in sys.argv[1:] or MEASURES:
        with tempfile.TemporaryDirectory() as scratch, sandbox() as own_host:
            MEASURES[name](own_host, Path(scratch))
