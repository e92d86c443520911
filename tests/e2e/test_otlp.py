"""OTLP profiles, as a report and from the daemon, read with OpenTelemetry's own bindings."""

import os
import re
import subprocess
import urllib.request
from collections import Counter

import pytest
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceResponse

from harness.building import native
from harness.daemon import Daemon, make_certificate, unsent_repository
from harness.otlp import Frame, collector, samples_of, serving, totals
from harness.running import wait_for, weft
from harness.sandbox import busy, sandbox, service
from harness.scripted import EPOCH, MS, SECOND, every_kind, line, scripted

CPU, WALL, OFF_CPU = "samples:count:cpu:nanoseconds", "wall:nanoseconds:wall:nanoseconds", "off_cpu:nanoseconds::"
ALLOC, LIVE = "alloc_space:bytes:space:bytes", "inuse_space:bytes:space:bytes"
LOCK, CONDITION = "delay:nanoseconds:mutex:count", "delay:nanoseconds:block:count"
TRACE, SPAN = "fedcba98765432100123456789abcdef", "8000000000000001"
IDS = {"trace_hi": int(TRACE[:16], 16), "trace_lo": int(TRACE[16:], 16), "span": int(SPAN, 16)}
SECRET = "s3cr3t-t0ken"


def exported(path, *options):
    return samples_of(weft("report", path, "--format=otlp", *options, text=False).stdout)


@pytest.fixture(scope="module")
def every(tmp_path_factory):
    more = [
        line("nativemem", "a/A.run;libc.so.6!malloc", time=MS, weight=5000),
        line("nativeleak", "a/A.run;libc.so.6!malloc", time=2 * MS, weight=5000),
        line("pinned", "a/A.run", time=MS, duration=7 * MS),
        line("safepoint", "a/A.run", time=MS, duration=3 * MS),
        line("mutex", "a/A.run", time=MS, duration=2 * MS),
    ]
    return scripted(tmp_path_factory.mktemp("otlp") / "every.jfr", [*more, *every_kind()])


def test_a_file_has_every_kind_with_the_totals_of_its_events(every, tmp_path):
    log = weft("report", every, "-o", tmp_path / "every.otlp").stderr
    assert "5 samples dropped" in log and "no parks" in log
    assert totals(samples_of((tmp_path / "every.otlp").read_bytes())) == {
        CPU: 5,
        WALL: 4 * 50 * MS,
        OFF_CPU: (24 + 15) * MS,
        ALLOC: 2**19,
        LIVE: 4096,
        LOCK: (30 + 20 + 2) * MS,
        CONDITION: 10 * MS,
        "nativemem:bytes:space:bytes": 5000,
        "nativeleak:bytes:space:bytes": 5000,
        "page_faults:count:events:count": 100,
        "pinned:nanoseconds:pinned:nanoseconds": 7 * MS,
        "safepoint:nanoseconds:safepoint:nanoseconds": 3 * MS,
    }
    assert totals(exported(every, "-e", "lock")).keys() == {LOCK, CONDITION}
    assert totals(exported(every, "--pod", "shop-1")) == {CPU: 1}
    assert "keeps methods" in weft("report", every, "--format=otlp", "--by=class", status=2).stderr
    assert "is OTLP" in weft("report", tmp_path / "every.otlp", status=1).stderr
    assert "report each side" in weft("diff", every, every, "-o", tmp_path / "diff.otlp", status=2).stderr


