"""Every recording of a JVM divides its resident memory. The figures are checked against smaps and the JVM's own."""

import re
import time
from pathlib import Path

import pytest

from harness.browser import chromium, opened
from harness.building import java_classes
from harness.recording import assert_readers_agree, load
from harness.running import read_until, recording, started, weft
from harness.tools import JDK_VERSIONS, java

MIB = 1 << 20
PARTS = ("Heap", "Metaspace", "CodeCache", "Stacks", "DirectBuffers", "MallocFree", "Other", "Files")
HEAP_BASE = 0x2_0000_0000
COLLECTORS = [(8, "Parallel"), (11, "Serial"), (17, "Shenandoah"), (17, "Z"), (25, "Z")]


def parts_jvm(directory, *flags, jdk=17):
    command = [java(jdk), *flags, f"-XX:HeapBaseMinAddress={HEAP_BASE}", "-cp", java_classes("memory/Parts.java")]
    return started(*command, "Parts", ready="ready", cwd=directory)


def take(jvm, part, mib):
    """Returns the JVM's own figures for the metaspace and the code cache in use."""
    print(part, mib, file=jvm.stdin, flush=True)
    return [int(word) for word in read_until(jvm.stdout, "taken").split()[-2:]]


def smaps(pid):
    """(start, end, path, resident bytes) for each mapping."""
    pattern = r"^(\w+)-(\w+) (?:\S+ ){4} *(.*)\n(?:.*\n)+?Rss: +(\d+)"
    found = re.findall(pattern, Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
    return [(int(start, 16), int(end, 16), path, int(kib) << 10) for start, end, path, kib in found]


def resident_heap(mappings, heap_end):
    # Up to JDK 11 the class space follows the heap, and the kernel merges its full first pages into the same mapping.
    inside = [size - max(end - heap_end, 0) for start, end, _, size in mappings if HEAP_BASE <= start < heap_end]
    return sum(size for _, _, path, size in mappings if "java_heap" in path) or sum(inside)


def divided(pid, directory, *options):
    weft("record", "-p", pid, *options, "-d", "2500ms", "-o", directory / "parts.jfr")
    return [event for event in load(directory / "parts.jfr").events("weft.Memory") if event.rssFiles][-1]


@pytest.mark.parametrize(
    ("jdk", "collector", "heap_mib"),
    [
        (17, "G1", 1024),
        *(pytest.param(jdk, "G1", 128, marks=pytest.mark.long) for jdk in JDK_VERSIONS),
        *(pytest.param(*each, 1024, marks=pytest.mark.long) for each in COLLECTORS),
    ],
)
def test_each_part_is_what_the_jvm_took(tmp_path, jdk, collector, heap_mib):
    # weft counts the pages of a small heap, and gets those of a large one by subtraction.
    flags = [
        f"-XX:+Use{collector}GC",
        f"-Xms{heap_mib}m",
        f"-Xmx{heap_mib}m",
        "-XX:CompileCommand=exclude,Parts.descend",
    ]
    with parts_jvm(tmp_path, *flags, jdk=jdk) as jvm:
        for part, mib in {"heap": 40, "direct": 50, "malloc": 300, "file": 70, "classes": 20}.items():
            take(jvm, part, mib)
        metaspace, code = take(jvm, "threads", 20)
        event = divided(jvm.pid, tmp_path)
        mappings = smaps(jvm.pid)

    assert sum(getattr(event, f"rss{part}") for part in PARTS) == event.rss
    assert event.rss == pytest.approx(sum(size for *_, size in mappings), rel=0.05)
    assert event.rssHeap == pytest.approx(resident_heap(mappings, HEAP_BASE + heap_mib * MIB), abs=4 * MIB)
    assert event.rssDirectBuffers == pytest.approx(50 * MIB, abs=MIB)
    # Class loaders get whole chunks, so more is resident than the JVM counts as used.
    assert metaspace * 0.9 < event.rssMetaspace < metaspace * 1.5 + 12 * MIB
    assert code / 2 < event.rssCodeCache < code + 4 * MIB
    assert 14 * MIB < event.rssStacks < 30 * MIB  # an interpreted frame takes about 100 bytes
    assert 70 * MIB < event.rssFiles < 120 * MIB
    assert 300 * MIB < event.rssOther < 450 * MIB


@pytest.mark.parametrize("options", ["-F0 --alloc", pytest.param("--java-stacks=agent", marks=pytest.mark.long)])
def test_memory_is_divided_when_no_sampler_reads_the_jvm(tmp_path, options):
    with parts_jvm(tmp_path, "-Xmx128m") as jvm:
        take(jvm, "direct", 50)
        event = divided(jvm.pid, tmp_path, *options.split())
        mappings = smaps(jvm.pid)
    assert event.rss == pytest.approx(sum(size for *_, size in mappings), rel=0.05)
    assert event.rssHeap == pytest.approx(resident_heap(mappings, HEAP_BASE + 128 * MIB), abs=4 * MIB)
    assert event.rssDirectBuffers == pytest.approx(50 * MIB, abs=MIB)


@pytest.mark.long
def test_the_report_and_the_page_name_the_part_that_grows(tmp_path):
    output = tmp_path / "growth.jfr"
    with (
        parts_jvm(tmp_path, "-XX:+UseSerialGC", "-Xmx512m", "-Xmn4m", "-Xint") as jvm,
        recording("-p", jvm.pid, "-o", output),
    ):
        start = time.monotonic()
        while time.monotonic() < start + 8:
            take(jvm, "direct", 1)
            time.sleep(0.1)
    events = [event for event in assert_readers_agree(output).events("weft.Memory") if event.rssFiles]
    rate = (events[-1].rss - events[0].rss) / (events[-1].startTime - events[0].startTime) * 1e9 / MIB

    text = weft("report", output, "--top", 10).stdout
    assert re.search(rf"^== Memory of Parts \({jvm.pid}\): .* resident; its cgroup uses ", text, re.MULTILINE), text
    ((part, reported, advice),) = re.findall(r"Growing: (.*), \+([\d.]+) MiB/s\. (.*)", text)
    assert part == "direct buffers" and float(reported) == pytest.approx(rate, rel=0.35)
    assert re.search(rf"weft record .* -p {jvm.pid}$", advice)

    weft("report", output, "-o", tmp_path / "growth.html")
    with chromium() as browser, opened(browser, tmp_path / "growth.html") as page:
        page.get_by_role("button", name="Memory").click()
        assert "Growing: direct buffers" in page.inner_text("#details")
        assert page.locator("svg.stacked polygon").count() == len(PARTS)
