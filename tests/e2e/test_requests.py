"""--trace, --span, endpoints and the slowest requests, on recordings whose every event is known."""

import re
import struct
import time

import pytest

from harness.recording import split_chunks
from harness.running import weft
from harness.scripted import INTERVALS, MS, SECOND, line, scripted

SLOW, FAST, ROOT, CHILD = "4bf92f3577b34da6a3ce929d0e0e4736", "0" * 2 + "7" * 30, "00f067aa0ba902b7", "b7ad6b7169203331"
HANDLE = "java/lang/Thread.run:840;shop/Checkout.handle:20"
PARK = "java/util/concurrent/locks/LockSupport.park:1;jdk/internal/misc/Unsafe.park:0:3;vmlinux!__x64_sys_futex"
LOCK = f"{HANDLE};java/util/concurrent/locks/ReentrantLock.lock:1;{PARK}"
READ = f"{HANDLE};shop/Db.query:3;libc.so.6!read;vmlinux!__x64_sys_read"
SLEEPING, PREEMPTED, STOPPED = 1, 3, 5


def span(trace=SLOW, own=ROOT, root=ROOT, name="GET /checkout", endpoint="GET /checkout"):
    labels = f"span_name={name}" + (f";endpoint={endpoint}" if endpoint else "")
    numbers = {"trace_hi": trace[:16], "trace_lo": trace[16:], "span": own, "root_span": root}
    return {"labels": labels, **{field: int(digits, 16) for field, digits in numbers.items()}}


def wait(kind, stack, start_ms, ms, state=SLEEPING, **fields):
    return line(kind, stack, time=start_ms * MS, duration=ms * MS, weight=ms * MS, state=state, **{**span(), **fields})


QUERY = span(own=CHILD, name="SELECT shop")
CPU = [
    line("cpu", f"{HANDLE};shop/Filter.run:1", time=100 * MS, **span(name="GET", endpoint="GET")),
    line("cpu", f"{HANDLE};shop/Db.parse:1", time=110 * MS, count=2, **QUERY),
    line("cpu", f"{HANDLE};shop/Price.sum:1", time=1100 * MS, count=7, **span()),
    line("cpu", f"{HANDLE};shop/Cart.list:1", time=500 * MS, count=4, **span(FAST, "1", "1", "GET /cart", "GET /cart")),
    line("cpu", "java/lang/Thread.run:840;shop/Cleaner.run:1", time=600 * MS, count=9),
]
# A wait for a lock is in all three kinds of event. That for a monitor has a stack that does not show it to be one.
LOCKS = [wait("park", LOCK, 200, 100, type="ReentrantLock$Sync"), wait("monitor", HANDLE, 300, 50, type="shop/Cart")]
WAITS = [
    (LOCK, 200, 100, {}),
    (f"{HANDLE};libjvm.so!0x1234", 300, 50, {}),
    (READ, 350, 300, QUERY),
    (HANDLE, 650, 50, {"state": PREEMPTED}),
    (HANDLE, 700, 150, {"state": STOPPED}),
    (f"{HANDLE};java/util/concurrent/FutureTask.get:1;{PARK}", 850, 100, {}),
]
OFF_CPU = [wait("offcpu", stack, start, ms, **fields) for stack, start, ms, fields in WAITS]
WALL = [wait("wall", stack, start, ms, count=ms // 50, **fields) for stack, start, ms, fields in WAITS]
SAFEPOINT = [line("safepoint", time=700 * MS, duration=150 * MS, weight=150 * MS, id=1)]
EVERYTHING = [*CPU, *LOCKS, *OFF_CPU, *WALL, *SAFEPOINT]


def rows(path, *options):
    """The cells of the section on requests, by what ends their line."""
    section = weft("report", path, *options).stdout.split("== Requests")[1].split("\n\n")[0]
    table = {}
    for row in section.splitlines()[1:]:
        if not re.search(r"\d", row):
            names = re.findall(r"seen for|run queue|other waits|\S+", row)
            continue
        cells = re.match(r"((?: +(?:0|[\d.]+ \w+)(?= ))+)  (.*)", row)
        table[cells[2]] = dict(zip(names, re.findall(r"[\d.]+ [a-zA-Z]+|0", cells[1]), strict=False))
    return table


@pytest.mark.parametrize("waits", [OFF_CPU, WALL, OFF_CPU + WALL], ids=["offcpu", "wall", "both"])
def test_a_request_is_divided_once_whichever_kinds_show_its_waits(tmp_path, waits):
    table = rows(scripted(tmp_path / "a.jfr", [*CPU, *LOCKS, *waits, *SAFEPOINT]))
    parts = {"CPU": "100 ms", "locks": "150 ms", "I/O": "300 ms", "run queue": "50 ms", "stops": "150 ms"}
    parts["other waits"] = "100 ms"
    assert list(table) == ["GET /checkout (1)", "GET /cart (1)", f"{SLOW}  GET /checkout"]
    assert table["GET /checkout (1)"] == {"total": "850 ms", **parts}
    assert table[f"{SLOW}  GET /checkout"] == {"seen for": "1 s", **parts, "unknown": "150 ms"}


def test_without_waits_a_request_has_only_the_parts_that_were_recorded(tmp_path):
    table = rows(scripted(tmp_path / "a.jfr", [*CPU, *SAFEPOINT]))
    expected = {"seen for": "1 s", "CPU": "100 ms", "stops": "150 ms", "unknown": "750 ms"}
    assert table[f"{SLOW}  GET /checkout"] == expected
    assert "Requests" not in weft("report", scripted(tmp_path / "b.jfr", CPU[-1:])).stdout


def test_a_span_without_a_known_root_joins_its_trace(tmp_path):
    inner = {"own": CHILD, "root": "0", "name": "query\x1b[31m", "endpoint": None}
    events = [line("cpu", HANDLE, time=MS, **span(trace, **inner)) for trace in (SLOW, FAST)]
    events += [line("cpu", HANDLE, time=2 * MS, **span(own=root, root=root)) for root in (ROOT, "2")]
    table = rows(scripted(tmp_path / "a.jfr", events))
    assert table["GET /checkout (2)"]["CPU"] == "30 ms"
    assert table["... > query\\x1b[31m (1)"]["CPU"] == "10 ms"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return scripted(tmp_path_factory.mktemp("requests") / "all.jfr", EVERYTHING)


def innermost(text):
    return {re.search(r"(\w+)\.\w+ \d+$", row)[1]: int(row.split()[-1]) for row in text.splitlines()}


OF_SLOW = {"Filter": 1, "Db": 2, "Price": 7}
PARENT = f"00-{SLOW}-{CHILD}-01"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--trace", SLOW], OF_SLOW),
        (["--trace", f" {SLOW.upper()}\r\n"], OF_SLOW),
        (["--trace", SLOW[16:]], OF_SLOW),
        (["--trace", PARENT], OF_SLOW),
        (["--trace", f"Traceparent: {PARENT}"], OF_SLOW),
        (["--trace", f'"trace_id": "{SLOW}",'], OF_SLOW),
        (["--trace", FAST.lstrip("0")], {"Cart": 4}),
        (["--trace", SLOW, "--trace", FAST], {**OF_SLOW, "Cart": 4}),
        (["--span", CHILD], {"Db": 2}),
        (["--span", PARENT], {"Db": 2}),
        (["--span", ROOT], OF_SLOW),
        (["--label", "endpoint=GET /cart"], {"Cart": 4}),
    ],
)
def test_ids_select_as_they_are_pasted(recording, options, expected):
    assert innermost(weft("report", recording, "--format=collapsed", *options).stdout) == expected


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--trace", SLOW[:24]], 2, "is no trace id"),
        (["--trace", SLOW[:-1] + "g"], 2, "is no trace id"),
        (["--trace", "0" * 32], 2, "no trace"),
        (["--span", SLOW], 2, "give it to --trace"),
        (["--span", ""], 2, "is no span id"),
        (["--trace", "1" + SLOW[1:]], 1, "no event has that id"),
        (["--span", f"00-{SLOW}-{'9' * 16}-01"], 1, "it is the caller's"),
        (["--trace", FAST, "--span", CHILD], 1, "no event has that id"),
    ],
)
def test_an_id_that_selects_nothing_says_why(recording, options, status, message):
    assert message in weft("report", recording, *options, status=status).stderr