def test_samples_have_their_frames_threads_times_and_resources(every):
    samples = exported(every)
    (write,) = (each for each in samples if each.type == CPU and each.value == 3)
    assert write.frames[:4] == [
        Frame("vfs_write", 0, "kernel", "vmlinux", None, 0),
        Frame("write", 0, "native", "libc.so.6", None, 0),
        Frame("java/io/FileOutputStream.writeBytes", 0, "jvm", "", None, 0),
        Frame("shop/Journal.append", 7, "jvm", "", None, 0),
    ]
    assert (write.period, write.times, write.trace) == (10 * MS, [EPOCH + 50 * MS] * 3, None)
    assert write.attributes == {"thread.name": "main", "thread.id": 101}
    assert write.resource == {"service.name": "Main", "process.pid": 100, "process.title": "Main"}

    (worker,) = (each for each in samples if each.attributes.get("thread.name") == "wörker 🧵")
    in_pod = {"service.name": "prod.app", "k8s.namespace.name": "prod", "k8s.pod.name": "shop-1"}
    assert in_pod.items() | {("k8s.container.name", "app"), ("process.pid", 200)} <= worker.resource.items()
    assert [each.frames[0][:3] for each in samples if each.type == ALLOC] == [("byte[]", 0, "jvm")]


def test_spans_become_links_and_labels_attributes(tmp_path):
    context = {**IDS, "labels": "span_name=GET /cart;thread.name=forged"}
    contexts = {}, context, {**context, "span": 2}
    kinds = {"cpu": CPU, "wall": WALL, "offcpu": OFF_CPU, "alloc": ALLOC, "monitor": LOCK}
    lines = [
        line(word, stack, time=MS, duration=MS, type="[B", **fields)
        for word in kinds
        for stack in ("a/A.run:1:0", "a/A.run:1:1")  # interpreted and compiled, which OTLP does not tell apart
        for fields in contexts
    ]
    lines += [line("live", "a/A.run", time=MS, type="[B", weight=1, **fields) for fields in contexts]
    named = line("setting", name="service.name", value="checkout")
    samples = exported(scripted(tmp_path / "traced.jfr", [named, *lines]))
    assert Counter((each.type, each.trace, each.span) for each in samples) == {
        (kind, *ids): 1
        for kind in (*kinds.values(), LIVE)
        for ids in ((None, None), (TRACE, SPAN), (TRACE, f"{2:016x}"))
    }
    for each in samples:
        assert each.attributes.get("span_name") == ("GET /cart" if each.span else None)
        assert (each.attributes["thread.name"], each.resource["service.name"]) == ("main", "checkout")


def test_samples_of_different_or_unknown_worth_are_not_given_one_period(tmp_path):
    faster = line("setting", name="cpu interval", value=MS)
    first = scripted(tmp_path / "a.jfr", [line("cpu", "a/A.run", time=MS)])
    second = scripted(tmp_path / "b.jfr", [faster, line("cpu", "a/A.walk", time=MS)])
    assert totals(exported(first, second)) == {"cpu:nanoseconds:cpu:nanoseconds": 11 * MS}
    (tmp_path / "whole.collapsed").write_text("a;b 2\n")
    assert totals(exported(first, tmp_path / "whole.collapsed")) == {CPU: 1, "samples:count:cpu:count": 2}
    (tmp_path / "text.collapsed").write_text("a;b 2\na;c 0.5\n")
    stacks = totals(exported(tmp_path / "text.collapsed"), lambda each: (each.type, each.stack))
    assert stacks == {
        ("samples:millionths:cpu:count", "a;b"): 2 * 10**6,
        ("samples:millionths:cpu:count", "a;c"): 500_000,
    }


def test_a_native_function_has_its_address_and_the_build_id_of_its_file(tmp_path):
    library = native("libspin.so", "stripped_library.c", flags=["-Wl,--build-id,-soname,libspin.so"])
    program = native("spin", "stripped_library.c", flags=["-DPROGRAM", str(library)])
    weft("record", "-F", 999, "-o", tmp_path / "a.otlp", "--", "env", f"LD_LIBRARY_PATH={library.parent}", program)
    leaf = max(samples_of((tmp_path / "a.otlp").read_bytes()), key=lambda sample: sample.value).frames[0]
    elf = subprocess.run(["readelf", "-nsW", library], capture_output=True, text=True, check=True).stdout
    address = int(re.search(r": (\w+) .* hidden_loop$", elf, re.MULTILINE)[1], 16)
    assert leaf == Frame("hidden_loop", 0, "native", "libspin.so", re.search(r"Build ID: (\w+)", elf)[1], address)


