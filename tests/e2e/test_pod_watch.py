"""`weft daemon --node`, against a stand-in for the API server on loopback. scripts/test-cluster uses a real one."""

import json
import os
import queue
import ssl
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness.building import java_classes
from harness.daemon import Daemon, make_certificate
from harness.puppet import Puppet, puppet_command
from harness.recording import QUICK_JVM
from harness.running import wait_for
from harness.sandbox import busy, sandbox, service
from harness.tools import java

TOKEN = "service.account.token"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server, urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
        if server.away or not allowed or (url.path, query["fieldSelector"]) != ("/api/v1/pods", "spec.nodeName=node-1"):
            self.send_error(503 if server.away else 403)
            return
        self.send_response(200)
        self.end_headers()
        if "watch" not in query:
            self.wfile.write(
                json.dumps({"metadata": {"resourceVersion": "1"}, "items": [*server.pods.values()]}).encode()
            )
            return
        while event := server.events.get():
            line = json.dumps(event).encode() + b"\n"
            self.wfile.write(line[:20])
            self.wfile.write(line[20:])
            if event["type"] == "ERROR":
                break


class ApiServer(ThreadingHTTPServer):
    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*make_certificate(directory, "ca"))
        (directory / "token").write_text(TOKEN)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pods, self.events, self.away = {}, queue.Queue(), False
        self.arguments = ("--node", "node-1", "--service-account", directory, "-F", 99)
        self.environment = os.environ | {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self.server_port),
        }

    def put(self, pod, name, labels=None, events=None, announce=True):
        metadata = {"uid": pod.uid, "name": name, "namespace": "shop", "resourceVersion": "2", "labels": labels}
        self.pods[name] = {"metadata": metadata | ({"annotations": {"weft/events": events}} if events else {})}
        if announce:
            self.events.put({"type": "MODIFIED", "object": self.pods[name]})


@pytest.fixture
def api(tmp_path):
    with ApiServer(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.events.put(None)
        server.shutdown()


@pytest.fixture
def host():
    with sandbox() as inside:
        yield inside


def pods_in(recording, kind="jdk.ExecutionSample"):
    return {event.process.pod for event in recording.events(kind)}


def test_the_agent_enters_only_pods_that_ask_for_it_and_for_as_long(host, tmp_path, api):
    cart, till = host.pod("shop", "cart"), host.pod("shop", "till")
    host.start(*service("Cart"), cgroup=cart.cgroup, ready="ready")
    till_jvm = host.start(*service("Till"), cgroup=till.cgroup, ready="ready")
    api.put(cart, "cart", events="alloc=64k, live", announce=False)
    api.put(till, "till", announce=False)
    daemon = Daemon(host, tmp_path, *api.arguments, "--alloc", env=api.environment)
    daemon.wait_for_samples(50, "alloc")
    recording = daemon.dump()
    assert pods_in(recording) >= {"cart", "till"}
    assert pods_in(recording, "jdk.ObjectAllocationSample") == {"cart"}
    assert "memfd:weft" not in Path(f"/proc/{till_jvm.pid}/maps").read_text()

    api.put(cart, "cart")
    api.put(till, "till", events="aloc,alloc")
    daemon.wait_for_log("pod shop/till: weft/events: 'aloc' is not")

    def allocating():
        daemon.wait_for_samples(20, "alloc")
        return pods_in(daemon.dump("--last", "2s"), "jdk.ObjectAllocationSample")

    wait_for(lambda: allocating() == {"till"}, "the agents to change places")
    api.put(cart, "cart", events="alloc=64k")
    wait_for(lambda: allocating() == {"cart", "till"}, "cart's agent to resume")


def test_a_pod_that_asks_for_locks_gets_the_usual_threshold(host, tmp_path, api):
    pod = host.pod("shop", "naps")
    host.start(java(), *QUICK_JVM, "-cp", java_classes("Naps.java"), "Naps", cgroup=pod.cgroup, ready="ready")
    api.put(pod, "naps", events="lock", announce=False)
    daemon = Daemon(host, tmp_path, *api.arguments, env=api.environment)
    daemon.wait_for_samples(10, "lock")
    assert min(park.duration for park in daemon.dump().events("jdk.ThreadPark")) >= 10**7


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), ("--offcpu",)], ids=str)
def test_pods_that_ask_for_locks_later_show_their_deadlocks_and_get_no_agent(host, tmp_path, api, flags):
    pods, jvms = {name: host.pod("shop", name) for name in ("cart", "till")}, []
    for name, pod in pods.items():
        jvms.append(Puppet(host.start(*puppet_command(), cgroup=pod.cgroup, ready="ready")))
        jvms[-1]("Locks.deadlock")
        api.put(pod, name, announce=False)
    daemon = Daemon(host, tmp_path, *api.arguments, "-F", 99, *flags, env=api.environment)
    host.start(busy("steady"))
    daemon.wait_for_samples(200)

    def deadlocked():
        return {wait.process.pod for wait in daemon.dump().events("jdk.ThreadPark") if wait.deadlocked}

    for count, (name, pod) in enumerate(pods.items()):
        assert len(deadlocked()) == count
        api.put(pod, name, events="lock")
        wait_for(lambda name=name: name in deadlocked(), f"the deadlock in {name}")
    assert not any(jvm.has_agent() for jvm in jvms)


@pytest.mark.long
def test_labels_choose_the_pods_and_sampling_outlasts_the_api_server(host, tmp_path, api):
    steady = busy("steady")
    pods = {name: host.pod("shop", name) for name in ("cart", "till", "door")}
    api.put(pods["cart"], "cart", {"team": "shop"}, announce=False)
    api.put(pods["till"], "till", {"team": "bank"}, announce=False)
    for cgroup in (pods["cart"].cgroup, pods["till"].cgroup, None):
        host.start(steady, cgroup=cgroup)
    daemon = Daemon(host, tmp_path, *api.arguments, "--selector", "team in (shop)", env=api.environment)

    def sampled_from_now():
        start = time.monotonic()
        daemon.wait_for_samples(15)
        return pods_in(daemon.dump("--last", f"{time.monotonic() - start:.3f}s"))

    assert sampled_from_now() == {"cart"}
    assert (daemon.metric("weft_api_server_up"), daemon.metric("weft_pods")) == (1, 2)

    api.away = True
    api.events.put({"type": "ERROR", "object": {"kind": "Status", "metadata": {}, "code": 410}})
    daemon.wait_for_log("sampling goes on with names from the node")
    host.start(steady, cgroup=pods["door"].cgroup)
    wait_for(lambda: sampled_from_now() == {"cart", "door"}, "the new pod to be sampled")
    assert daemon.metric("weft_api_server_up") == 0

    api.put(pods["cart"], "cart", announce=False)
    api.put(pods["till"], "till", {"team": "shop"}, announce=False)
    api.put(pods["door"], "door", announce=False)
    api.away = False
    daemon.wait_for_log("the API server is back")
    wait_for(lambda: sampled_from_now() == {"till"}, "the new labels to take effect")
    daemon.stop()
