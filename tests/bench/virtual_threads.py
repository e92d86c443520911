"""What profiling costs a JVM with virtual threads, and what a million of them cost weft: virtual_threads.py [JDK]"""

import contextlib
import re
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import profilers  # noqa: E402
from harness.building import java_classes  # noqa: E402
from harness.recording import load  # noqa: E402
from harness.running import read_until, started  # noqa: E402
from harness.tools import java  # noqa: E402

ROUNDS = 5
SWITCHES, SPINS, PARKED = 3_000_000, 500_000_000, 1_000_000
FAST_HZ = 5000  # so that the samples' cost stands out


@contextlib.contextmanager
def switches(jdk, *flags):
    """Yields a JVM's pid, and a function that gives it a command and returns the CPU time that this took."""
    classes = java_classes("objects/Switches.java", release=21)
    with started(java(jdk), "-XX:+EnableDynamicAgentLoading", *flags, "-cp", classes, "Switches", ready="ready") as jvm:

        def run(command):
            before = profilers.cpu_ns(jvm.pid)
            print(command, file=jvm.stdin, flush=True)
            read_until(jvm.stdout, "done")
            return profilers.cpu_ns(jvm.pid) - before

        yield jvm.pid, run


def in_turns(jdk, directory, command, hz, contenders):
    """The median CPU time of the command under each profiler, in one JVM."""
    times = {name: [] for name in contenders}
    with switches(jdk, "-Djdk.virtualThreadScheduler.parallelism=1") as (pid, run):
        run(command), run(command)
        for _ in range(ROUNDS):
            for name, profiler in contenders.items():
                with profiler(pid, directory, hz):
                    times[name].append(run(command))
    return {name: statistics.median(values) for name, values in times.items()}


def main():
    jdk = int(sys.argv[1]) if sys.argv[1:] else 25
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        everything = partial(profilers.weft, flags=("--wall", "--offcpu", "--lock"))
        times = in_turns(jdk, directory, f"yield {SWITCHES}", 99, {"none": profilers.nothing, "weft": everything})
        ratio = times["weft"] / times["none"]
        print(f"a switch: {times['none'] / SWITCHES:.0f} ns, and {ratio:.2f} times that with --wall --offcpu --lock")

        contenders = {"none": profilers.nothing, "weft": profilers.weft, "async-profiler": profilers.async_profiler}
        times = in_turns(jdk, directory, f"spin {SPINS}", FAST_HZ, contenders)
        for name in "weft", "async-profiler":
            pause = (times[name] - times["none"]) / (times[name] / 1e9 * FAST_HZ)
            print(f"a sample with 100 frozen frames: {pause / 1000:.1f} µs under {name}")

        with switches(jdk, "-Xmx2g", "-XX:+UseParallelGC") as (pid, run):
            run(f"park {PARKED}")
            time.sleep(2)
            with profilers.weft(pid, directory, 99, ("--wall",)) as weft:
                time.sleep(1)
                before = profilers.cpu_ns(weft.pid)
                time.sleep(10)
                share = (profilers.cpu_ns(weft.pid) - before) / 10e9
                peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{weft.pid}/status").read_text())[1]) / 1024
        samples = [e for e in load(weft.output).events("profiler.WallClockSample") if "Switches.parkForEver" in e.names]
        span_ns = max(e.startTime + e.timeSpan for e in samples) - min(e.startTime for e in samples)
        seen = sum(e.samples for e in samples) * 50e6 / span_ns
        size = weft.output.stat().st_size / 1024
        print(f"{PARKED:,} parked: {share:.1%} of a core, {peak:.0f} MiB, file {size:.0f} KiB; {seen:,.0f} seen")


if __name__ == "__main__":
    main()
