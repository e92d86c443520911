"""How far allocation weights are from the truth when sizes are mixed: allocation_bias.py [JDK...]

A program allocates as many bytes in arrays of 128 bytes, of the sampling interval, and of eight times that, in turns.
The figures are no timings, so the machine need not be idle.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.puppet import MB, agent_recording, bytes_by_method, puppet  # noqa: E402
from harness.recording import load  # noqa: E402

MEGABYTES = 2048  # of each size: 4,096 intervals, for a standard error of 1.6% at the most
INTERVAL = 512 << 10


def errors(jdk, gc, path):
    with puppet(f"-XX:+Use{gc}GC", jdk=jdk) as jvm, agent_recording(jvm, path, f"--alloc={INTERVAL}"):
        jvm("Heap.mix", MEGABYTES, INTERVAL, 8 * INTERVAL, 0)
    totals = bytes_by_method(load(path).events("jdk.ObjectAllocationSample"))
    return [totals[size] / (MEGABYTES * MB) - 1 for size in ("small", "medium", "huge")]


def main():
    print("| JDK | GC | 128 B | 512 KiB | 4 MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for jdk in map(int, sys.argv[1:] or (11, 17, 21, 25, 27)):
            for gc in "G1", "Serial":
                row = " | ".join(f"{error:+.0%}" for error in errors(jdk, gc, Path(directory) / "r.jfr"))
                print(f"| {jdk} | {gc} | {row} |", flush=True)


if __name__ == "__main__":
    main()
