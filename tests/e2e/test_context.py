"""Trace ids, span ids, virtual threads, labels and native addresses, as the readers of other tools see them."""

import json
import re
import subprocess
from collections import Counter

import pytest

from harness.building import native
from harness.recording import assert_readers_agree, go_reader, jfr_tool, load
from harness.running import weft
from harness.scripted import INTERVALS, SECOND, every_kind, line, scripted, tool
from harness.tools import java

TRACE, SPAN = "fedcba98765432100123456789abcdef", "8000000000000001"
IDS = {"trace_hi": int(TRACE[:16], 16), "trace_lo": int(TRACE[16:], 16), "span": int(SPAN, 16)}
LABELS = {"route": "GET /cart?a=b", **{f"key{n}": str(n) for n in range(9)}}
CONTEXT = {**IDS, "labels": ";".join(f"{key}={value}" for key, value in LABELS.items())}
FIELDS = "".join(f"\t{name}={value}" for name, value in CONTEXT.items())
# The first chunk has no context, and in the second every event has one.
PLAIN = [*every_kind(), line("chunk"), *INTERVALS, *every_kind(SECOND)]
TRACED = [*every_kind(), line("chunk"), *INTERVALS, *(row[:-1] + FIELDS + "\n" for row in every_kind(SECOND))]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("context")
    return {
        "none": scripted(directory / "none.jfr", PLAIN),
        "records": scripted(directory / "records.jfr", TRACED),
        "fields": scripted(directory / "fields.jfr", TRACED, "--context-in-events"),
    }


@pytest.mark.parametrize("jdk", [17, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 21, 25))])
def test_readers_count_the_same_with_either_form_of_context(paths, jdk):
    records, fields = (assert_readers_agree(paths[form], jdk) for form in ("records", "fields"))
    assert records.counts["jdk.ExecutionSample"] == 10
    for name in records.counts.keys() - {"weft.Context"}:
        assert fields.counts[name] == records.counts[name]
    for event in (records.events("weft.Context")[0], fields.events("jdk.ExecutionSample")[-1]):
        ids = (event.traceIdHi, event.traceIdLo, event.spanId)
        assert [number % 2**64 for number in ids] == list(IDS.values())
        assert dict(label.split("=", 1) for label in event.labels.splitlines()) == LABELS


def test_grafana_sees_the_ids_and_counts_the_same(paths):
    rows = {form: go_reader("grafana", path.read_bytes()).splitlines() for form, path in paths.items()}
    assert rows["records"] == rows["none"]
    assert [row.split()[0] for row in rows["fields"]] == [row.split()[0] for row in rows["none"]]
    traced = Counter(row.split()[0] for row in rows["fields"] if row.endswith(f" {TRACE} {SPAN}"))
    assert traced == {"cpu": 5, "wall": 1, "monitor": 1}


def pprof_samples(path, *options):
    profile = weft("report", path, "--format=pprof", *options, text=False).stdout
    return json.loads(go_reader("pprof", profile))["samples"]


@pytest.mark.parametrize("form", ["records", "fields"])
def test_labels_filter_a_report_and_reach_pprof(paths, form):
    everything = weft("report", paths[form], "--format=collapsed").stdout
    assert everything == weft("report", paths["none"], "--format=collapsed").stdout
    samples = pprof_samples(paths[form], "--label", " route = GET /cart* ", "--label=key3=3")
    assert sum(sample["values"][0] for sample in samples) == 5
    assert all({key: sample["labels"][key][0] for key in LABELS} == LABELS for sample in samples)
    assert "is not KEY=VALUE" in weft("report", paths[form], "--label", "route", status=2).stderr


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


VIRTUAL = """class Main {
    static volatile long sum;
    static void spin() {
        for (long end = System.nanoTime() + 500_000_000L; System.nanoTime() < end;)
            for (int i = 0; i < 100_000; i++) sum += i;
    }
    public static void main(String[] arguments) throws Exception {
        spin();
        Thread.ofVirtual().start(Main::spin).join();
    }
}"""


@pytest.mark.long
@pytest.mark.parametrize("jdk", [21, 25])
def test_the_virtual_threads_of_the_jdk_recorder_stay_virtual(tmp_path, jdk):
    theirs, ours = tmp_path / "theirs.jfr", tmp_path / "ours.jfr"
    (tmp_path / "Main.java").write_text(VIRTUAL)
    output_of(java(jdk), f"-XX:StartFlightRecording=filename={theirs},settings=profile", tmp_path / "Main.java")
    printed = json.loads(jfr_tool("print", "--json", "--events", "jdk.ExecutionSample", theirs, jdk=jdk))
    threads = [event["values"]["sampledThread"] for event in printed["recording"]["events"]]
    virtual = [thread["javaThreadId"] for thread in threads if thread["virtual"]]
    assert 0 < len(virtual) < len(threads)
    ours.write_bytes(
        subprocess.run([tool("rewrite")], input=theirs.read_bytes(), capture_output=True, check=True).stdout
    )
    again = [event.thread for event in load(ours).events("jdk.ExecutionSample")]
    assert Counter(thread.java_id for thread in again if thread.is_virtual) == Counter(virtual)


def test_a_stripped_library_can_be_symbolized_afterwards(tmp_path):
    library = native("libspin.so", "stripped_library.c", flags=["-Wl,--build-id,-soname,libspin.so"])
    program = native("spin", "stripped_library.c", flags=["-DPROGRAM", str(library)])
    output_of("strip", "-o", tmp_path / "libspin.so", library)
    weft("record", "-F", 999, "-o", tmp_path / "spin.jfr", "--", "env", f"LD_LIBRARY_PATH={tmp_path}", program)

    hottest = max(pprof_samples(tmp_path / "spin.jfr"), key=lambda sample: sample["values"][0])
    assert hottest["stack"][0].startswith("libspin.so+0x")
    build_id = re.search(r"Build ID: (\w+)", output_of("readelf", "-n", library))[1]
    assert [place[:2] for place in hottest["places"][:2]] == [["libspin.so", build_id]] * 2
    names = output_of("addr2line", "-f", "-e", library, *(hex(place[2]) for place in hottest["places"][:2]))
    assert names.splitlines()[::2] == ["hidden_loop", "spin"]
