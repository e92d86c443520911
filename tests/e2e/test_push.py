"""`weft daemon --push`, against a server that parses the uploads as Pyroscope does."""

import base64
import json
import os
import subprocess
from collections import Counter

import pytest

from harness.building import go_program
from harness.daemon import Daemon, make_certificate, parse_metrics, unsent_repository
from harness.running import started, wait_for
from harness.sandbox import busy, sandbox, service
from harness.scripted import EPOCH, MS, SECOND, line


class Pyroscope:
    def __init__(self, directory):
        self.mood, self.output = directory / "mood", directory / "uploads"
        self.certificate, self.key = make_certificate(directory, "pyroscope")

    @property
    def url(self):
        return wait_for(lambda: self._lines(), "the server")[0]

    def _lines(self):
        return self.output.read_text().split("\n")[:-1]

    def uploads(self, service=None):
        return [each for each in map(json.loads, self._lines()[1:]) if service in (None, each["service"])]

    def totals(self, service):
        return sum((Counter(upload["totals"]) for upload in self.uploads(service)), Counter())


@pytest.fixture
def server(tmp_path):
    pyroscope = Pyroscope(tmp_path)
    command = [go_program("pyroscope"), pyroscope.mood, pyroscope.certificate, pyroscope.key]
    with pyroscope.output.open("w") as output, started(*command, stdout=output, stderr=subprocess.DEVNULL):
        yield pyroscope


@pytest.fixture
def host():
    with sandbox() as inside:
        yield inside


def pushing(host, tmp_path, server, *arguments):
    trust = ("--push", server.url, "--push-ca", server.certificate)
    return Daemon(host, tmp_path, "-F", 100, "--chunk", "1s", *trust, *arguments)


def test_each_container_arrives_with_its_labels_and_its_totals(host, tmp_path, server):
    credentials = tmp_path / "credentials"
    credentials.write_bytes(b"\xef\xbb\xbf1234:pass word\r\n")
    host.start(*service("Cart"), cgroup=host.pod("shop", "cart").cgroup, ready="ready")
    host.start(busy("counting"), cgroup=host.pod("shop", "till", "counter").cgroup)
    host.start(busy("housekeeping"))
    options = ("--push-credentials", credentials, "--push-tenant", "team-1", "--push-label", "zone=a&b {c}")
    daemon = pushing(host, tmp_path, server, "--alloc=64k", "--live", "--wall=30ms", *options)
    daemon.wait_for_samples(100, "alloc")
    wait_for(lambda: server.totals("shop.app")["memory:inuse_space"], "live objects")
    credentials.write_text("rotated-token\n")
    daemon.wait_for_more(8, "weft_push_uploads_total", "sent")
    daemon.stop()

    recording = daemon.dump()
    for name, pod in (("shop.app", "cart"), ("shop.counter", "till"), ("host", None)):

        def events(kind, pod=pod):
            return [event for event in recording.events(kind) if event.process.pod == pod]

        totals = server.totals(name)
        assert totals["process_cpu:cpu"] == len(events("jdk.ExecutionSample")) * 10**7 > 0
        assert totals["memory:alloc_space"] == sum(each.weight for each in events("jdk.ObjectAllocationSample"))
        assert totals["memory:inuse_space"] == sum(each.weight for each in events("jdk.OldObjectSample"))
        wall_ns = sum(each.samples for each in events("profiler.WallClockSample")) * 30 * 10**6
        assert 0 <= wall_ns - totals["wall:wall"] <= len(server.uploads(name)) * 31 * 10**6
        assert wall_ns > 0

    uploads = server.uploads("shop.app")
    labels = {"namespace": "shop", "pod": "cart", "container": "app", "node": os.uname().nodename, "zone": "a&b _c_"}
    assert all(upload["labels"] == labels and upload["tenant"] == "team-1" for upload in uploads)
    functions = set().union(*(upload["functions"] for upload in uploads))
    assert {"Cart.readPrices", "vmlinux.vfs_read", "process.Cart"} <= functions
    assert not any("counting" in function for function in functions)
    assert server.uploads()[0]["authorization"] == "Basic " + base64.b64encode(b"1234:pass word").decode()
    assert server.uploads()[-1]["authorization"] == "Bearer rotated-token"


def test_what_a_failing_server_missed_is_sent_once_even_by_the_next_daemon(host, tmp_path, server):
    host.start(busy("steady"), cgroup=host.pod("shop", "cart").cgroup)
    first = pushing(host, tmp_path, server)
    wait_for(lambda: server.uploads("shop.app"), "an upload")
    server.mood.write_text("503")
    first.wait_for_log("answers 503: not in the mood")
    server.mood.write_text("hang")
    first.wait_for_samples(50)
    assert first.get("/healthz") == "ok\n"
    first.process.kill()
    first.process.wait()

    server.mood.write_text("422")  # which Pyroscope also answers when its own back ends are down
    second = pushing(host, tmp_path, server)
    second.wait_for_log("answers 422")
    server.mood.unlink()
    second.wait_for_log("pushing works again")
    second.stop()
    samples = second.dump("--pod", "shop/cart").events("jdk.ExecutionSample")
    assert server.totals("shop.app")["process_cpu:cpu"] == len(samples) * 10**7


