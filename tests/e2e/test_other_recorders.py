"""What async-profiler and old JDKs record is shown as what it is, and what weft does not read is named."""

import gzip
import json
import re
import struct
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from harness.building import java_classes
from harness.recording import convert, load
from harness.running import weft
from harness.tools import TOOLS, jar, java

PARSER = "github.com/grafana/jfr-parser@v0.18.0"
long = pytest.mark.long


def titles(*arguments):
    return dict(re.findall(r"^== (.*?): (.*)", weft("report", *arguments).stdout, re.MULTILINE))


def rows(path, kind):
    """Without the samples that have no stack, which Grafana's parser drops."""
    text = weft("report", path, "-e", kind, "--format=collapsed").stdout
    pairs = [row.rsplit(" ", 1) for row in text.splitlines() if not row.startswith("[no stack]")]
    return [(stack.split(";"), int(count)) for stack, count in pairs]


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """Recordings by async-profiler 2.8 to 4.4, the JDK and Datadog, each with what Grafana's parser finds in it."""
    command = [TOOLS / "go" / "bin" / "go", "mod", "download", "-json", PARSER]
    result = subprocess.run(command, cwd=tmp_path_factory.mktemp("go"), capture_output=True, check=True)
    return Path(json.loads(result.stdout)["Dir"]) / "parser" / "testdata"


def grafana_rows(recording, profile):
    """Its stacks, and their last value: nanoseconds at 10 ms a sample, or bytes."""
    name = re.compile(rf"{re.escape(recording.name.removesuffix('.jfr.gz'))}_\d_{profile}_expected_collapsed\.txt\.gz")
    texts = {gzip.decompress(path.read_bytes()) for path in recording.parent.iterdir() if name.fullmatch(path.name)}
    found = [row for text in texts for row in re.findall(r"^(.*) \[(?:\d+ )?(\d+)\]$", text.decode(), re.MULTILINE)]
    return [(stack.split(";"), int(value)) for stack, value in found]


def by_depth(stacks, unit=1):
    counts = Counter()
    for frames, value in stacks:
        counts[len(frames) - (frames[0] == "[truncated]")] += value // unit
    return counts


def total(stacks):
    return sum(value for _, value in stacks)


def test_samples_and_bytes_agree_with_grafanas_parser(collection):
    compared = Counter()
    for path in sorted(collection.glob("*.jfr.gz")):
        found = titles(path)
        cpu, wall = grafana_rows(path, "process_cpu.*seconds"), grafana_rows(path, "wall_wall__nanoseconds")
        # It takes the running threads of a wall-clock profile for a CPU profile besides.
        if wall:
            assert "CPU" not in found and total(rows(path, "wall")) == total(wall) // 10**7, path
        elif cpu and "Wall clock" not in found:
            assert by_depth(rows(path, "cpu")) == by_depth(cpu, 10**7), path
        allocated = grafana_rows(path, "memory_alloc_sample.*_bytes") or grafana_rows(path, "memory_alloc_.*_bytes")
        if allocated:
            assert total(rows(path, "alloc")) == total(allocated), path
        compared.update(found.keys())
    assert (compared["CPU"], compared["Wall clock"]) == (22, 5)


def test_cpu_and_wall_clock_in_old_recordings(collection):
    assert titles(collection / "cortex-dev-01__kafka-0__cpu__0.jfr.gz") == {"CPU": "478 samples, 4.8 s, 0.48 cores"}
    both = titles(collection / "async-profiler.jfr.gz")
    assert (both["CPU"], both["Wall clock"]) == ("110 samples, 1.1 s, 0.02 cores", "199,551 samples, 11h05m")


def test_native_allocations_of_async_profiler(collection, tmp_path):
    path = tmp_path / "nativemem.jfr"
    path.write_bytes(gzip.decompress((collection / "nativemem.jfr.gz").read_bytes()))
    for kind, flags in {"nativemem": [], "nativeleak": ["--leak", "--tail", "0"]}.items():
        theirs = convert(path, tmp_path / "x.collapsed", "--nativemem", "--total", *flags).read_text()
        assert sum(size for _, size in rows(path, kind)) == sum(int(row.split()[-1]) for row in theirs.splitlines()) > 0


