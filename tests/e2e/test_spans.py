"""Span ids, read from JVMs that run OpenTelemetry's own library, against the ids that the program says it had."""

import re
import time
import zipfile
from collections import Counter

import pytest

from harness.building import java_classes
from harness.daemon import Daemon
from harness.otlp import collector, totals
from harness.recording import assert_readers_agree, go_reader, load
from harness.running import recording, started, wait_for, weft
from harness.sandbox import sandbox
from harness.scripted import MS
from harness.tools import jar, java
from harness.traced import ids_of, labels_of, sdk_jars, spring_boot, traced_command
from test_java_objects import HEAPS, matrix
from test_otlp import CPU, LOCK, OFF_CPU, WALL

TYPES = {
    "jdk.ExecutionSample": "cpu",
    "profiler.WallClockSample": "wall",
    "weft.OffCpu": "offcpu",
    "jdk.JavaMonitorEnter": "monitor",
    "jdk.ThreadPark": "park",
    "jdk.ObjectAllocationSample": "alloc",
}
EVENTS = ["-F", 499, "--wall=10ms", "--offcpu=2ms", "--lock=1ms"]
# No code of one method may lie inside another's, or a stack would not say which span it is in.
EXACT = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Traced::*"]


def number_of(event):
    """The request whose number the stack spells, or None."""
    bits = "".join({"Traced.zero": "0", "Traced.one": "1"}.get(name, "") for name in event.names)
    return int(bits, 2) if len(bits) == 20 and "Traced.request" in event.names else None


def check(result, table, has_agent=False):
    """Fails for any wrong id or name. Returns how many events of each kind were in a span, and how many had its id."""
    requests = {int(words[0]): words[1:] for words in map(str.split, table.read_text().splitlines()) if len(words) == 4}
    inside, found = Counter(), Counter()
    for name, kind in TYPES.items():
        for event in result.events(name):
            ids, number = ids_of(event), number_of(event)
            # While it is mounted or unmounted, a virtual thread has its span but none of its frames.
            switches = event.names[:1] == ("jdk/internal/vm/Continuation.enterSpecial",)
            is_whole = not switches and not any(frame.type == "weft" for frame in event.stack)
            # The agent passes a virtual thread's span on to the tasks with which the JDK schedules that thread.
            schedules = has_agent and "java/util/concurrent/ForkJoinTask.doExec" in event.names
            if "Traced.outside" in event.names or (number is None and is_whole and not schedules):
                assert not ids and not event.labels, event
            if number not in requests:
                continue
            trace, root, child = requests[number]
            spans = [root] if "Traced.inRoot" in event.names else [child] if "Traced.inChild" in event.names else None
            inside[kind] += bool(spans)
            found[kind] += bool(spans and ids and event.labels)
            if not ids:
                continue
            assert ids[0] == trace and ids[1] in (spans or [root, child]) and ids[2] in (root, None), event
            if not event.labels:
                continue
            endpoint = "GET /ödd/€" if number % 2 else "GET /even"
            labels = labels_of(event)
            assert labels.pop("span_name") == (endpoint if ids[1] == root else "query"), event
            assert labels == ({"endpoint": endpoint} if ids[2] else {}) and (ids[2] or ids[1] == child), event
    print({kind: f"{found[kind]}/{count}" for kind, count in inside.items()})
    return inside, found


def requests_in(table):
    return table.read_text().count("\n")


def record(directory, command, *options, requests=120):
    """Records a running Traced until it has served that many more requests."""
    path, table = directory / "spans.jfr", directory / "table"
    with started(*command, ready="ready") as jvm, recording("-p", jvm.pid, *options, "-o", path) as recorder:
        goal = requests_in(table) + requests
        wait_for(lambda: requests_in(table) >= goal, "requests", timeout=180)
    return path, recorder.log


def assert_nearly_all(inside, found, kinds, share):
    assert all(found[kind] for kind in kinds), (inside, found)
    assert found.total() >= share * inside.total(), (inside, found)


def record_and_check(directory, jdk, heap, is_long, **options):
    # Allocation is fast, and the young generation small, so that objects move all the time.
    flags = [*EXACT, *HEAPS[heap], *([] if "ZGC" in heap or "Shenandoah" in heap else ["-Xmn16m"])]
    events = [*EVENTS, *(["--alloc=64k"] if jdk > 8 else [])]
    command = traced_command(directory / "table", jdk, flags, **options)
    result = load(record(directory, command, *events, requests=400 if is_long else 100)[0], 25)
    # On a busy machine a GC takes longer, and a thread that wakes during one has no id.
    kinds = set(TYPES.values()) - ({"alloc"} if jdk == 8 else set())
    assert_nearly_all(
        *check(result, directory / "table", options.get("source") == "agent"), kinds, 0.98 if is_long else 0.8
    )
    # The request that hangs was asleep before weft began, so only the task scan or the reading of the heap sees it.
    hung = [event for event in result.events("profiler.WallClockSample") if number_of(event) == 0]
    assert any(map(ids_of, hung))


