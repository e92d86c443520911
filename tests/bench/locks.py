"""Measures what --lock costs beside async-profiler's lock mode, in the same run: locks.py [ROUNDS]

Needs root and an otherwise idle machine. A figure is the CPU time of the JVM and of weft's process, with BPF's.
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import profilers  # noqa: E402
from harness.building import java_classes, native  # noqa: E402
from harness.running import started  # noqa: E402
from harness.tools import java  # noqa: E402
from profilers import cpu_ns  # noqa: E402
from tables import interleaved, show  # noqa: E402
from workloads import ask  # noqa: E402

# The work, its threads, and how often each does it.
WORK = {
    "contended monitor": ("monitor", 8, 10_000),
    "contended ReentrantLock": ("lock", 8, 10_000),
    "uncontended monitor": ("monitor", 1, 80_000),
    "uncontended ReentrantLock": ("lock", 1, 80_000),
    "handover through a queue": ("queue", 2, 10_000),
}
WEFT = partial(profilers.weft, flags=["--lock"])
VARIANTS = {
    "weft": WEFT,
    "async-profiler": partial(profilers.async_profiler, options=["lock=10ms"]),
    "none": profilers.nothing,
}


def java_locks(directory, rounds):
    def cost(jvm, run, order, threads, times):
        before = cpu_ns(jvm.pid, run.pid)
        ask(jvm, f"{order} {threads} {times}")
        return (cpu_ns(jvm.pid, run.pid) - before) / (threads * times)

    def measure(profiler):
        # A JVM each, since async-profiler's agent stays.
        command = java(), "-XX:+UseSerialGC", "-cp", java_classes("LockBench.java"), "LockBench"
        with started(*command, ready="ready") as jvm, profiler(jvm.pid, directory, 0) as run:
            return {
                f"{name}: CPU, ns": statistics.median([cost(jvm, run, *work) for _ in range(4)][1:])
                for name, work in WORK.items()
            }

    show(interleaved(rounds, VARIANTS, measure))


def switches(directory, rounds):
    """A round trip through pipes is two context switches and nothing else."""
    with started(native("ping_pong", "ping_pong.c"), ready="ready") as players:

        def measure(profiler):
            with profiler(players.pid, directory, 0):
                return {"pipe round trip, ns": statistics.median(ask(players) for _ in range(3))}

        show(interleaved(rounds, {"weft": WEFT, "none": profilers.nothing}, measure))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in java_locks, switches:
            benchmark(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 5)
