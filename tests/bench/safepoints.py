"""What --safepoints costs, at 20 stops a second: safepoints.py [ROUNDS]

Each round measures one JVM without weft, with CPU samples alone as in the daemon, with safepoints too, and with
safepoints alone. weft's CPU time includes its BPF programs. The lengths of the stops are from the JVM's own log.
"""

import contextlib
import ctypes
import os
import re
import statistics
import struct
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.building import java_classes, native  # noqa: E402
from harness.running import recording, started  # noqa: E402
from harness.tools import java  # noqa: E402
from workloads import ask  # noqa: E402

SECONDS = 3
SETUPS = {
    "no weft": None,
    "-F 19": ["-F", 19],
    "-F 19 --safepoints": ["-F", 19, "--safepoints"],
    "-F 0 --safepoints": ["-F", 0, "--safepoints"],
}


@contextlib.contextmanager
def bpf_statistics():
    """The kernel times every BPF program while this descriptor is open, which itself costs some 50 ns a run."""
    bpf, enable_stats = {"x86_64": 321, "aarch64": 280}[os.uname().machine], 32
    descriptor = ctypes.CDLL(None).syscall(bpf, enable_stats, struct.pack("I", 0), 4)
    assert descriptor >= 0, "cannot enable BPF statistics"
    yield
    os.close(descriptor)


def cpu_ns(pid):
    own = sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    infos = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return own + sum(map(int, re.findall(r"^run_time_ns:\s+(\d+)", infos, re.MULTILINE)))


def measure(jvm, players, log, flags):
    with recording("-p", jvm.pid, *flags, "-o", log.with_suffix(".jfr")) if flags else contextlib.nullcontext() as weft:
        time.sleep(0.5)
        before = len(log.read_text())
        with bpf_statistics():
            cpu, start = cpu_ns(weft.pid) if weft else 0, time.monotonic_ns()
            time.sleep(SECONDS)
            cpu, elapsed = cpu_ns(weft.pid) - cpu if weft else 0, time.monotonic_ns() - start
        stops = [int(total) for total in re.findall(r"Total: (\d+) ns", log.read_text()[before:])]
        return {
            "% of a core": 100 * cpu / elapsed,
            "stops a second": len(stops) * 1e9 / elapsed,
            "median stop, µs": statistics.median(stops) / 1000,
            "a bystander's pipe round trip, ns": ask(players),
        }


def main(rounds):
    results = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as directory:
        log = Path(directory) / "safepoints.log"
        command = [java(), f"-Xlog:safepoint:file={log}", "-cp", java_classes("Stops.java"), "Stops", 3600, "steady"]
        with (
            started(*command, ready="ready") as jvm,
            started(native("ping_pong", "ping_pong.c"), ready="ready") as players,
        ):
            print(file=jvm.stdin, flush=True)
            for _ in range(rounds):
                for name, flags in SETUPS.items():
                    for figure, value in measure(jvm, players, log, flags).items():
                        results[figure][name].append(value)
    for figure, setups in results.items():
        print(figure)
        for name, values in setups.items():
            print(f"  {name:20} {statistics.median(values):10.3f}  ({min(values):.3f} to {max(values):.3f})")
    cost = results["% of a core"]
    added = [both - alone for both, alone in zip(cost["-F 19 --safepoints"], cost["-F 19"], strict=True)]
    print(f"--safepoints adds {statistics.median(added):.3f}% of a core")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
