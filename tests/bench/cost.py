"""Measures weft's overhead beside other profilers in the same run: cost.py [--rounds=N] [MEASURE...]

Needs root and an otherwise idle machine. Every figure includes BPF, the agent and weft's own process.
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
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import profilers  # noqa: E402
from accounting import interruptions, profiler_threads_ns  # noqa: E402
from harness.building import native  # noqa: E402
from harness.recording import jfr_tool  # noqa: E402
from harness.running import read_until, recording, started  # noqa: E402
from harness.scripted import tool  # noqa: E402
from harness.tomcat import load_for, tomcat  # noqa: E402
from pausing import switch  # noqa: E402
from profilers import cpu_ns, reaped_cpu_ns  # noqa: E402
from tables import interleaved, less, show  # noqa: E402
from workloads import ask, bench_jvm, write_sources  # noqa: E402

NONE = {"none": profilers.nothing}
RIVALS = {"weft": profilers.weft, "async-profiler": profilers.async_profiler}
MIB = 1 << 20


def peers(flags, options):
    return {
        "weft": partial(profilers.weft, flags=flags),
        "async-profiler": partial(profilers.async_profiler, options=options),
    }


def count_of(event, path):
    return int(next(line.split()[1] for line in jfr_tool("summary", path).splitlines() if f" {event} " in line))


def status_bytes(pid, *fields):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.split(":")[0] in fields)


def pause(directory, rounds):
    """How long a sample interrupts a thread. The thread spins on the clock and reports the median gap. At 1,999 Hz,
    samples far outnumber the kernel's ticks. A virtual machine's speed varies within seconds, so the profilers take
    many short turns."""
    variants = {**RIVALS, "empty BPF program": profilers.empty_program, "perf record": profilers.perf}
    with bench_jvm() as jvm:
        ask(jvm, f"pause 100 {10**9}")

        def measure(profiler):
            with profiler(jvm.pid, directory, 1999):
                ask(jvm, f"pause 100 {10**9 // 5}")  # each profiler's first samples fill its caches
                return {
                    f"pause per sample, {depth} frames deep, µs": ask(jvm, f"pause {depth} {10**9 // 10}") / 1000
                    for depth in (100, 20, 1000)
                }

        show(interleaved(5 * rounds, variants, measure))


def javac(directory, rounds):
    """The total CPU cost of a sample. A thread compiles the same sources again and again, with sampling switched on
    and off every two turns, since the machine's speed varies by more than a profiler costs. The cost is the thread's
    added CPU time plus all that is spent on symbolizing and writing until the file is finished: in the profiler's
    own process, or in the JVM as the profiler stops. The rate is high, so that the difference stands out."""
    hz, turns = 4999, 200
    write_sources(directory)
    with bench_jvm() as jvm:
        ask(jvm, f"compile 0 600 {directory}")

        def measure(profiler):
            spent = {False: 0, True: 0}
            with profiler(jvm.pid, directory, hz) as run:
                started_up = cpu_ns(run.pid)
                ask(jvm, f"compile 0 1 {directory}")
                with switch(run.pid or jvm.pid) as turn:
                    for on in [False, True, True, False] * (turns // 4):
                        turn(on)
                        spent[on] += ask(jvm, f"compile 0 1 {directory}")
                jvm_before, reaped_before = cpu_ns(jvm.pid), reaped_cpu_ns()
            writing = reaped_cpu_ns() - reaped_before - started_up if run.pid else cpu_ns(jvm.pid) - jvm_before
            samples = written = spent[True] * hz / 1e9
            sizes = {}
            if run.output and run.output.suffix == ".jfr":
                written = count_of("jdk.ExecutionSample", run.output)  # with those of the JVM's own threads
                sizes = {"samples": written, "file size per sample, bytes": run.output.stat().st_size / written}
            if profiler is profilers.async_profiler:
                with run.output.open("rb") as theirs:
                    ours = subprocess.run([tool("rewrite")], stdin=theirs, capture_output=True, check=True).stdout
                sizes["the same samples as weft writes them, of that size"] = len(ours) / run.output.stat().st_size
            inside, outside = (spent[True] - spent[False]) / samples / 1000, writing / written / 1000 * bool(run.output)
            return {
                "all CPU per sample on warm javac, µs": inside + outside,
                "of that, in the sampled thread": inside,
                "in its own process, or as the profiler stops": outside,
                **sizes,
            }

        variants = {**RIVALS, "empty BPF program": profilers.empty_program, "perf record": profilers.perf}
        show(interleaved(rounds, variants, measure))


@contextlib.contextmanager
def warm_javac(directory):
    """Yields a pid, and a function that keeps it busy for some seconds."""

    def work(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            ask(jvm, f"compile 0 5 {directory}")

    write_sources(directory)
    with bench_jvm() as jvm:
        ask(jvm, f"compile 0 600 {directory}")
        yield jvm.pid, work


@contextlib.contextmanager
def warm_tomcat(directory):
    with tomcat(Path(tempfile.mkdtemp(dir=directory))) as running:
        load_for(running.url, 25)
        yield running.pid, partial(load_for, running.url)


def cost_of_recording(profiler, pid, work, directory, hz, seconds):
    """Returns three shares of the JVM's CPU time: its interruptions, the profiler's threads, and its own process."""
    with interruptions(pid, directory) as interrupted:
        before, jvm_before, reaped_before = profiler_threads_ns(pid), cpu_ns(pid), reaped_cpu_ns()
        with profiler(pid, directory, hz):
            working_from = reaped_cpu_ns()
            work(seconds)
            load = reaped_cpu_ns() - working_from
            after = profiler_threads_ns(pid)
        after |= profiler_threads_ns(pid)
        outside, jvm_ns = reaped_cpu_ns() - reaped_before - load, cpu_ns(pid) - jvm_before
    threads = sum(ns - before.get(tid, 0) for tid, ns in after.items())
    return [ns / jvm_ns for ns in (interrupted[0], threads, outside)]


def rates(directory, rounds):
    """All that a recording of 30 s costs at the default rates, from its start until its file is written. Each JVM is
    new to the profilers."""
    for title, workload in ("javac", warm_javac), ("Tomcat", warm_tomcat):
        for hz in 99, 19:
            results = {}
            for _ in range(max(1, rounds // 5)):
                with workload(directory) as (pid, work):
                    for name, profiler in {**RIVALS, "JDK recorder": profilers.jdk_recorder}.items():
                        interrupted, threads, outside = cost_of_recording(profiler, pid, work, directory, hz, 30)
                        for figure, share in {
                            f"{title} at {hz} Hz: all CPU, % of the JVM's": interrupted + threads + outside,
                            "of that, in interrupted threads": interrupted,
                            "in the profiler's threads in the JVM": threads,
                            "in its own process": outside,
                        }.items():
                            results.setdefault(figure, {}).setdefault(name, []).append(100 * share)
            show(results)


def replay(directory, rounds):
    """Replays javac's samples into weft, with cold caches, as 512 busy CPUs would produce them in a second."""
    cpus, hz, steps_a_second = 512, 99, 40
    write_sources(directory)
    with bench_jvm() as jvm:
        ask(jvm, f"compile 0 1000 {directory}")
        with started(tool("replay"), jvm.pid, cpus * hz, directory / "replay.jfr") as player:
            while not select.select([player.stdout], [], [], 0)[0]:
                ask(jvm, f"compile 0 5 {directory}")
            read_until(player.stdout, "ready")

            def measure(per_step):
                print(per_step, file=player.stdin, flush=True)
                ns, longest_ns, whole = map(float, player.stdout.readline().split())
                return {
                    "replay: weft's CPU per sample, µs": ns / 1000,
                    "busy CPUs at 99 Hz that one core keeps up with": 1e9 / ns / hz,
                    "longest step, ms": longest_ns / 1e6,
                    "stacks in a million that are not whole": (1 - whole) * 1e6,
                }

            show(interleaved(rounds, {"weft": cpus * hz // steps_a_second}, measure))


def server(directory, rounds):
    """wrk against Tomcat, on the same CPUs. A turn's p99 varies by a factor of two, so there are many turns."""
    everything = peers(["--all"], ["alloc=512k", "live", "lock=10ms", "wall=50ms"])
    with tomcat(directory) as running:
        load_for(running.url, 30)
        for title, variants in ("99 Hz", RIVALS), ("every event", everything):

            def measure(profiler, title=title):
                with profiler(running.pid, directory, 99):
                    load_for(running.url, 1)
                    rate, slow = load_for(running.url, 2)
                return {f"Tomcat, {title}: requests a second": rate, f"Tomcat, {title}: p99, ms": slow * 1000}

            show(interleaved(4 * rounds, {**variants, **NONE}, measure))


def allocation(directory, rounds):
    """The cost per allocation sample: the added CPU time of weft and of a thread that only allocates, 50 frames
    deep."""
    interval, amount = 16 << 10, 1 << 30
    variants = {**peers([f"--alloc={interval}", "--live"], [f"alloc={interval}", "live"]), **NONE}

    def measure(profiler):
        # A JVM each, since only one agent at a time can sample allocations.
        with bench_jvm() as jvm, profiler(jvm.pid, directory, 0) as run:
            warm_at = time.monotonic() + 1.5
            while time.monotonic() < warm_at:
                ask(jvm, f"allocate 50 {amount // 16}")
            before = cpu_ns(jvm.pid, run.pid)
            thread_ns = ask(jvm, f"allocate 50 {amount}")
            return {"all": cpu_ns(jvm.pid, run.pid) - before, "thread": thread_ns}

    results, per = interleaved(3 * rounds, variants, measure), amount / interval * 1000
    show(
        {
            "CPU per allocation sample, µs": less(results, "all", per=per),
            "of that, in the allocating thread": less(results, "thread", per=per),
        }
    )


def agent_memory(directory, rounds):
    """How much memory a JVM that runs javac gains with allocations and live objects on."""
    write_sources(directory)

    def measure(profiler):
        with bench_jvm("-XX:TieredStopAtLevel=1") as jvm:
            ask(jvm, f"compile 0 20 {directory}")
            before = status_bytes(jvm.pid, "VmRSS")
            with profiler(jvm.pid, directory, 99):
                ask(jvm, f"compile 0 40 {directory}")
                return {"grown": status_bytes(jvm.pid, "VmRSS") - before}

    variants = {**peers(["--alloc", "--live"], ["alloc=512k", "live"]), **NONE}
    show({"memory added to the JVM, MiB": less(interleaved(min(rounds, 3), variants, measure), "grown", per=MIB)})


def start(directory, rounds):
    """The time from a profiler's launch until it says that it is sampling, in a JVM that has not been profiled yet."""

    def measure(profiler):
        with bench_jvm() as jvm:
            began = time.monotonic()
            with profiler(jvm.pid, directory, 99):
                return {"start to sampling, ms": (time.monotonic() - began) * 1000}

    profilers.async_profiler_library()
    show(interleaved(rounds, {**RIVALS, "perf record": profilers.perf}, measure))


def parked(directory, rounds):
    """Wall-clock sampling of 5,000 parked threads, each 50 ms, once it has settled."""
    with bench_jvm() as jvm:
        ask(jvm, "park 0 5000")

        def measure(profiler):
            with profiler(jvm.pid, directory, 0) as run:
                time.sleep(2)
                before, began = cpu_ns(jvm.pid, run.pid), time.monotonic_ns()
                time.sleep(10)
                share = (cpu_ns(jvm.pid, run.pid) - before) / (time.monotonic_ns() - began)
            return {"5,000 parked threads, % of a core": share * 100}

        show(interleaved(min(rounds, 3), peers(["--wall"], ["wall=50ms"]), measure))


def switches(directory, rounds):
    """The cost per context switch. A round trip through pipes is two switches and two wakeups, and nothing else."""
    with started(native("ping_pong", "ping_pong.c"), ready="ready") as players, started("sleep", 3600) as idle:

        def measure(pid):
            flags = ["-p", pid, "-F", 0, "--offcpu", "--wall", "-o", directory / "weft.jfr"]
            with recording(*flags) if pid else contextlib.nullcontext():
                return {"pipe round trip, ns": statistics.median(ask(players) for _ in range(3))}

        show(interleaved(rounds, {"target": players.pid, "bystander": idle.pid, "none": None}, measure), ours="target")


MEASURES = {
    measure.__name__: measure
    for measure in (rates, pause, javac, replay, server, allocation, agent_memory, start, parked, switches)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - MEASURES.keys():
        parser.error(f"no such measure: {', '.join(unknown)}")
    for name in arguments.measures or MEASURES:
        with tempfile.TemporaryDirectory() as directory:
            MEASURES[name](Path(directory), arguments.rounds)


if __name__ == "__main__":
    main()
