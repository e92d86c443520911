"""How many of a Java thread's samples are whole, and how many show exactly the calls that were made.

Prints a Markdown table by JDK and workload, for weft and for async-profiler. Each profiles a JVM of its own, started
with the same options, from the moment that it is running.
"""

import argparse
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import stacks
from harness.calls import Calls
from harness.recording import load
from harness.tools import JDK_VERSIONS
from profilers import async_profiler_library, attach

FREQUENCY = 1000
# The first methods of the threads that do the workloads' work, and of the JVM's own.
ROOTS = re.compile(r"(Compile|Sqlite|Chains)\.main$|Chains\.run$|(java|jdk|org/apache)/\S*(Thread|Handler)\.run$")


def workload(name, jdk, directory):
    if name == "chains":
        return stacks.chains(jdk, *stacks.SCENARIOS)
    return {"javac": stacks.javac, "tomcat": stacks.loaded_tomcat, "sqlite": stacks.sqlite}[name](jdk, directory)


def with_weft(jvm, directory, seconds):
    return stacks.sample(jvm, directory, seconds, frequency=FREQUENCY)


def with_async_profiler(jvm, directory, seconds):
    def command(options):
        attach(jvm.pid, "load", async_profiler_library(), "true", f"quiet,{options}")

    path = directory / "peer.jfr"
    command(f"start,event=cpu,interval={10**9 // FREQUENCY},jfr,file={path}")
    time.sleep(seconds)
    command("stop")
    return load(path)


def is_whole(stack):
    """True if the stack has no gap, and either starts at a thread's first Java method or is all native code."""
    java_frames = [frame for frame in stack if frame.is_java]
    gaps = stacks.markers(stack) or any(frame.name.startswith(("unknown", "break_")) for frame in stack)
    return not gaps and (ROOTS.match(java_frames[-1].full_name) if java_frames else "start_thread" in stack.names)


def measure(name, jdk, profiler, seconds):
    with tempfile.TemporaryDirectory() as directory, workload(name, jdk, Path(directory)) as jvm:
        recorded = profiler(jvm, Path(directory), seconds)
    if name == "chains":
        samples = recorded.events("jdk.ExecutionSample")
        found = Counter(event.stack for event in samples if event.thread.name in stacks.SCENARIOS)
        calls, shows_entries = Calls(jdk, [stacks.stack_classes()], found), profiler is with_weft
        good = stacks.share(found, lambda stack: is_whole(stack) and calls.hold_in(stack, shows_entries))
    else:
        found = stacks.java_thread_stacks(recorded)
        good = stacks.share(found, is_whole)
    return f"{good:.2%} of {found.total():,}"


def main():
    names = ["javac", "tomcat", "sqlite", "chains"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jdk", type=int, nargs="+", default=JDK_VERSIONS, choices=JDK_VERSIONS)
    parser.add_argument("--workload", nargs="+", default=names, choices=names)
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()

    print("| workload | JDK | weft | async-profiler |\n|---|---|---|---|")
    for name in arguments.workload:
        for jdk in arguments.jdk:
            if (name, jdk) == ("tomcat", 8):  # Tomcat 10 needs JDK 11
                continue
            cells = [measure(name, jdk, profiler, arguments.seconds) for profiler in (with_weft, with_async_profiler)]
            print(f"| {name} | {jdk} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
