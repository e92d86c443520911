"""What weft costs, beside its peers in the same run: cost.py [--rounds=N] [MEASURE...]

Needs root and an otherwise idle machine. Every figure counts BPF, the agent and the collector.
"""

import argparse
import contextlib
import select
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from operator import add
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import profilers  # noqa: E402
from harness.building import native  # noqa: E402
from harness.recording import jfr_tool  # noqa: E402
from harness.running import read_until, recording, started  # noqa: E402
from harness.scripted import tool  # noqa: E402
from harness.tomcat import load_for, tomcat  # noqa: E402
from profilers import cpu_ns, reaped_cpu_ns  # noqa: E402
from tables import interleaved, less, show  # noqa: E402
from workloads import ask, bench_jvm, write_sources  # noqa: E402

NONE = {"none": profilers.nothing}
RIVALS = {"weft": profilers.weft, "async-profiler": profilers.async_profiler}
OTHERS = {"JDK recorder": profilers.jdk_recorder, "perf record": profilers.perf}
MIB = 1 << 20


def rivals(flags, options):
    return {
        "weft": partial(profilers.weft, flags=flags),
        "async-profiler": partial(profilers.async_profiler, options=options),
    }


def count_of(event, path):
    return int(next(line.split()[1] for line in jfr_tool("summary", path).splitlines() if f" {event} " in line))


def status_bytes(pid, *fields):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.split(":")[0] in fields)


def pause(folder, rounds):
    """A thread spins on the clock and takes the median gap. At 1,999 Hz, samples far outnumber the kernel's ticks."""
    variants = {**RIVALS, "empty BPF program": profilers.empty_program, "perf record": profilers.perf}
    with bench_jvm() as jvm:
        ask(jvm, f"pause 100 {10**9}")

        def measure(profiler):
            with profiler(jvm.pid, folder, 1999):
                ask(jvm, f"pause 100 {10**9 // 2}")  # each profiler's first samples fill its caches
                return {
                    f"pause per sample, {depth} frames deep, µs": ask(jvm, f"pause {depth} {10**9 // 2}") / 1000
                    for depth in (100, 20, 1000)
                }

        show(interleaved(rounds, variants, measure))


def javac(folder, rounds):
    """The CPU time that the same compilations take with a profiler and without, over the samples that they give. To
    that comes all that is spent on naming and writing them, from the first sample until the file is finished: in a
    collector, or in the JVM as the profiler stops. The rate is high, so that the difference stands out."""
    hz, times = 4999, 150
    write_sources(folder)
    with bench_jvm() as jvm:
        ask(jvm, f"compile 0 1000 {folder}")

        def measure(profiler):
            with profiler(jvm.pid, folder, hz) as run:
                started_up = cpu_ns(run.collector)
                working = ask(jvm, f"compile 0 {times} {folder}")
                jvm_before, reaped_before = cpu_ns(jvm.pid), reaped_cpu_ns()
            writing = reaped_cpu_ns() - reaped_before - started_up if run.collector else cpu_ns(jvm.pid) - jvm_before
            figures = {"working": working, "samples": working * hz / 1e9}
            written = figures["samples"]
            if run.output and run.output.suffix == ".jfr":
                written = count_of("jdk.ExecutionSample", run.output)  # with those of the JVM's own threads
                figures["file size per sample, bytes"] = run.output.stat().st_size / written
            if profiler is profilers.async_profiler:
                with run.output.open("rb") as theirs:
                    ours = subprocess.run([tool("rewrite")], stdin=theirs, capture_output=True, check=True).stdout
                figures["rewritten"] = len(ours) / written
            return {**figures, "writing": writing / written / 1000 if run.output else 0}

        variants = {**RIVALS, "empty BPF program": profilers.empty_program, "perf record": profilers.perf, **NONE}
        results = interleaved(rounds, variants, measure)
    added, samples, writing = less(results, "working"), results["samples"], results["writing"]
    sizes = results["file size per sample, bytes"]
    inside = {name: [ns / n / 1000 for ns, n in zip(added[name], samples[name], strict=True)] for name in added}
    show(
        {
            "all CPU per sample on warm javac, µs": {
                name: list(map(add, inside[name], writing[name])) for name in inside
            },
            "of that, in the sampled thread": inside,
            "in the collector, or as the profiler stops": {name: writing[name] for name in inside},
            "file size per sample, bytes": sizes,
            "the same for async-profiler's samples": {**sizes, "weft": results["rewritten"]["async-profiler"]},
        }
    )