@pytest.fixture
def host():
    with sandbox() as inside:
        yield inside


@pytest.fixture
def server():
    with serving() as listening:
        yield listening


def variables(**values):
    """The environment, with OTEL_EXPORTER_OTLP_ before each name that does not start with OTEL."""
    named = {name if name.startswith("OTEL") else f"OTEL_EXPORTER_OTLP_{name}": value for name, value in values.items()}
    return {**os.environ, **{name: str(value) for name, value in named.items()}}


def exporting(host, tmp_path, *arguments, **values):
    return Daemon(host, tmp_path, "-F", 100, "--chunk", "1s", *arguments, env=variables(**values))


def test_the_variables_alone_send_each_container_with_its_attributes(host, tmp_path):
    pod = host.pod("shop", "cart")
    steady = host.start(busy("steady"), cgroup=pod.cgroup)
    host.start(busy("housekeeping"))
    identity, client = make_certificate(tmp_path, "server"), make_certificate(tmp_path, "client")
    with serving(identity, client[0]) as server:
        daemon = exporting(
            host,
            tmp_path,
            ENDPOINT=f"{server.url}/base/",
            HEADERS="unused=1",
            PROFILES_HEADERS=f' "Authorization=Bearer%20{SECRET}== , x-team = a%2Cb 100%," ',
            CERTIFICATE=identity[0],
            CLIENT_CERTIFICATE=client[0],
            CLIENT_KEY=client[1],
            PROTOCOL="",
            OTEL_RESOURCE_ATTRIBUTES="k8s.cluster.name='eu%20west',k8s.pod.name=weft-1",
        )
        wait_for(lambda: len(server.requests) >= 4, "requests")
        daemon.stop()
    for request in server.requests:
        assert request.path == "/base/v1development/profiles" and "unused" not in request.headers
        expected = {"Authorization": f"Bearer {SECRET}==", "x-team": "a,b 100%", "Content-Encoding": "gzip"}
        assert expected.items() | {("Content-Type", "application/x-protobuf")} <= request.headers.items()
        assert len({each.resource.get("container.id") for each in samples_of(request.body)}) == 1

    samples = server.samples()
    recorded = Counter(event.process.pid for event in daemon.dump().events("jdk.ExecutionSample"))
    assert totals(samples, lambda each: each.resource["process.pid"]) == recorded
    common = {"host.name": os.uname().nodename, "k8s.cluster.name": "eu west"}
    resources = {each.resource["process.title"]: each.resource for each in samples}
    assert resources["housekeeping"].keys() == {"service.name", "process.pid", "process.title", *common}
    assert resources["steady"] == {
        "service.name": "shop.app",
        "process.pid": steady.inner_pid,
        "process.title": "steady",
        "container.id": pod.container_id,
        "container.name": "app",
        "k8s.container.name": "app",
        "k8s.namespace.name": "shop",
        "k8s.pod.name": "cart",
        "k8s.pod.uid": pod.uid,
        **common,
    }
    assert not any("(" in each.frames[-1].name or "thread.id" in each.attributes for each in samples)


@pytest.mark.long
def test_each_exporter_goes_on_from_its_own_checkpoint(host, tmp_path, server):
    host.start(busy("steady"))
    with serving() as pyroscope:
        both = "--otlp", server.url, "--push", pyroscope.url
        first = exporting(host, tmp_path, *both)
        wait_for(lambda: server.requests, "a request")
        server.status_for = lambda body: 503
        first.wait_for_log("answers 503")
        first.wait_for_more(2, "weft_push_uploads_total", "sent")
        first.stop()
        server.status_for = lambda body: 200
        second = exporting(host, tmp_path, *both)
        second.wait_for_more(1, "weft_otlp_uploads_total", "sent")
        second.stop()
    assert totals(server.samples()) == {CPU: len(second.dump().events("jdk.ExecutionSample"))}
    assert len({request.path for request in pyroscope.requests}) == len(pyroscope.requests)