@pytest.mark.parametrize(("jdk", "heap"), matrix((17, "G1")))
def test_every_kind_of_event_has_its_span(tmp_path, request, jdk, heap):
    record_and_check(tmp_path, jdk, heap, request.node.get_closest_marker("long"))


@pytest.mark.parametrize(("jdk", "heap"), matrix((25, "ZGC"), jdks=[21, 25, 27]))
def test_virtual_threads_have_their_own_spans(tmp_path, request, jdk, heap):
    record_and_check(tmp_path, jdk, heap, request.node.get_closest_marker("long"), threads="virtual")


@pytest.mark.long
@pytest.mark.parametrize(("jdk", "heap", "threads"), [(8, "Parallel", "platform"), (25, "ZGC", "virtual")])
def test_spans_that_the_agent_bridges(tmp_path, jdk, heap, threads):
    record_and_check(tmp_path, jdk, heap, True, source="agent", threads=threads)


@pytest.mark.parametrize("is_launched", [True, pytest.param(False, marks=pytest.mark.long)])
def test_other_tools_find_the_ids(tmp_path, is_launched):
    """A JVM that weft launches has no spans yet when the recording must choose its form."""
    command = traced_command(tmp_path / "table", flags=EXACT)
    path, options = tmp_path / "spans.jfr", [*EVENTS, "--alloc=64k", "--chunk=1s"]
    if is_launched:
        weft("record", *options, "-o", path, "--", *command, 2)
    else:
        record(tmp_path, command, *options)
    result = assert_readers_agree(path)
    check(result, tmp_path / "table")
    assert "weft.Context" not in result.counts and "lacks its end" not in weft("report", path).stdout
    ours = Counter(ids_of(event)[:2] for event in result.events("jdk.ExecutionSample") if ids_of(event))
    rows = [row.split() for row in go_reader("grafana", path.read_bytes()).splitlines()]
    assert ours and ours == Counter((row[-2], row[-1]) for row in rows if row[0] == "cpu" and row[-1].strip("0"))


def assert_has_no_spans(path):
    result = load(path)
    assert any("Traced.inRoot" in event.names for event in result.events("jdk.ObjectAllocationSample"))
    assert "weft.Context" not in result.counts
    assert not any(hasattr(event, "spanId") for name in TYPES for event in result.events(name))


def test_spans_can_be_turned_off(tmp_path):
    command = traced_command(tmp_path / "table")
    assert_has_no_spans(record(tmp_path, command, *EVENTS, "--alloc=16k", "--no-spans", requests=20)[0])


@pytest.mark.parametrize(
    ("artifact", "name", "field"),
    [
        ("sdk-trace", "sdk/trace/SdkSpan", "parentSpanContext"),
        pytest.param("context", "context/ArrayBasedContext", "entries", marks=pytest.mark.long),
        pytest.param("context", "context/ThreadLocalContextStorage", "THREAD_LOCAL_STORAGE", marks=pytest.mark.long),
    ],
)
def test_a_library_with_other_fields_gets_a_message_and_no_ids(tmp_path, artifact, name, field):
    member = f"io/opentelemetry/{name}.class"
    with zipfile.ZipFile(jar(f"opentelemetry-{artifact}")) as old, zipfile.ZipFile(tmp_path / "new.jar", "w") as new:
        constant = b"\1" + len(field).to_bytes(2) + field.encode()
        new.writestr(member, old.read(member).replace(constant, constant[:-1] + b"_"))
    command = traced_command(tmp_path / "table", first=[tmp_path / "new.jar"])
    path, log = record(tmp_path, command, *EVENTS, "--alloc=16k", requests=20)
    message = f"its OpenTelemetry library has no field {name.split('/')[-1]}.{field}"
    assert message in log and message in weft("report", path).stdout
    assert "other fields than weft's agent knows" in log
    assert_has_no_spans(path)


def without_markers(names):
    """In OTLP, a frame such as [preempted] tells the thread's state."""
    return [name for name in names if not name.startswith("[")]