def test_an_upload_that_is_rejected_does_not_hold_up_the_next(host, tmp_path, server):
    host.start(busy("steady"))
    server.mood.write_text("413")
    daemon = pushing(host, tmp_path, server)
    daemon.wait_for_more(2, "weft_push_uploads_total", "rejected")
    assert daemon.metric("weft_push_uploads_total", "retried") == 0
    assert daemon.log.count("dropping an upload of host") >= 2


def test_an_upload_that_must_wait_holds_up_no_other_and_arrives_later(host, tmp_path, server):
    host.start(busy("steady"), cgroup=host.pod("shop", "cart").cgroup)
    host.start(busy("housekeeping"))
    server.mood.write_text("429 shop.app")
    daemon = pushing(host, tmp_path, server)
    wait_for(lambda: len(server.uploads("host")) >= 3, "the other service's uploads")
    assert not server.uploads("shop.app")
    server.mood.unlink()
    wait_for(lambda: server.uploads("shop.app"), "a waiting upload")
    daemon.stop()
    samples = daemon.dump("--pod", "shop/cart").events("jdk.ExecutionSample")
    assert server.totals("shop.app")["process_cpu:cpu"] == len(samples) * 10**7


def old_uploads(server):
    return [upload for upload in server.uploads() if upload["start"] < EPOCH + 100 * SECOND]


@pytest.mark.parametrize(("count", "name"), [(17_000, "a/A.m"), (5_000, "a/A." + "m" * 500)], ids=["samples", "bytes"])
def test_a_chunk_past_the_servers_limits_is_split(host, tmp_path, server, count, name):
    server.mood.write_text("any age")
    events = [
        line(kind, f"a/A.run;{name}{i}", time=MS, type="[B", weight=1000)
        for kind in ("cpu", "alloc")
        for i in range(count)
    ]
    daemon = pushing(host, tmp_path, server, *unsent_repository(tmp_path, "pushed", events))
    wait_for(lambda: len(old_uploads(server)) == 4 or "answers" in daemon.log, "the old chunk")
    totals = sum((Counter(upload["totals"]) for upload in old_uploads(server)), Counter())
    assert totals == {"process_cpu:cpu": count * 10 * MS, "memory:alloc_space": count * 1000}, daemon.log
    starts = [upload["start"] // MS for upload in old_uploads(server)]
    assert len(starts) == len(set(starts)) == 4


def test_the_ids_and_names_of_spans_arrive(host, tmp_path, server):
    server.mood.write_text("any age")
    worth = {
        "cpu": ("process_cpu", 10 * MS),
        "wall": ("wall", 50 * MS),
        "monitor": ("mutex", MS),
        "alloc": ("memory", MS),
    }
    trace = {"trace_hi": 2**63 + 1, "trace_lo": 2}
    spans = {2**64 - 1: "SELECT naïve", 4: "GET /cart"}
    contexts = [
        {**trace, "span": span, "labels": f"span_name={name};endpoint=GET /cart"} for span, name in spans.items()
    ]
    events = [
        line(kind, "a/A.run", time=MS, duration=MS, type="[B", **context)
        for kind in worth
        for context in (*contexts, {})
    ]
    pushing(host, tmp_path, server, *unsent_repository(tmp_path, "pushed", events))
    wait_for(lambda: len(old_uploads(server)) == 3, "the old chunk")
    assert sum((Counter(upload["spans"]) for upload in old_uploads(server)), Counter()) == {
        f"{metric} {2**63 + 1:016x}{2:016x} {span:016x} {name} GET /cart": value
        for metric, value in worth.values()
        for span, name in spans.items()
    }


def test_after_a_long_outage_only_one_chunk_that_is_too_old_is_tried(host, tmp_path, server):
    host.start(busy("steady"))
    chunks = [[line("cpu", "a/A.run", time=i * SECOND + MS)] for i in range(5)]
    label = "--push-label", "long=" + "x" * 1500
    daemon = pushing(host, tmp_path, server, *label, *unsent_repository(tmp_path, "pushed", *chunks))
    wait_for(lambda: server.uploads("host") and daemon.metric("weft_push_dropped_chunks_total") == 4, "the uploads")
    assert daemon.metric("weft_push_uploads_total", "rejected") == 1
    assert "is outside of ingestion window" in daemon.log


def test_nothing_goes_to_a_server_whose_certificate_is_not_trusted(host, tmp_path, server):
    host.start(busy("steady"))
    daemon = Daemon(host, tmp_path, "-F", 100, "--chunk", "1s", "--max-age", "1s", "--push", server.url)
    daemon.wait_for_log("certificate")
    daemon.wait_for_more(6, "weft_repository_evictions_total", "age")
    metrics = parse_metrics(daemon.get("/metrics"))
    # The one that is still being tried is not given up yet.
    assert 0 <= metrics["weft_repository_evictions_total", "age"] - metrics["weft_push_dropped_chunks_total"] <= 1
    daemon.stop()
    assert not server.uploads()
