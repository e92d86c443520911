"""Spans that a process publishes through otel_thread_ctx_v1, in each model of TLS, and its process context."""

import platform
from collections import defaultdict

import pytest

from harness.building import native
from harness.recording import load
from harness.running import started, weft
from harness.traced import ids_of

long = pytest.mark.long
DESCRIPTORS, TRADITIONAL = (
    f"-mtls-dialect={name}" for name in (("gnu2", "gnu") if platform.machine() == "x86_64" else ("desc", "trad"))
)
LARGE = "-DPADDING=70001"
# The library's flags, or None for none; whether it is loaded late; and the compiler.
BUILDS = {
    "descriptor": ([DESCRIPTORS], False, "gcc"),
    "late descriptor": ([DESCRIPTORS, LARGE], True, "gcc"),
    "general dynamic": ([TRADITIONAL], False, "gcc"),
    "late general dynamic": ([TRADITIONAL], True, "gcc"),
    "local dynamic": ([TRADITIONAL, "-fvisibility=protected"], True, "gcc"),
    "local descriptor": ([DESCRIPTORS, "-fvisibility=protected", LARGE], True, "gcc"),
    "initial exec": (["-ftls-model=initial-exec"], True, "gcc"),
    "local exec": (None, False, "gcc"),
    "musl descriptor": ([DESCRIPTORS], True, "musl-gcc"),
    "musl general dynamic": ([TRADITIONAL], True, "musl-gcc"),
    "musl local exec": (None, False, "musl-gcc"),
}


def field(number, *parts):
    payload = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size = bytes([len(payload)] if len(payload) < 128 else [128 | len(payload) % 128, len(payload) // 128])
    return bytes([number << 3 | 2]) + size + payload


def attribute(number, key, value):
    return field(number, field(1, key), field(2, value))


def process_context(schema):
    resource = {"service.name": "chëckout", "process.command_line": "shop --password=secret"}
    keys = field(5, *(field(1, field(1, key)) for key in ("user.name", "datadog.local_root_span_id")))
    return b"".join(
        [
            field(1, *(attribute(1, key, field(1, value)) for key, value in resource.items())),
            attribute(2, "threadlocal.schema_version", field(1, schema)),
            attribute(2, "threadlocal.attribute_key_map", keys),
        ]
    )


def record(directory, build, schema="tlsdesc_v1_dev"):
    flags, is_late, compiler = BUILDS[build]
    (directory / "payload").write_bytes(process_context(schema))
    if flags is None:
        sources, library = ["spans/publisher.c", "spans/thread_context.c"], []
    else:
        sources = ["spans/publisher.c"]
        library = [native("libcontext.so", "spans/thread_context.c", flags=flags, compiler=compiler)]
    linked = [] if is_late else ["-Wl,--no-as-needed", *map(str, library)]
    program = native("publisher", *sources, flags=["-rdynamic", *linked], compiler=compiler)
    with started(program, directory / "payload", *(library if is_late else []), ready="ready") as process:
        return weft("record", "-p", process.pid, "-F", 499, "--offcpu=1ms", "-d", 1, "-o", directory / "a.jfr").stderr


def ids_of_record(number):
    trace, span = bytes(16 * number + i for i in range(16)), bytes(16 * i + number for i in range(8))
    return trace.hex(), span.hex(), "0123456789abcdef"


@pytest.mark.parametrize(
    "build", [pytest.param(each, marks=() if each == "late descriptor" else long) for each in BUILDS]
)
def test_each_thread_has_the_span_that_it_published(tmp_path, build):
    record(tmp_path, build)
    result, seen = load(tmp_path / "a.jfr"), defaultdict(set)
    for event in result.events("jdk.ExecutionSample") + result.events("weft.OffCpu"):
        for name in event.names:
            if name.startswith("in_"):
                seen[name].add(ids_of(event))
    with_spans = {f"in_{name}": {ids_of_record(i + 1)} for i, name in enumerate(["first", "second", "third"])}
    assert seen == {**with_spans, "in_invalid": {None}, "in_none": {None}, "in_stranger": {None}}
    assert result.settings["service.name"] == "chëckout"
    assert not any(secret in (tmp_path / "a.jfr").read_bytes() for secret in (b"alice", b"password"))


@long
def test_an_unknown_schema_gets_a_message_and_no_ids(tmp_path):
    assert "in the schema 'tls_v9'" in record(tmp_path, "descriptor", "tls_v9")
    assert "no event has a trace id" in weft("report", tmp_path / "a.jfr", "--span=1", status=1).stderr