def milliseconds(text):
    number, _, unit = text.partition(" ")
    return float(number) * {"": 0, "ns": 1e-6, "µs": 1e-3, "us": 1e-3, "ms": 1, "s": 1000}[unit]


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("jdk", "is_virtual"), [(21, False), (25, True)])
def test_the_trace_id_of_a_slow_request_gives_its_stacks(tmp_path, jdk, is_virtual):
    flags = [f"-Dspring.threads.virtual.enabled={str(is_virtual).lower()}"]
    with sandbox() as host, collector(tmp_path) as receiver, spring_boot(jdk, flags, host.start) as service:
        service.check_out()
        daemon = Daemon(host, tmp_path, "-F", 99, "--offcpu", "--lock", "--wall=20ms", "--otlp", receiver.url)
        for item in range(200):
            service.get(f"/items/{item}")
        other = service.get("/slow")
        trace, root = service.check_out()
        service.get("/items/1")
        daemon.stop()
        sent = [sample for sample in receiver.samples() if sample.trace == trace]
        dump = daemon.dump("--trace", f"traceparent: 00-{trace}-{root}-01")
        text = weft("report", tmp_path / "dump.jfr").stdout
        assert daemon.dump("--span", root).counts == dump.counts
        daemon.dump()
        everything = weft("report", tmp_path / "dump.jfr").stdout
    print(text, everything, sep="\n")

    events = [event for name in TYPES for event in dump.events(name)]
    assert {ids_of(event)[::2] for event in events} == {(trace, root)}
    assert not any("checkout/Checkout.item" in event.names for event in events)
    for method, kind in ("price", "jdk.ExecutionSample"), ("reserve", "jdk.JavaMonitorEnter"):
        assert any(f"checkout/Checkout.{method}" in event.names for event in dump.events(kind)), method
    in_query = [event for event in events if any(name.startswith("org/h2/command/") for name in event.names)]
    assert in_query and all(ids_of(event)[1] != root for event in in_query)
    assert {labels_of(event)["endpoint"] for event in in_query} == {"GET /slow"}

    # The receiver has the same samples, each with a link to the same span.
    for kind, name, worth in (
        (CPU, "jdk.ExecutionSample", lambda event: 1),
        (WALL, "profiler.WallClockSample", lambda event: event.samples * 20 * MS),
        (OFF_CPU, "weft.OffCpu", lambda event: event.weight),
    ):
        dumped = Counter()
        for event in dump.events(name):
            dumped[ids_of(event)[1], *without_markers(event.names[1:])] += worth(event)  # the root is the process
        linked = [each for each in sent if each.type == kind]
        assert dumped and dumped == totals(linked, lambda each: (each.span, *without_markers(each.stack.split(";"))))
    assert any(each.type == LOCK and each.span == root and "Checkout.reserve" in each.stack for each in sent)

    row = re.search(rf"^(.*)  {trace}  GET /slow$", text, re.MULTILINE)[1]
    seen, cpu, locks, io, queue, stops, rest, unknown = map(milliseconds, re.findall(r"[\d.]+ [^\d ]+|0", row))
    assert (locks, io, rest) == pytest.approx((300, 400, 200), abs=80)
    assert cpu > 50 and unknown < seen / 5
    assert re.search(r"GET /slow \(2\)", everything) and "GET /items/{id} (" in everything
    assert other in everything and trace in everything


def test_a_blocked_thread_loses_a_span_that_another_thread_ends(tmp_path):
    classes = java_classes("spans/Lingering.java", "spans/Traced.java", classpath=sdk_jars())
    command = [java(), "-cp", ":".join(map(str, [classes, *sdk_jars()])), "Lingering"]
    events = "--wall", "--offcpu", "--lock"
    with started(*command, ready="ready") as jvm, recording("-p", jvm.pid, *events, "-o", tmp_path / "r.jfr"):
        time.sleep(1.5)
        print(file=jvm.stdin, flush=True)
        ended = int(jvm.stdout.readline()) * MS
        time.sleep(2.5)
    recorded = load(tmp_path / "r.jfr")
    for name in "profiler.WallClockSample", "weft.OffCpu", "jdk.ThreadPark":
        parts = [event for event in recorded.events(name) if event.thread.name == "lingering"]
        parts.sort(key=lambda event: event.startTime)
        assert ids_of(parts[0]) and not ids_of(parts[-1]), name
        assert all(part.startTime < ended for part in parts if ids_of(part)), name
        if name != "profiler.WallClockSample":
            assert all(part.startTime + part.duration < ended + 50 * MS for part in parts if ids_of(part)), name
            assert sum(part.duration for part in parts) > 3900 * MS, name