def replay(folder, rounds):
    """A collector that knows nothing of the JVM takes javac's samples as 512 busy CPUs would give them in a second."""
    cpus, hz, steps_a_second = 512, 99, 40
    write_sources(folder)
    with bench_jvm() as jvm:
        ask(jvm, f"compile 0 1000 {folder}")
        with started(tool("replay"), jvm.pid, cpus * hz, folder / "replay.jfr") as player:
            while not select.select([player.stdout], [], [], 0)[0]:
                ask(jvm, f"compile 0 5 {folder}")
            read_until(player.stdout, "ready")

            def measure(per_step):
                print(per_step, file=player.stdin, flush=True)
                ns, longest_ns, whole = map(float, player.stdout.readline().split())
                return {
                    "replay: collector's CPU per sample, µs": ns / 1000,
                    "busy CPUs at 99 Hz that one core keeps up with": 1e9 / ns / hz,
                    "longest step, ms": longest_ns / 1e6,
                    "stacks in a million that are not whole": (1 - whole) * 1e6,
                }

            show(interleaved(rounds, {"weft": cpus * hz // steps_a_second}, measure))


def server(folder, rounds):
    """wrk against Tomcat, on the same CPUs."""
    everything = rivals(["--all"], ["alloc=512k", "live", "lock=10ms", "wall=50ms"])
    with tomcat(folder) as running:
        load_for(running.url, 40)
        for title, hz, variants in (
            ("99 Hz", 99, {**RIVALS, **OTHERS, **NONE}),
            ("999 Hz", 999, {**RIVALS, **OTHERS, **NONE}),
            ("every event", 99, {**everything, **NONE}),
        ):

            def measure(profiler, title=title, hz=hz):
                with profiler(running.pid, folder, hz):
                    load_for(running.url, 1)
                    rate, slow = load_for(running.url, 3)
                return {f"Tomcat, {title}: requests a second": rate, f"Tomcat, {title}: p99, ms": slow * 1000}

            show(interleaved(rounds, variants, measure))


def allocation(folder, rounds):
    """The added CPU time of a thread that only allocates, 50 frames deep, and of the collector, over the samples."""
    interval, amount = 16 << 10, 2 << 30
    variants = {**rivals([f"--alloc={interval}", "--live"], [f"alloc={interval}", "live"]), **NONE}

    def measure(profiler):
        # A JVM each, since only one agent at a time can sample allocations.
        with bench_jvm() as jvm, profiler(jvm.pid, folder, 0) as run:
            ask(jvm, f"allocate 50 {amount // 2}")
            before = cpu_ns(jvm.pid, run.collector)
            ask(jvm, f"allocate 50 {amount}")
            return {"cpu": cpu_ns(jvm.pid, run.collector) - before}

    show(
        {
            "CPU per allocation sample, µs": less(
                interleaved(rounds, variants, measure), "cpu", per=amount / interval * 1000
            )
        }
    )


def agent_memory(folder, rounds):
    """What a JVM that runs javac gains with allocations and live objects on."""
    write_sources(folder)

    def measure(profiler):
        with bench_jvm("-XX:TieredStopAtLevel=1") as jvm:
            ask(jvm, f"compile 0 20 {folder}")
            before = status_bytes(jvm.pid, "VmRSS")
            with profiler(jvm.pid, folder, 99):
                ask(jvm, f"compile 0 40 {folder}")
                return {"grown": status_bytes(jvm.pid, "VmRSS") - before}

    variants = {**rivals(["--alloc", "--live"], ["alloc=512k", "live"]), **NONE}
    show({"memory added to the JVM, MiB": less(interleaved(min(rounds, 3), variants, measure), "grown", per=MIB)})


def start(folder, rounds):
    """From the command's start until it says that it samples, in a JVM that no profiler has been in."""

    def measure(profiler):
        with bench_jvm() as jvm:
            began = time.monotonic()
            with profiler(jvm.pid, folder, 99):
                return {"start to sampling, ms": (time.monotonic() - began) * 1000}

    profilers.async_profiler_library()
    show(interleaved(rounds, {**RIVALS, "perf record": profilers.perf}, measure))


def parked(folder, rounds):
    """Wall-clock sampling of 5,000 parked threads, each 50 ms, once it has settled."""
    with bench_jvm() as jvm:
        ask(jvm, "park 0 5000")

        def measure(profiler):
            with profiler(jvm.pid, folder, 0) as run:
                time.sleep(2)
                before, began = cpu_ns(jvm.pid, run.collector), time.monotonic_ns()
                time.sleep(10)
                share = (cpu_ns(jvm.pid, run.collector) - before) / (time.monotonic_ns() - began)
            return {"5,000 parked threads, % of a core": share * 100}

        show(interleaved(min(rounds, 3), rivals(["--wall"], ["wall=50ms"]), measure))


def switches(folder, rounds):
    """A round trip through pipes is two switches and two wake-ups, and nothing else."""
    with started(native("ping_pong", "ping_pong.c"), ready="ready") as players, started("sleep", 3600) as idle:

        def measure(pid):
            flags = ["-p", pid, "-F", 0, "--offcpu", "--wall", "-o", folder / "weft.jfr"]
            with recording(*flags) if pid else contextlib.nullcontext():
                return {"pipe round trip, ns": statistics.median(ask(players) for _ in range(3))}

        show(interleaved(rounds, {"target": players.pid, "bystander": idle.pid, "none": None}, measure), ours="target")


MEASURES = {
    measure.__name__: measure
    for measure in (pause, javac, replay, server, allocation, agent_memory, start, parked, switches)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - MEASURES.keys():
        parser.error(f"no such measure: {', '.join(unknown)}")
    for name in arguments.measures or MEASURES:
        with tempfile.TemporaryDirectory() as folder:
            MEASURES[name](Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
