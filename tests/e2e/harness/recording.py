"""Reads recordings through readers that are independent of weft, and checks that they agree."""

import json
import re
import struct
import subprocess
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from harness.building import built, java_classes
from harness.tools import ROOT, TOOLS, jar, java, jdk_tool

READERS = ROOT / "tests" / "e2e" / "readers"
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xss64m")

# async-profiler's converter reads several types of event into one class.
CONVERTER_CLASSES = {
    "jdk.ExecutionSample": "ExecutionSample",
    "profiler.WallClockSample": "ExecutionSample",
    "jdk.ObjectAllocationSample": "AllocationSample",
    "profiler.LiveObject": "LiveObject",
    "jdk.JavaMonitorEnter": "ContendedLock",
    "jdk.ThreadPark": "ContendedLock",
    "profiler.Malloc": "MallocEvent",
    "profiler.Free": "MallocEvent",
}


class Frame(NamedTuple):
    type: str  # the class, as java/lang/Thread, or the library
    name: str
    descriptor: str
    line: int
    bci: int
    kind: str  # Interpreted, C1 compiled, JIT compiled, Inlined, Native, C++ or Kernel

    @property
    def is_java(self):
        return self.descriptor not in ("()L;", "(Lk;)L;")

    @property
    def full_name(self):
        return f"{self.type}.{self.name}" if self.is_java else self.name


class Stack(tuple):
    """Frames, innermost first."""

    @cached_property
    def names(self):
        return tuple(frame.full_name for frame in reversed(self))


class Thread(NamedTuple):
    name: str  # Java's, or else the kernel's
    os_name: str
    tid: int
    process: "Process | None"
    java_name: str | None
    java_id: int
    is_virtual: bool = False
    carrier_name: str | None = None


class Process(NamedTuple):
    pid: int
    firstSeen: int
    name: str
    containerId: str | None
    container: str | None
    pod: str | None
    namespace: str | None
    podUid: str | None = None  # older recordings lack it


class Event(SimpleNamespace):
    """Has its JFR fields as attributes: times since 1970 and spans in nanoseconds, classes as names with slashes."""

    stackTrace = eventThread = sampledThread = threadGroup = None

    @property
    def process(self):
        owner = self.threadGroup or self.thread
        return owner and owner.process

    @property
    def stack(self):
        return self.stackTrace or Stack()

    @property
    def names(self):
        """Outermost first: pkg/Class.method for Java, the bare symbol otherwise."""
        return self.stack.names

    @property
    def thread(self):
        return self.sampledThread or self.eventThread


class Recording:
    def __init__(self, rows):
        self.chunks = rows.pop()
        self._events = defaultdict(list)
        self._defined = []
        for head, *rest in rows:
            if isinstance(head, str):
                self._defined.append(self._define(head, rest))
            else:
                name, fields = self._defined[head[0]]
                self._events[name].append(Event(chunk=rest[0], **self._fields(fields, rest[1:])))

    def _fields(self, names, values):
        return {
            name: self._defined[value[0]] if type(value) is list else value
            for name, value in zip(names, values, strict=True)
        }

    def _define(self, sort, row):
        if sort in ("type", "method"):
            return row
        if sort == "frame":
            assert row[0] and None not in self._defined[row[0][0]], "a frame's method does not resolve"
            return Frame(*self._defined[row[0][0]], *row[1:])
        if sort == "stack":
            return Stack(self._defined[index] for index in row[0])
        fields = self._fields(row[0], row[1:])
        if sort == "thread":
            java_name, os_name = fields["javaName"], fields["osName"]
            tid, java_id = fields["osThreadId"], fields["javaThreadId"]
            virtual = bool(fields.get("virtual")), fields.get("carrierName")
            return Thread(java_name or os_name, os_name, tid, fields.get("process"), java_name, java_id, *virtual)
        return Process(**fields) if tuple(fields)[:7] == Process._fields[:7] else SimpleNamespace(**fields)

    def events(self, name):
        """The events of one type, such as "jdk.ExecutionSample", in the file's order."""
        return self._events.get(name, [])

    @property
    def counts(self):
        return Counter({name: len(events) for name, events in self._events.items()})

    @property
    def settings(self):
        return {event.name: event.value for event in self.events("weft.Setting")}

    @property
    def losses(self):
        """Counts by reason."""
        totals = Counter()
        for event in self.events("weft.Loss"):
            totals[event.reason] += event.count
        return totals