def status_message(text):
    """A google.rpc.Status with the code 3."""
    return bytes([8, 3, 0x12, len(text)]) + text.encode()


def test_only_passing_faults_are_retried_and_no_header_is_logged(host, tmp_path, server):
    partial = ExportProfilesServiceResponse(partial_success={"rejected_profiles": 1, "error_message": "too odd"})
    server.answers = [
        (400, {}, status_message(f"bad\x1b token {SECRET}")),
        (401, {}, f"who is Bearer {SECRET}?".encode()),
        (404, {}, b"404 page not found\n"),
        (500, {}, b"invalid_argument: too old"),
        (200, {}, partial.SerializeToString()),
        (429, {"Retry-After": 2}, b""),
        (200, {}, b""),
        (500, {}, b"failed to make a GRPC request: unavailable: no ingester"),
        (308, {"Location": f"{server.url}/elsewhere"}, b"<html>"),
    ]
    chunks = [[line("cpu", f"a/A.m{i}", time=i * SECOND + MS)] for i in range(7)]
    daemon = exporting(
        host,
        tmp_path,
        "--verbose",
        *unsent_repository(tmp_path, "exported", *chunks),
        ENDPOINT=f"{server.url}/unused",
        PROFILES_ENDPOINT=f"{server.url}/as/it/is/",
        HEADERS=f"Authorization=Bearer {SECRET}",
        COMPRESSION="none",
    )

    def arrived():
        return {each.stack for each in server.samples() if each.start < EPOCH + 100 * SECOND}

    wait_for(lambda: len(arrived()) == 3, "the last three chunks")
    wait_for(lambda: daemon.metric("weft_otlp_uploads_total", "retried") == 3, "the metrics")
    assert daemon.metric("weft_otlp_uploads_total", "rejected") == 5
    daemon.stop()
    assert arrived() == {"a/A.m4", "a/A.m5", "a/A.m6"}
    assert server.requests[6].time - server.requests[5].time >= 2
    assert all(each.path == "/as/it/is/" and "Content-Encoding" not in each.headers for each in server.requests)
    for text in (r"400: bad\x1b token ***", "profiles pipeline", "1 of its profiles rejected: too odd"):
        assert text in daemon.log
    assert SECRET not in daemon.log and "308, a redirect" in daemon.log


@pytest.mark.long
@pytest.mark.parametrize("status", [429, 504])
def test_many_requests_that_keep_failing_hold_up_no_other_and_arrive_later(host, tmp_path, server, status):
    server.status_for = lambda body: status if b"Stuck" in body else 200
    names = ["Stuck" if i % 4 else "Fine" for i in range(29)]
    chunks = [[line("cpu", f"a/{name}.m{i}", time=i * SECOND + MS)] for i, name in enumerate(names)]
    daemon = exporting(host, tmp_path, "--otlp", server.url, *unsent_repository(tmp_path, "exported", *chunks))

    def arrived():
        return Counter(each.stack.split(".")[0] for each in server.samples() if each.start < EPOCH + 100 * SECOND)

    wait_for(lambda: arrived() == {"a/Fine": 8}, "the requests that the server takes", timeout=60)
    server.status_for = lambda body: 200
    daemon.stop()
    assert arrived() == {"a/Fine": 8, "a/Stuck": 21}


