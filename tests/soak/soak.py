"""Runs `weft record -a` and `weft daemon` with all events under class, thread and process churn.

Each has a PID namespace of its own. Every figure comes from /proc or from HotSpot's thread dump, and has levelled off
if its median over the last third of the run is hardly above the higher of the other two thirds'.

HotSpot keeps the jmethodIDs of dropped class loaders, until they reach --method-ids. The hasty JVM gets there early,
and must level off. The steady one stays below, so that the agent makes ids to the end; only by those ids may it
outgrow a twin that is not recorded.
"""

import argparse
import contextlib
import csv
import json
import os
import re
import shutil
import signal
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.building import java_classes, native  # noqa: E402
from harness.puppet import redefining_flag  # noqa: E402
from harness.recording import jfr_tool, load, split_chunks  # noqa: E402
from harness.running import read_until, wait_for  # noqa: E402
from harness.sandbox import sandbox  # noqa: E402
from harness.tools import BUILD, WEFT, java  # noqa: E402

LOOKS = 180
GLANCE_SECONDS = 0.2
GROWTH = 0.03
# What a figure may gain besides that share, for the processes and threads that happen to be there.
SLACK = {
    "collector: resident KiB": 1024,
    "collector: anonymous KiB": 1024,
    "collector: mappings": 8,
    "collector: descriptors": 4,
    "collector: threads": 1,  # the first read that stalls leaves a spare watchdog
    "hasty JVM: resident KiB": 1024,
    "steady JVM: descriptors": 0,
    "steady JVM: JNI global references": 2,
    "steady JVM: JNI weak references": 100,
}
STEADY, TWIN = "steady JVM: resident KiB", "its twin: resident KiB"
# What the steady JVM drops at most, what HotSpot keeps of each, and by how much two JVMs differ by chance.
LOADERS_PER_SECOND, BYTES_PER_LOADER, CHANCE_KIB = 121, 112, 3072
NO_STACK = "[broken: too many method ids]"
# The agent keeps seven classes between recordings, and the JVM makes a few references of its own as it warms up.
REFERENCES_KEPT = 16

OPTIONS = ["--all", "--alloc=16k", "-F", 99, "-e", "page-faults/100", "-e", "syscalls:sys_enter_execve"]
EVENTS = {
    "jdk.ExecutionSample",
    "profiler.WallClockSample",
    "weft.OffCpu",
    "weft.PerfSample",
    "jdk.ObjectAllocationSample",
    "jdk.OldObjectSample",
    "jdk.JavaMonitorEnter",
    "jdk.ThreadPark",
}
# glibc then writes to all that it hands out, so a table of a fixed size that fills slowly does not look like a leak.
TOUCHING_ALL = ("env", "MALLOC_PERTURB_=165")
# Pids repeat between namespaces, and with them the names of attach sockets.
PRIVATE_TMP = ("unshare", "--mount", "sh", "-c", 'cd /var/lib/soak && mount -t tmpfs tmp /tmp && exec "$@"', "-")


def status_of(pid, field):
    return int(re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1])


class Bed:
    """One collector, and all that it records."""

    def __init__(self, stack, directory, command, jdk, chunk_seconds):
        self.name, self.command, self.looks, self.glances = f"weft {command} on JDK {jdk}", command, [], []
        self.directory = directory / command
        self.directory.mkdir(parents=True)
        self.output = self.directory / "soak.jfr"
        self.host = stack.enter_context(sandbox())
        self._start_workloads(stack, jdk)
        self.references_before = self.references()

        where = ["-a", "-o", self.output] if command == "record" else ["--listen", "0"]
        log = self.directory / "weft.log"
        with open(log, "w") as stderr:
            weft = [*TOUCHING_ALL, WEFT, command, *where, *OPTIONS, "--chunk", chunk_seconds]
            self.collector = self.host.start(*weft, stderr=stderr)
        wait_for(lambda: "weft: recording" in log.read_text() or self.collector.poll() is not None, "weft to start")

    def _start_workloads(self, stack, jdk):
        files, elsewhere = self.host.root / "var/lib/soak", stack.enter_context(sandbox())
        borrowed = (f"agent/{name}.java" for name in ("Churn", "Contention", "Heap", "Puppet"))
        shutil.copytree(java_classes("Soak.java", *borrowed), files)
        for file in native("churn_host", "churn_host.c"), Path(__file__).with_name("churn"):
            shutil.copy(file, files)
        shutil.copy(redefining_flag().partition(":")[2], files / "churn.jar")
        shutil.copytree(files, elsewhere.root / "var/lib/soak")

        # With the heap touched from the start, what the JVM gains is native memory.
        staying = [*PRIVATE_TMP, java(jdk), "-javaagent:churn.jar", "-Xms96m", "-Xmx96m", "-XX:+AlwaysPreTouch"]
        passing = [java(jdk), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "Soak", 20]
        with open(self.directory / "workloads.log", "w") as stderr:
            self.jvm = self.host.start(*staying, "Soak", ready="ready", stderr=stderr)
            self.twin = elsewhere.start(*staying, "Soak", ready="ready", stderr=stderr)
            self.hasty = self.host.start(*staying, "-Dloaders=80", "-Dnames=2000", "Soak", ready="ready", stderr=stderr)
            self.churn = self.host.start(*PRIVATE_TMP, "./churn", "./churn_host", *passing, stderr=stderr)

    def references(self):
        self.jvm.send_signal(signal.SIGQUIT)
        dump = read_until(self.jvm.stdout, "JNI global refs")
        return tuple(map(int, re.search(r"JNI global refs: (\d+), weak refs: (\d+)", dump).groups()))

    def glance(self):
        """A JVM's memory rises and falls with each round of unloading. Single readings would beat against that."""
        for name in "collector", "jvm", "twin", "hasty", "churn":
            status = getattr(self, name).poll()
            assert status is None, f"{self.name}: the {name} ended with {status}; see {self.directory}"
        self.glances.append([status_of(jvm.pid, "VmRSS") for jvm in (self.hasty, self.jvm, self.twin)])

    def look(self):
        self.glance()
        hasty, steady, twin = (round(statistics.mean(sizes)) for sizes in zip(*self.glances, strict=True))
        self.glances.clear()
        collector, jvm = self.collector.pid, self.jvm.pid
        figures = [
            status_of(collector, "VmRSS"),
            status_of(collector, "RssAnon"),
            Path(f"/proc/{collector}/maps").read_text().count("\n"),
            len(os.listdir(f"/proc/{collector}/fd")),
            status_of(collector, "Threads"),
            hasty,
            len(os.listdir(f"/proc/{jvm}/fd")),
            *self.references(),
            steady,
            twin,
        ]
        self.looks.append(dict(zip([*SLACK, STEADY, TWIN], figures, strict=True)))
        with open(self.directory / "looks.csv", "w") as file:
            csv.writer(file).writerows([self.looks[0], *(look.values() for look in self.looks)])

    def stop(self):
        self.collector.send_signal(signal.SIGTERM)
        assert self.collector.wait(timeout=120) == 0, f"{self.name} failed; see {self.directory}"
        if self.command == "daemon":
            self.host.weft("dump", "--last", "24h", "-o", self.output, timeout=600)
        wait_for(
            lambda: sum(self.references()) <= sum(self.references_before) + REFERENCES_KEPT,
            f"{self.name}: the agent to give its references back",
        )
        self.references_after = self.references()