def repository(directory, lines):
    (directory / "repository").mkdir()
    for chunk in split_chunks(scripted(directory / "chunks.jfr", lines), directory):
        seconds, ns = divmod(struct.unpack_from(">Q", chunk.read_bytes(), 32)[0], SECOND)
        chunk.rename(directory / "repository" / time.strftime(f"%Y%m%dT%H%M%S.{ns:09}Z.jfr", time.gmtime(seconds)))
    return directory / "repository"


def test_a_dump_has_one_trace_and_its_time(tmp_path):
    late = line("cpu", f"{HANDLE};shop/Late.run:1", time=1990 * MS, **span())
    later = [line("chunk", time=2 * SECOND), *INTERVALS, late, line("chunk", time=60 * SECOND), *INTERVALS]
    later += [line("cpu", HANDLE, time=61 * SECOND), line("safepoint", time=61 * SECOND, duration=MS, weight=MS, id=2)]
    options = ["--repository", repository(tmp_path, [*EVERYTHING, *later]), "-o", tmp_path / "dump.jfr"]
    assert "1.9" in weft("dump", *options, "--trace", PARENT).stderr
    assert innermost(weft("report", tmp_path / "dump.jfr", "--format=collapsed").stdout) == {**OF_SLOW, "Late": 1}
    assert rows(tmp_path / "dump.jfr")[f"{SLOW}  GET /checkout"]["I/O"] == "300 ms"
    assert "Findings need whole processes" in weft("report", tmp_path / "dump.jfr").stdout
    weft("dump", *options, "--span", CHILD)
    assert innermost(weft("report", tmp_path / "dump.jfr", "--format=collapsed").stdout) == {"Db": 2}
    assert "no event has that id" in weft("dump", *options, "--trace", "5" * 32, status=1).stderr


def test_a_recording_without_ids_says_so(tmp_path):
    assert (
        "no event has a trace id" in weft("report", scripted(tmp_path / "a.jfr", CPU[-1:]), "--span=1", status=1).stderr
    )