@pytest.mark.parametrize(("count", "name"), [(17_000, "a/A.m"), (5_000, "a/A." + "m" * 500)], ids=["samples", "bytes"])
def test_a_chunk_past_pyroscopes_limits_is_split(host, tmp_path, server, count, name):
    events = [line("cpu", f"a/A.run;{name}{i}", time=MS) for i in range(count)]
    daemon = exporting(host, tmp_path, "--otlp", server.url, *unsent_repository(tmp_path, "exported", events))
    wait_for(lambda: len(server.requests) >= 2, "requests")
    daemon.stop()
    parts = [samples_of(request.body) for request in server.requests[:2]]
    assert len({each.stack for part in parts for each in part}) == sum(map(len, parts)) == count
    assert max(map(len, parts)) <= 16_000 and all(len(request.body) < 2**21 for request in server.requests)
    assert parts[0][0].start // MS != parts[1][0].start // MS


def test_a_mistake_is_named_without_its_secret(host, server):
    for values, cause in [
        ({"HEADERS": f"a=b,Authorization: Basic {SECRET}=="}, "OTEL_EXPORTER_OTLP_HEADERS: item 2 is not KEY=VALUE"),
        ({"HEADERS": f"key={SECRET}%0D%0AHost: a"}, "has a line break"),
        ({"ENDPOINT": f"{server.url}?key={SECRET}"}, "without a query"),
        ({"ENDPOINT": server.url.replace("//", f"//me:{SECRET}@")}, "a password in a URL"),
        ({"ENDPOINT": server.url.removeprefix("http://")}, "is not a URL"),
        ({"TIMEOUT": "10s"}, "not a number of milliseconds"),
        ({"COMPRESSION": "zstd"}, "neither gzip nor none"),
    ]:
        log = host.weft("daemon", env=variables(**{"ENDPOINT": server.url, **values}), status=2).stderr
        assert cause in log and SECRET not in log
    assert "need --otlp URL" in host.weft("daemon", "--otlp-ca", "a.crt", status=2).stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "values"),
    [(["--otlp", "none"], {}), ([], {"PROTOCOL": "grpc"}), ([], {"OTEL_SDK_DISABLED": "TRUE"})],
    ids=["none", "grpc", "disabled"],
)
def test_an_endpoint_that_is_meant_for_others_gets_nothing(host, tmp_path, server, arguments, values):
    host.start(busy("steady"))
    daemon = exporting(host, tmp_path, *arguments, ENDPOINT=server.url, **values)
    daemon.wait_for_more(2, "weft_repository_chunks")
    daemon.stop()
    assert not server.requests and ("speaks only http/protobuf" in daemon.log) == ("PROTOCOL" in values)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_the_collectors_receiver_takes_a_file_as_it_is(every, tmp_path):
    data = weft("report", every, "--format=otlp", text=False).stdout
    with collector(tmp_path) as receiver:
        url, headers = f"{receiver.url}/v1development/profiles", {"Content-Type": "application/x-protobuf"}
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(urllib.request.Request(url, data, headers))
        assert receiver.samples() == samples_of(data)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_the_collectors_receiver_gets_all_that_the_daemon_records_of_a_jvm(host, tmp_path):
    host.start(*service("Cart"), cgroup=host.pod("shop", "cart").cgroup, ready="ready")
    with collector(tmp_path) as receiver:
        events = "--alloc=64k", "--live", "--wall=30ms", "--offcpu"
        daemon = exporting(host, tmp_path, "--otlp", receiver.url, "--pod", "shop/cart", *events)
        daemon.wait_for_samples(100, "alloc")
        wait_for(lambda: totals(receiver.samples())[LIVE], "live objects")
        daemon.stop()
        sent = totals(receiver.samples())
    recording = daemon.dump()
    assert sent[CPU] == len(recording.events("jdk.ExecutionSample")) > 0
    assert sent[WALL] == sum(each.samples for each in recording.events("profiler.WallClockSample")) * 30 * MS > 0
    for kind, name in (
        (OFF_CPU, "weft.OffCpu"),
        (ALLOC, "jdk.ObjectAllocationSample"),
        (LIVE, "jdk.OldObjectSample"),
    ):
        assert sent[kind] == sum(each.weight for each in recording.events(name)) > 0, kind