def growing(bed, seconds):
    """Prints each figure's three medians, and returns the names of those that have not levelled off."""
    third, medians = len(bed.looks) // 3, {}
    print(f"{bed.name:<38}{'first third':>13}{'middle':>10}{'last':>10}")
    for name in bed.looks[0]:
        values = [look[name] for look in bed.looks]
        first, middle, last = (statistics.median_low(values[i * third : (i + 1) * third]) for i in range(3))
        print(f"  {name:<36}{first:>13,}{middle:>10,}{last:>10,}")
        # Open files follow the pace of the churn, which a busy machine can slow in any third.
        medians[name] = max(first, middle), last
    names = [name for name, slack in SLACK.items() if medians[name][1] > medians[name][0] * (1 + GROWTH) + slack]

    loaders = LOADERS_PER_SECOND * seconds / 3
    recorded, alone = (medians[name][1] - medians[name][0] for name in (STEADY, TWIN))
    print(
        f"  bytes gained for each loader: {recorded * 1024 / loaders:.0f}, and {alone * 1024 / loaders:.0f} in the twin"
    )
    names += [STEADY] * (recorded - alone > loaders * BYTES_PER_LOADER / 1024 + CHANCE_KIB)
    print(f"  JNI references (global, weak): {bed.references_before} before, {bed.references_after} afterwards")
    return names


def silent(bed):
    """Reads the recording with the JDK, and returns the events that no longer came near its end."""
    losses = Counter()
    for event in json.loads(jfr_tool("print", "--json", "--events", "weft.Loss", bed.output))["recording"]["events"]:
        losses[event["values"]["reason"]] += event["values"]["count"]
    counts = dict(re.findall(r"^ ([\w.]+) +(\d+) +\d+$", jfr_tool("summary", bed.output), re.MULTILINE))
    chunks = split_chunks(bed.output, bed.directory)
    late = load(chunks[-2])
    for chunk in chunks:
        chunk.unlink()
    samples = sum(int(counts[name]) for name in EVENTS)
    print(f"  the JDK read {samples:,} samples in {len(chunks)} chunks, {bed.output.stat().st_size >> 20} MiB")
    for reason, count in losses.items():
        print(f"  lost: {count:,} {reason}")

    def still_coming(name, jvm):
        events = (event for event in late.events(name) if event.process and event.process.pid == jvm.inner_pid)
        return any(NO_STACK not in event.names for event in events)

    return [name for name in sorted(EVENTS) if not (still_coming(name, bed.jvm) and still_coming(name, bed.hasty))]


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="(30); caches take about ten to fill")
    parser.add_argument("--directory", type=Path, default=BUILD / "soak", help="for logs, figures and recordings")
    arguments = parser.parse_args()
    if arguments.minutes < 1:
        parser.error("--minutes must be at least 1")
    seconds, directory = arguments.minutes * 60, arguments.directory.resolve() / time.strftime("%Y%m%d-%H%M%S")
    print(f"soaking for {arguments.minutes:g} minutes, into {directory}", flush=True)

    with contextlib.ExitStack() as stack:
        chunk_seconds = min(60, int(seconds / 6))
        beds = [Bed(stack, directory, *each, chunk_seconds) for each in (("record", 17), ("daemon", 25))]
        start = time.monotonic()
        for look in range(1, LOOKS + 1):
            while time.monotonic() < start + seconds * look / LOOKS:
                time.sleep(GLANCE_SECONDS)
                for bed in beds:
                    bed.glance()
            for bed in beds:
                bed.look()
        for bed in beds:
            bed.stop()

    faults = []
    for bed in beds:
        faults += [f"{bed.name}: {name} did not level off" for name in growing(bed, seconds)]
        faults += [f"{bed.name}: {name} stopped coming" for name in silent(bed)]
    print("\n".join(faults) or "passed")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