def _output_of(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, encoding="utf-8", errors="replace")
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout[-2000:]}{result.stderr}"
    return result.stdout


def load(path, jdk=17):
    """Reads through the RecordingFile of JDK 11 or later."""
    classes = java_classes(READERS / "DumpEvents.java", release=11)
    return Recording(json.loads(_output_of(java(jdk), *QUICK_JVM, "-cp", classes, "DumpEvents", path)))


def jfr_tool(*arguments, jdk=17):
    """The output of the JDK's `jfr`. `jfr view` needs jdk=21 or later."""
    return _output_of(jdk_tool("jfr", jdk), *(f"-J{flag}" for flag in QUICK_JVM), *arguments)


def convert(path, output, *options):
    """Runs async-profiler's converter, and returns `output`, whose suffix chooses the format."""
    _output_of(java(), *QUICK_JVM, "-jar", jar("jfr-converter"), *options, path, output)
    return Path(output)


def go_reader(name, data):
    """What the Go program in readers/NAME prints for `data`."""
    build = [TOOLS / "go" / "bin" / "go", "build", "-buildvcs=false", "-o"]
    directory = built(
        name,
        sorted((READERS / name).iterdir()),
        lambda out: subprocess.run([*build, out / "read", "."], cwd=READERS / name, check=True),
    )
    return subprocess.run([directory / "read"], input=data, capture_output=True, check=True).stdout.decode()


def _totals(events):
    return len(events), sum(1 for event in events if event.thread), sum(len(event.stack) for event in events)


def assert_readers_agree(path, jdk=17):
    """RecordingFile, `jfr print`, Mission Control's parser and async-profiler's converter find equally many events,
    threads and frames, and every event that has a field for a stack has a stack. Returns the recording."""
    recording = load(path, jdk)
    expected = {name: recording.events(name) for name in recording.counts}
    for name, events in expected.items():
        assert all(vars(event).get("stackTrace", ()) is not None for event in events), f"{name} without a stack"
        assert name not in CONVERTER_CLASSES or all(event.thread for event in events), f"{name} without a thread"

    printed = jfr_tool("print", "--stack-depth", 1, path, jdk=jdk)
    assert Counter(re.findall(r"^([\w.]+) \{$", printed, re.MULTILINE)) == recording.counts

    jars = [jar(name) for name in ("flightrecorder", "common", "lz4-java", "jfr-converter")]
    classpath = ":".join(map(str, [java_classes(READERS / "CountEvents.java", release=17, classpath=jars), *jars]))
    found = {"jmc": {}, "converter": {}}
    for line in _output_of(java(), *QUICK_JVM, "-cp", classpath, "CountEvents", path).splitlines():
        reader, kind, *totals = line.split()
        found[reader][kind] = tuple(map(int, totals))

    assert found["jmc"] == {name: _totals(events) for name, events in expected.items()}, found["jmc"]
    by_class = defaultdict(list)
    for name in CONVERTER_CLASSES.keys() & expected.keys():
        by_class[CONVERTER_CLASSES[name]] += expected[name]
    assert found["converter"] == {kind: _totals(events) for kind, events in by_class.items()}, found["converter"]
    return recording


def split_chunks(path, directory):
    """Writes each chunk to a file of its own in `directory`, and returns their paths."""
    data, paths = Path(path).read_bytes(), []
    while data:
        magic, size = struct.unpack_from(">4s4xQ", data)
        assert magic == b"FLR\0" and 0 < size <= len(data), f"chunk {len(paths)} of {path} is not whole"
        paths.append(Path(directory) / f"{Path(path).stem}-chunk{len(paths)}.jfr")
        paths[-1].write_bytes(data[:size])
        data = data[size:]
    return paths


def assert_chunks_stand_alone(path, directory):
    """Each chunk, read alone, has the events, threads and stacks that it has within the file. Returns them."""
    whole = load(path)
    chunks = [load(chunk) for chunk in split_chunks(path, directory)]
    for index, alone in enumerate(chunks):
        for name in whole.counts:
            within = [(event.thread, event.stackTrace) for event in whole.events(name) if event.chunk == index]
            assert [(event.thread, event.stackTrace) for event in alone.events(name)] == within, f"chunk {index}"
            assert all(vars(event).get("stackTrace", ()) is not None for event in alone.events(name)), name
    return chunks
