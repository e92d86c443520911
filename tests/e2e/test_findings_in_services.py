"""Plants a cause in a real service, and expects it on the first screen of a report without options. The same service
without the fault must raise no finding."""

import contextlib
import os
import re
import shlex
import signal
import time
from pathlib import Path

import pytest

from harness.applications import kafka_with_producers, lucene_command, spring_boot_command, spring_boot_under_load
from harness.running import read_until, started, wait_for, weft
from harness.tools import WEFT
from harness.waiting import cpu_limit

pytestmark = pytest.mark.long

ROUTES = ["order"] * 8 + ["report"] * 6
# At full speed the indexer, its merges and the JIT fill two cores, and do wait for a CPU.
INDEXER_PACE = 900, 20


@contextlib.contextmanager
def container(cores):
    """Yields the words that start a command in a cgroup. It goes before the host's other work, since on a busy host a
    healthy service does wait for a CPU, and the report would say so."""
    with cpu_limit(cores) as members:
        for name, weight in ("cpu.shares", 102400), ("cpu.weight", 10000):
            if members.with_name(name).exists():
                members.with_name(name).write_text(str(weight))
        yield "sh", "-c", f'echo $$ >{members} && exec "$@"', "-"


@pytest.fixture
def ahead():
    with container(os.cpu_count()) as prefix:
        yield prefix


def findings_of(directory):
    """The findings on the first screen, each with the output of its command."""
    text = weft("report", "weft.jfr", cwd=directory).stdout
    print(text)
    assert len(text.splitlines()) <= 100
    screen = "\n".join(text.splitlines()[:25]) + "\n"
    found = {}
    for whole, title, command in re.findall(r"^(\d\. (.*?):.*?\n   \$ weft (.*?)\n)", screen, re.MULTILINE | re.DOTALL):
        found.setdefault(title, whole + weft(*shlex.split(command), cwd=directory).stdout)
    assert ("Nothing stands out." in screen) == (not found)
    return found


def compiler_ticks(pid):
    ticks = 0
    for path in Path(f"/proc/{pid}/task").glob("*/stat"):
        try:
            name, _, fields = path.read_text().rpartition(")")
        except OSError:  # the thread has ended
            continue
        ticks += sum(map(int, fields.split()[11:13])) if "CompilerThre" in name else 0
    return ticks


def examine(jvm, directory):
    """Waits until the JIT compilers have taken under a tenth of a core for 4 s, and then records."""

    def is_warm():
        before = compiler_ticks(jvm.pid)
        time.sleep(4)
        return compiler_ticks(jvm.pid) - before < 40

    wait_for(is_warm, "the JVM to warm up", timeout=240)
    weft("record", "--all", "-p", jvm.pid, "-d", 10, cwd=directory)
    return findings_of(directory)


def test_kafka_flushing_each_message(tmp_path, ahead):
    with kafka_with_producers(1, 2, prefix=ahead) as broker:
        found = examine(broker, tmp_path)
    assert re.match(r"\d\. File flushes: the \d+ threads data-plane-kafka-request-handler-\* ", found["File flushes"])
    assert re.search(r"in [fm](data)?sync", found["File flushes"])
    assert "; the holder was flushing files" in found["Lock contention"]


def test_kafka_without_flushing(tmp_path, ahead):
    with kafka_with_producers(2**62, 2, prefix=ahead) as broker:
        assert examine(broker, tmp_path) == {}
    waits = weft("report", "weft.jfr", "-e", "wall", cwd=tmp_path).stdout
    assert "Idle threads are folded away" in waits
    total, idle = (int(count.replace(",", "")) for count in re.findall(r": ([\d,]+) samples", waits)[:2])
    assert idle > 0.95 * total


@pytest.mark.parametrize("virtual", ["false", "true"])
def test_spring_boot_with_a_starved_pool(tmp_path, ahead, virtual):
    command = [*ahead, *spring_boot_command(21, 4, f"--spring.threads.virtual.enabled={virtual}")]
    with spring_boot_under_load(command, ROUTES, tmp_path, pause=0.05) as jvm:
        found = examine(jvm, tmp_path)
    assert list(found) == ["Starved pool"]
    assert re.match(
        r".* in ConcurrentBag\.borrow.*\n.* in Orders\.callBilling:\d+\n   at orders/Orders\.", found["Starved pool"]
    )


def test_spring_boot_with_enough_connections(tmp_path, ahead):
    command = [*ahead, *spring_boot_command(21, 20)]
    with spring_boot_under_load(command, ROUTES, tmp_path, pause=0.05) as jvm:
        assert examine(jvm, tmp_path) == {}


def test_spring_boot_starting_up(tmp_path, ahead):
    with started(*ahead, WEFT, "record", "--all", "--", *spring_boot_command(21, 4), cwd=tmp_path) as recorder:
        read_until(recorder.stdout, "Started Orders")
        recorder.send_signal(signal.SIGINT)
        recorder.communicate(timeout=120)
    found = findings_of(tmp_path)
    assert {"Class loading", "JIT compilation"} <= set(found)


@pytest.mark.parametrize("polls", [False, True])
def test_lucene_with_slow_safepoints_and_without(tmp_path, ahead, polls):
    flags = ["-XX:+UseCountedLoopSafepoints", "-XX:LoopStripMiningIter=1000"] if polls else []
    with started(*ahead, *lucene_command(tmp_path / "index", *flags), *INDEXER_PACE, ready="ready") as jvm:
        found = examine(jvm, tmp_path)
    assert list(found) == ([] if polls else ["JVM stops"])
    assert polls or re.match(
        r".*\n.* time to safepoint, .* in Indexer\.checksum\n   at Indexer\.checksum", found["JVM stops"]
    )


@pytest.mark.parametrize("cores", [0.3, 4])
def test_lucene_with_a_tight_cpu_limit_and_a_loose_one(tmp_path, cores):
    flags = "-XX:+UseCountedLoopSafepoints", "-XX:LoopStripMiningIter=1000"
    command = lucene_command(tmp_path / "index", *flags)
    with container(cores) as prefix, started(*prefix, *command, *INDEXER_PACE, ready="ready") as jvm:
        found = examine(jvm, tmp_path)
    assert list(found)[:1] == (["CPU limit"] if cores < 1 else [])
    assert cores > 1 or re.search(r"the process gets 0\.[23]\d cores.*\[throttled", found["CPU limit"], re.DOTALL)
