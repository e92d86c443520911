"""Reads OTLP profiles with OpenTelemetry's own bindings, and has two servers to send them to."""

import base64
import contextlib
import gzip
import http.server
import ssl
import threading
import time
from collections import Counter
from typing import NamedTuple

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest

from harness.building import go_program
from harness.running import started, wait_for


class Frame(NamedTuple):
    name: str
    line: int
    type: str
    file: str
    build_id: str | None
    address: int


class Sample(NamedTuple):
    resource: dict
    type: str  # of the sample and of the period, with their units: "samples:count:cpu:nanoseconds"
    period: int
    start: int
    frames: list  # innermost first
    attributes: dict
    trace: str | None
    span: str | None
    value: int
    times: list

    @property
    def stack(self):
        return ";".join(frame.name for frame in reversed(self.frames))


def _at(table, index):
    assert 0 <= index < len(table)
    return table[index]


def _check_tables(dictionary):
    """The receiver takes any index, so the rules of the dictionary are checked here."""
    assert dictionary.string_table[0] == "" and len(set(dictionary.string_table)) == len(dictionary.string_table)
    assert (dictionary.link_table[0].trace_id, dictionary.link_table[0].span_id) == (bytes(16), bytes(8))
    for name in ("mapping", "location", "function", "link", "attribute", "stack"):
        entries = [entry.SerializeToString() for entry in getattr(dictionary, f"{name}_table")]
        assert len(set(entries)) == len(entries), name
        assert name == "link" or entries[0] == b"", name


def samples_of(data, as_written=True):
    """The samples of one request. Without `as_written`, a Collector may have encoded it again in its own way."""
    request = ExportProfilesServiceRequest.FromString(data)
    dictionary = request.dictionary
    strings = dictionary.string_table
    if as_written:
        _check_tables(dictionary)
        request.DiscardUnknownFields()
        assert request.ByteSize() == len(data), "a field is not upstream's"

    def as_dict(pairs):
        result = {}
        for pair in pairs:
            key, form = getattr(pair, "key", "") or _at(strings, pair.key_strindex), pair.value.WhichOneof("value")
            value = getattr(pair.value, form)
            assert key and key not in result and not (as_written and form == "string_value_strindex")
            result[key] = _at(strings, value) if form == "string_value_strindex" else value
        return result

    def attributes(message):
        assert 0 not in message.attribute_indices
        return as_dict(_at(dictionary.attribute_table, index) for index in message.attribute_indices)

    def frame(location):
        (line,), mapping = location.lines, _at(dictionary.mapping_table, location.mapping_index)
        name = _at(strings, _at(dictionary.function_table, line.function_index).name_strindex)
        place = _at(strings, mapping.filename_strindex), attributes(mapping).get("process.executable.build_id.gnu")
        return Frame(name, line.line, attributes(location)["profile.frame.type"], *place, location.address)

    frames = [None, *map(frame, dictionary.location_table[1:])]

    def read_profile(resource, profile):
        types = (profile.sample_type, profile.period_type)
        name = ":".join(_at(strings, index) for each in types for index in (each.type_strindex, each.unit_strindex))
        identities = {(each.stack_index, each.link_index, *each.attribute_indices) for each in profile.samples}
        assert 0 < len(identities) == len(profile.samples)
        assert len({bool(each.values) for each in profile.samples}) == 1
        for each in profile.samples:
            times = list(each.timestamps_unix_nano)
            assert len(each.values) == (0 if times else 1)
            assert all(0 <= moment - profile.time_unix_nano < profile.duration_nano for moment in times)
            stack = [_at(frames, index) for index in _at(dictionary.stack_table, each.stack_index).location_indices]
            assert stack and all(stack)
            link = _at(dictionary.link_table, each.link_index)
            ids = (link.trace_id.hex(), link.span_id.hex()) if each.link_index else (None, None)
            head = resource, name, profile.period, profile.time_unix_nano
            yield Sample(*head, stack, attributes(each), *ids, len(times) or each.values[0], times)

    samples = []
    assert request.resource_profiles
    for each in request.resource_profiles:
        (scope,) = each.scope_profiles
        assert scope.scope.name == "weft"
        for profile in scope.profiles:
            samples += read_profile(as_dict(each.resource.attributes), profile)
    return samples


def totals(samples, key=lambda sample: sample.type):
    result = Counter()
    for sample in samples:
        result[key(sample)] += sample.value
    return result


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int
    time: float


class Server(http.server.ThreadingHTTPServer):
    """Keeps each request. It gives the `answers`, each (status, headers, body), and after them `status_for(body)`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.answers = [], []
        self.status_for = lambda body: 200

    def samples(self):
        return [sample for each in list(self.requests) if each.status == 200 for sample in samples_of(each.body)]


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        usual = (self.server.status_for(body), {}, b"")
        status, headers, answer = self.server.answers.pop(0) if self.server.answers else usual
        self.server.requests.append(Request(self.path, dict(self.headers), body, status, time.monotonic()))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(identity=None, client_certificate=None):
    """A Server. With a certificate and its key as `identity` it speaks TLS, and demands `client_certificate`."""
    with Server() as server:
        if identity:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_certificate)
            context.load_cert_chain(*identity)
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Collector:
    def __init__(self, output):
        self._output = output
        self.url = wait_for(self._lines, "the receiver")[0]

    def _lines(self):
        return self._output.read_text().split("\n")[:-1]

    def samples(self):
        return [sample for line in self._lines()[1:] for sample in samples_of(base64.b64decode(line), False)]


@contextlib.contextmanager
def collector(directory):
    """The Collector's own receiver. It takes minutes to build, so only long tests use it."""
    output = directory / "collector.out"
    with output.open("w") as file, started(go_program("collector"), stdout=file):
        yield Collector(output)
