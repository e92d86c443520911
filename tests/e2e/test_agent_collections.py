"""Following live objects must not change how the JVM collects garbage. The JVM's own log is the judge."""

import contextlib
import re
from dataclasses import dataclass

import pytest

from harness.puppet import MB, agent_recording, bytes_by_method, final_snapshot, puppet
from harness.recording import load

G1, SERIAL, PARALLEL, Z, SHENANDOAH = (f"-XX:+Use{name}GC" for name in ("G1", "Serial", "Parallel", "Z", "Shenandoah"))
HEAP = "-Xms256m", "-Xmx256m"
ZGC_PAGES_MB = 3 * 8  # which the first few tracked objects can take in that heap


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@dataclass
class Collections:
    stops: int  # full collections and allocation stalls
    markings: int
    old_peak_mb: int


def read_log(text):
    zgc_rows = re.findall(r"Old Generation Statistics:\n.*\n.*Used:(.*)", text)
    old = [int(size) for row in zgc_rows for size in re.findall(r"(\d+)M", row)]
    g1_regions = re.findall(r"Old regions: \d+->(\d+)\n(?:.*Archive.*\n)?.*Humongous regions: \d+->(\d+)", text)
    old += [int(plain) + int(humongous) for plain, humongous in g1_regions]  # of 1 MiB each
    old += [int(size) // 1024 for size in re.findall(r"(?:ParOldGen|Tenured): \S+->(\d+)K", text)]
    summary = "\n".join(re.findall(r"^\[gc *\].*", text, re.MULTILINE))
    assert "->" in summary, text
    return Collections(
        stops=len(re.findall(r"Pause Full|Pause Degenerated|Allocation Stall \(", summary)),
        markings=len(re.findall(r"Pause Remark|Pause Final Mark|Major Collection.*->", summary)),
        old_peak_mb=max(old, default=0),
    )


def collections_of(directory, jdk, recorder, order, recorded):
    log = directory / f"gc-{recorded}.log"
    with puppet(recorder, *HEAP, f"-Xlog:gc*:file={log}:tags", jdk=jdk) as jvm:
        with agent_recording(jvm, directory / "r.jfr", "--live") if recorded else contextlib.nullcontext():
            jvm(*order)
        jvm.finish()
    return read_log(log.read_text())


HUMONGOUS, MEDIUM, QUEUE = ("Garbage.arrays", 500, 2048), ("Garbage.arrays", 2000, 512), ("Garbage.queue", 600)


@pytest.mark.parametrize(
    ("jdk", "recorder", "order"),
    [
        (21, G1, HUMONGOUS),
        *(long(jdk, G1, HUMONGOUS) for jdk in (17, 25, 26, 27)),
        *(long(25, recorder, order) for recorder in (G1, SERIAL, PARALLEL, SHENANDOAH) for order in (MEDIUM, QUEUE)),
    ],
)
def test_garbage_is_collected_as_it_is_without_weft(tmp_path, jdk, recorder, order):
    alone, recorded = (collections_of(tmp_path, jdk, recorder, order, recorded) for recorded in (False, True))
    assert recorded.stops <= alone.stops
    assert recorded.markings <= alone.markings * 1.2 + 1
    assert recorded.old_peak_mb <= alone.old_peak_mb * 1.2 + 3  # an array can be in use during a pause


# How often ZGC collects, and whether it keeps up, depends on the machine's load. What it promotes does not.
@pytest.mark.parametrize(("jdk", "order"), [(25, QUEUE), (25, MEDIUM), long(27, QUEUE), long(27, MEDIUM)])
def test_zgc_does_not_promote_the_garbage(tmp_path, jdk, order):
    assert collections_of(tmp_path, jdk, Z, order, recorded=True).old_peak_mb <= 2 * ZGC_PAGES_MB
    assert "leave out those that have references" in load(tmp_path / "r.jfr").events("weft.Gap")[0].description


@pytest.mark.parametrize(
    ("jdk", "recorder"),
    [(25, G1), (25, Z), *(long(25, other) for other in (SERIAL, PARALLEL, SHENANDOAH)), long(11, G1), long(27, G1)],
)
def test_a_leak_of_large_arrays_is_found_with_its_holder(tmp_path, jdk, recorder):
    flags = "--live", "--live-gc", "--live-roots=30s"
    with puppet(recorder, "-Xmx512m", "-Xcheck:jni", jdk=jdk) as jvm:
        with agent_recording(jvm, tmp_path / "r.jfr", *flags):
            jvm("Garbage.leakArrays", 200, 768)
        assert jvm.finish() == ""
    survivors = final_snapshot(load(tmp_path / "r.jfr"))
    retained = bytes_by_method(survivors)
    assert 75 * MB < retained["leak"] < 300 * MB and retained["arrays"] < retained["leak"] / 2
    assert {e.root.description for e in survivors if e.stack[0].name == "leak"} == {"Garbage.leaked"}


def test_arrays_that_g1_moves_are_still_followed(tmp_path):
    log = tmp_path / "gc.log"
    flags = "--alloc=64k", "--live", "--live-gc"
    with puppet(G1, *HEAP, f"-Xlog:gc*:file={log}", jdk=25) as jvm, agent_recording(jvm, tmp_path / "r.jfr", *flags):
        jvm("Garbage.fragment", 25, 4000, 100_000)
    assert "maximal" in log.read_text().lower()
    retained = bytes_by_method(final_snapshot(load(tmp_path / "r.jfr")))
    assert retained["leak"] == pytest.approx(25 * 4000 * 1024, rel=0.01) and retained["fragment"] < MB