def test_what_is_not_read_is_named(collection, tmp_path):
    path = tmp_path / "loads.jfr"
    settings = "settings=none,+jdk.ClassLoad#enabled=true,+jdk.ClassLoad#stackTrace=true"
    flag = f"-XX:StartFlightRecording:{settings},filename={path}"
    subprocess.run([java(), flag, "--list-modules"], check=True, capture_output=True)
    text = weft("report", path).stdout
    assert re.match(r"Not read: [\d,]+ jdk.ClassLoad", text.splitlines()[1]) and "no samples" not in text
    log = weft("report", path, "--format=pprof", status=1).stderr
    assert "jdk.ClassLoad" in log and "no samples" not in log
    assert "1,512 datadog.ExecutionSample" in weft("report", collection / "event-with-type-zero.jfr.gz").stdout


def profiled(directory, options, seconds=0):
    library = zipfile.ZipFile(jar("async-profiler")).extract("linux-x64/libasyncProfiler.so", directory)
    path = directory / "async.jfr"
    command = [java(), f"-agentpath:{library}=start,{options},file={path}", "-Xmn8m"]
    subprocess.run([*command, "-cp", java_classes("Warehouse.java"), "Warehouse", str(seconds)], check=True)
    return path


@pytest.mark.parametrize(
    ("event", "interval"),
    [
        ("page-faults", 50),
        pytest.param("context-switches", 0, marks=long),
        pytest.param("Warehouse.pickList", 0, marks=long),
    ],
)
def test_async_profilers_other_events_are_counted_under_their_names(tmp_path, event, interval):
    path = profiled(tmp_path, f"event={event},wall=20ms" + (f",interval={interval}" if interval else ""))
    samples = load(path).counts["jdk.ExecutionSample"]
    found = titles(path)
    assert list(found) == ["Wall clock", event]
    assert found[event] == (f"{samples * interval:,} events in " if interval else "") + f"{samples:,} samples"


@long
def test_a_range_knows_the_event_that_only_the_first_chunk_names(tmp_path):
    path = profiled(tmp_path, "event=Warehouse.book,chunktime=5s", seconds=9)
    assert load(path).chunks > 1
    assert list(titles(path, "--from", 7)) == ["Warehouse.book"]


def varint(number):
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7) if number >= 0x80 else bytes([number])


def renamed(chunk, rename):
    """The chunk, with other strings in its metadata."""
    at = start = struct.unpack_from(">Q", chunk, 24)[0]

    def number():
        nonlocal at
        value = 0
        for shift in range(0, 63, 7):
            at += 1
            value |= (chunk[at - 1] & 0x7F) << shift
            if chunk[at - 1] < 0x80:
                break
        return value

    end, _ = start + number(), [number() for _ in range(4)]
    texts = []
    for _ in range(number()):
        assert number() == 4, "the JDK writes these as UTF-16"
        texts.append(rename("".join(chr(number()) for _ in range(number()))).encode())
    body = bytes(4) + varint(len(texts)) + b"".join(b"\3" + varint(len(text)) + text for text in texts) + chunk[at:end]
    record = varint(len(body) + 3) + body
    sizes = struct.pack(">HHQ8sQ", 1, 0, len(chunk) + len(record), chunk[16:24], len(chunk))
    return chunk[:4] + sizes + chunk[32:] + record


def test_the_names_of_jdk_9_and_10(collection, tmp_path):
    def as_in_jdk_9(name):
        name = re.sub(r"^jdk\.types\.", "com.oracle.jfr.types.", name)
        return re.sub(r"^jdk\.(?=[A-Z])", "com.oracle.jdk.", name)

    new = collection / "dd-trace-java.jfr.gz"
    (tmp_path / "old.jfr").write_bytes(renamed(gzip.decompress(new.read_bytes()), as_in_jdk_9))
    old_text, new_text = (weft("report", path).stdout for path in (tmp_path / "old.jfr", new))
    assert "25 com.oracle.jdk.JavaMonitorWait" in old_text
    assert old_text.partition("\n\n")[2] == new_text.partition("\n\n")[2] and "== CPU: 113 samples, 1 s" in old_text
