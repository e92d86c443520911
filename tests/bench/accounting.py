"""Adds up what a profiler costs inside a JVM. At low rates that is far less than the noise in the JVM's own CPU time,
so the parts are timed one by one."""

import contextlib
import re
import signal
import statistics
import subprocess
from pathlib import Path

from harness.running import read_until, started

# The tracepoints at which a thread's interruptions begin and end. async-profiler samples in SIGPROF's handler, and the
# JDK's recorder holds a thread in that of SIGUSR2. The interrupt that sends SIGPROF is left out, because the kernel
# lets nobody sample its end.
ENDS = {
    "irq_vectors:local_timer_entry": "irq_vectors:local_timer_exit",
    "signal:signal_deliver": "syscalls:sys_enter_rt_sigreturn",
}
# An interrupt counts only if it runs the timer of a perf event, which leaves out the kernel's own ticks.
TIMER = "timer:hrtimer_expire_entry"
SIGNALS = f"sig == {signal.SIGPROF} || sig == {signal.SIGUSR2}"
PROFILER_THREADS = ("Attach Listener", "Async-profiler", "JFR ", "weft")
# A longer interruption includes a wait for the CPU, and counts as a usual one.
MAX_INTERRUPTION_NS = 1_000_000


def _total_ns(script):
    begun, lengths, sampling = {}, {end: [] for end in ENDS.values()}, set()
    for line in script.splitlines():
        tid, seconds, event = (word.rstrip(":") for word in line.split())
        time_ns = int(seconds.replace(".", ""))
        if event in ENDS:
            begun[tid, ENDS[event]] = time_ns
            sampling.discard(tid)
        elif event == TIMER:
            sampling.add(tid)
        elif (tid, event) in begun:
            length_ns = time_ns - begun.pop((tid, event))
            if tid in sampling or not event.startswith("irq_vectors"):
                lengths[event].append(length_ns)
    usual = {end: statistics.median(all_ns) for end, all_ns in lengths.items() if all_ns}
    return sum(ns if ns < MAX_INTERRUPTION_NS else usual[end] for end, all_ns in lengths.items() for ns in all_ns)


@contextlib.contextmanager
def interruptions(pid, directory):
    """Yields a list, which afterwards holds how long the threads spent in profilers' timer interrupts and signals."""
    output, total = directory / "interruptions.data", []
    command = ["perf", "record", "--no-buildid", "--delay=1", "-p", pid, "-o", output]
    timer = re.search(r"^(\w+) t perf_swevent_hrtimer$", Path("/proc/kallsyms").read_text(), re.MULTILINE)[1]
    command += ["-e", TIMER, "--filter", f"function == 0x{timer}"]
    for begin, end in ENDS.items():
        command += ["-e", begin, *(["--filter", SIGNALS] if begin.startswith("signal") else []), "-e", end]
    with started(*command, stderr=subprocess.PIPE) as process:
        read_until(process.stderr, "Events enabled")
        yield total
        process.send_signal(signal.SIGINT)
        process.communicate()
    script = ["perf", "script", "--ns", "--fields=tid,time,event", "-i", output]
    total.append(_total_ns(subprocess.run(script, check=True, capture_output=True, text=True).stdout))


def profiler_threads_ns(pid):
    """The CPU time of each of the JVM's threads that works for a profiler, by tid."""
    times = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text().startswith(PROFILER_THREADS):
                times[task.name] = int((task / "schedstat").read_text().split()[0])
    return times
