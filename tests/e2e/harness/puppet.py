"""A JVM that runs methods on a test's command, and helpers for recordings that need the agent."""

import contextlib
import os
import re
import subprocess
import zipfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from harness.building import built, java_classes
from harness.running import read_until, recording, started
from harness.tools import BUILD, WORKLOADS, java

AGENT = BUILD / "libweft-agent.so"
AGENT_RUNS = "the agent is running"
ATTACH_NOTICE = re.compile(r"WARNING: (A JVM TI agent has|If a serviceability tool|Dynamic loading of agents) .*\n")
MB = 1 << 20
WITHOUT_BPF = ("setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin") if os.geteuid() == 0 else ()
QUIET = ("-XX:TieredStopAtLevel=1", "-Xshare:auto", "-XX:-UsePerfData", "-XX:ErrorFile=/tmp/weft-test-crash-%p.log")
# For a test that needs the names in CPU samples while garbage is collected: without its counters the JVM cannot show
# that no class was unloaded. Kept out of /tmp, they leave no file behind.
COUNTERS = ("-XX:+UsePerfData", "-XX:+PerfDisableSharedMem")


def agent_build_id():
    notes = subprocess.run(["readelf", "--notes", AGENT], check=True, capture_output=True, text=True).stdout
    return bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])


def puppet_classes():
    return java_classes(*sorted(f"agent/{source.name}" for source in (WORKLOADS / "agent").glob("*.java")))


def puppet_command(*flags, jdk=17, orders=()):
    """With `orders`, the JVM runs those commands and exits."""
    return [java(jdk), *QUIET, "-Xmx1g", *flags, "-cp", puppet_classes(), "Puppet", *orders]


def redefining_flag(agent="Churn"):
    """Returns the -javaagent flag that lets the class `agent` redefine other classes."""

    def make(directory):
        with zipfile.ZipFile(directory / "churn.jar", "w") as jar:
            jar.writestr("META-INF/MANIFEST.MF", f"Premain-Class: {agent}\nCan-Redefine-Classes: true\n")

    return f"-javaagent:{built('churn-agent', [], make, agent) / 'churn.jar'}"


class Puppet:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.output = ""  # everything it printed, except its replies

    def __call__(self, method, *numbers):
        """Runs a static method of tests/workloads/agent, and returns its result as text."""
        print(method, *numbers, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("= "):
                return line[2:].strip()
            self.output += line
        raise AssertionError(f"the JVM died in {method}:\n{self.output}")

    def finish(self):
        """Lets the JVM exit, and returns its other output, without JEP 451's warning about an attached agent."""
        self.process.stdin.close()
        self.output += self.process.stdout.read()
        assert self.process.wait() == 0, self.output
        return ATTACH_NOTICE.sub("", self.output)

    def has_agent(self):
        return "libweft-agent.so" in Path(f"/proc/{self.pid}/maps").read_text()


@contextlib.contextmanager
def puppet_from(*command, **options):
    with started(*command, ready="ready", stderr=subprocess.STDOUT, **options) as process:
        yield Puppet(process)


def puppet(*flags, jdk=17, prefix=(), **options):
    return puppet_from(*prefix, *puppet_command(*flags, jdk=jdk), **options)


@contextlib.contextmanager
def agent_recording(jvm, path, *flags, until=AGENT_RUNS, prefix=()):
    """Records without BPF, unless `flags` has -F. The block is entered when weft has said `until`."""
    if "-F" not in flags and any(str(flag).startswith("--lock") for flag in flags):
        prefix = *WITHOUT_BPF, *prefix
    with recording("--verbose", "-F", 0, "-p", jvm.pid, "-o", path, *flags, prefix=prefix) as process:
        while until not in process.log:
            assert "no agent" not in process.log, process.log
            process.log += read_until(process.stderr, "\n")
        yield process


def bytes_by_method(events):
    """Weights by the innermost frame's name."""
    totals = Counter()
    for event in events:
        totals[event.stack[0].name] += event.weight
    return totals


def final_snapshot(recorded):
    return [event for event in recorded.events("jdk.OldObjectSample") if event.last]


def copy_counts(log):
    """What --verbose says of the allocation stacks: how many there were, were copied, were checked, and failed."""
    found = re.search(r"of (\d+) allocation stacks, (\d+) were copied and (\d+) checked; (\d+) copies", log)
    return SimpleNamespace(**dict(zip(("all", "copied", "checked", "failed"), map(int, found.groups()), strict=True)))
