"""`kubectl weft`, against a real API server and a real daemon. scripts/test-cluster runs it through a kubelet too."""

import os
import signal
import stat
import subprocess

import pytest

from harness.daemon import Daemon, parse_incidents
from harness.kubernetes import CHART, PROGRAMS, api_server, run
from harness.recording import assert_readers_agree, load
from harness.running import read_until, started, wait_for
from harness.sandbox import busy, sandbox, service
from harness.tools import ROOT, WEFT

PLUGIN = ROOT / "deploy/kubectl-weft"

# Stands in for the kubelet alone. An exec that the server has allowed fails for want of the node, and is then run in
# the sandbox, where no signal of the user's reaches it. $CUT ends its output early.
KUBECTL = """#!/bin/bash
[[ " $* " == *" exec "* ]] || exec {kubectl} "$@"
answer=$({kubectl} "$@" 2>&1 </dev/null)
[[ $answer == *'"node-1" not found'* && " $* " == *" weft-1 "* ]] || {{ echo "$answer" >&2; exit 1; }}
[[ " $* " == *" --stdin=true "* ]] || exec </dev/null
while [ "$1" != -- ]; do shift; done
set -o pipefail
setsid --wait nsenter --target {pid} --pid --mount {weft} "${{@:3}}" | head --bytes=-"${{CUT:-0}}"
"""


class Node:
    """node-1 with its daemon, and the pods shop/cart and shop/till. Ann is one of the chart's users, and Bob is not."""

    def __init__(self, cluster, host, directory):
        self.cluster, self.host = cluster, host
        for namespace in ("weft", "shop"):
            cluster.kubectl("create", "namespace", namespace)
        cluster.helm("install", "weft", CHART, "--namespace=weft", "--set=users[0].kind=User,users[0].name=ann")
        cluster.kubectl("create", "role", "read", "-n", "shop", "--verb=get,list", "--resource=pods,events")
        cluster.kubectl("create", "rolebinding", "read", "-n", "shop", "--role=read", "--user=ann", "--user=bob")
        for name, node in (("weft-0", "node-0"), ("weft-1", "node-1"), ("weft-2", "node-2")):
            self.add_pod("weft", name, node, "weft", labels={"app.kubernetes.io/name": "weft"})
        for name, node in (("cart", "node-1"), ("till", "node-1"), ("far", "node-9"), ("waiting", "")):
            self.add_pod("shop", name, node, "app")

        self.daemon = Daemon(host, directory, "-F", 99)
        host.start(*service("Cart"), cgroup=host.pod("shop", "cart").cgroup, ready="ready")
        host.start(busy("count"), cgroup=host.pod("shop", "till").cgroup)
        self.daemon.wait_for_samples(200)
        shim = directory / "kubectl"
        shim.write_text(KUBECTL.format(kubectl=PROGRAMS / "kubectl", pid=self.daemon.process.pid, weft=WEFT))
        shim.chmod(0o755)
        self.environment = cluster.environment | {"PATH": f"{directory}:{PLUGIN.parent}:{os.environ['PATH']}"}

    def add_pod(self, namespace, name, node, container, **metadata):
        spec = {"nodeName": node, "containers": [{"name": container, "image": "none"}]}
        self.cluster.create("Pod", namespace, name, metadata=metadata, spec=spec)
        running = "--subresource=status", '--patch={"status": {"phase": "Running"}}'
        self.cluster.kubectl("patch", "pod", name, "--namespace", namespace, *running)

    def command(self, words, user="ann"):
        return PROGRAMS / "kubectl", "weft", *words.split(), "--as", *user.split()

    def plugin(self, words, directory, user="ann", variables=None, **options):
        environment = self.environment | {"TMPDIR": str(directory)} | (variables or {})
        return run(*self.command(words, user), cwd=directory, env=environment, **options)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    directory = tmp_path_factory.mktemp("node")
    with api_server(directory) as cluster, sandbox() as host:
        yield Node(cluster, host, directory)


def pods_in(recording):
    return {sample.process.pod for sample in recording.events("jdk.ExecutionSample")}


@pytest.mark.long
@pytest.mark.parametrize(
    "words",
    [
        "dump cart -n shop --last 10m",
        "-n shop dump --last=10m pod/cart -c app",
        "dump --last 10m shop/cart",
        "dump cart --context in-shop -ocart.jfr",
        "record -nshop cart -d 2 -F 199",
    ],
)
def test_one_command_brings_the_pods_recording(node, tmp_path, words):
    said = node.plugin(words, tmp_path).stderr
    assert said.endswith("wrote cart.jfr\n") and "standard output" not in said
    assert os.listdir(tmp_path) == ["cart.jfr"] and stat.S_IMODE((tmp_path / "cart.jfr").stat().st_mode) == 0o600
    assert pods_in(load(tmp_path / "cart.jfr")) == {"cart"}


@pytest.mark.long
def test_a_report_and_a_whole_node(node, tmp_path):
    node.plugin("dump shop/cart -o cart.collapsed", tmp_path)
    assert "Cart.readPrices" in (tmp_path / "cart.collapsed").read_text()
    with open(tmp_path / "node.jfr", "wb") as output:
        subprocess.run(node.command("dump --node node-1 -o -"), env=node.environment, stdout=output, check=True)
    assert pods_in(assert_readers_agree(tmp_path / "node.jfr")) >= {"cart", "till"}


@pytest.mark.long
@pytest.mark.parametrize(("words", "has_till"), [("", True), ("-p Cart", False)])
def test_without_a_pod_it_records_the_node_or_its_named_processes(node, tmp_path, words, has_till):
    said = node.plugin(f"record --node node-1 -d 2 -F 199 -o node.svg {words}", tmp_path).stderr
    assert "node.svg will be a plain JFR recording" in said
    pods = pods_in(load(tmp_path / "node.svg"))
    assert "cart" in pods and ("till" in pods) == has_till


@pytest.mark.long
def test_the_incident_of_a_pod_that_is_gone(node, tmp_path):
    jvm = node.host.start(*service("Cart"), cgroup=node.host.pod("shop", "gone").cgroup, ready="ready")
    node.daemon.wait_for_samples(200)
    jvm.kill()
    wait_for(node.daemon.incidents, "the incident")
    assert "give its --node" in node.plugin("dump shop/gone", tmp_path, status=1).stderr

    about = {"kind": "Pod", "namespace": "shop", "name": "gone"}
    node.cluster.create("Event", "shop", "e", involvedObject=about, source={"component": "kubelet", "host": "node-1"})
    (incident,) = parse_incidents(node.plugin("dump --incidents shop/gone", tmp_path).stdout)
    node.plugin(f"dump shop/gone --incident {incident.id}", tmp_path)
    assert pods_in(load(tmp_path / "gone.jfr")) == {"gone"}


def recorders(node):
    """The processes of the sandbox that run `weft record`."""
    proc = node.host.root / "proc"
    return run("grep", "-lsa", "--", "--until-eof", *proc.glob("[0-9]*/cmdline"), status=None).stdout.split()


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_brings_the_recording_and_no_end_leaves_weft_running(node, tmp_path, number):
    options = {"cwd": tmp_path, "env": node.environment | {"TMPDIR": str(tmp_path)}, "stderr": subprocess.PIPE}
    with started(*node.command("record shop/cart"), **options) as plugin:
        read_until(plugin.stderr, "weft: recording pod shop/cart")
        node.daemon.wait_for_samples(100)
        assert recorders(node)
        os.killpg(plugin.pid, number)
        assert plugin.wait() == (0 if number == signal.SIGINT else -number)
        wait_for(lambda: not recorders(node), "weft to stop")
    if number == signal.SIGINT:
        assert pods_in(load(tmp_path / "cart.jfr")) == {"cart"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("words", "options", "status", "advice"),
    [
        ("dump shop/cart", {"user": "bob"}, 1, "the right to list pods in the namespace weft"),
        ("dump shop/cart", {"user": "eve"}, 1, 'User "eve" cannot get resource "pods"'),
        ("dump shop/cart", {"variables": {"CUT": "1"}}, 1, "ended early"),
        ("dump cart", {"user": "system:admin --as-group system:masters"}, 1, "there is no pod default/cart"),
        ("dump shop/waiting", {}, 1, "not on a node yet"),
        ("dump shop/far", {}, 1, "no weft pod runs on node node-9"),
        ("dump shop/cart --until 2001-01-01", {}, 1, "after that time ends"),
        ("record shop/cart -d soon", {}, 2, "-d:"),
    ],
)
def test_a_failure_is_explained_and_leaves_the_old_file(node, tmp_path, words, options, status, advice):
    (tmp_path / "cart.jfr").write_text("old")
    assert advice in node.plugin(words, tmp_path, status=status, **options).stderr
    assert (tmp_path / "cart.jfr").read_text() == "old"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("top cart", "dump and record"),
        ("record --alloc cart", "'--alloc cart' was taken for one option"),
        ("dump deploy/cart", "is not a pod"),
        ("dump Cart", "not the name of a pod"),
        ("dump cart out.jfr", "name the output with -o"),
        ("dump shop/cart -n search", "two namespaces"),
        ("dump cart -n", "needs a value"),
        ("record cart -- sh", "of no use here"),
    ],
)
def test_a_mistake_gets_advice(words, advice):
    assert advice in run(PLUGIN, *words.split(), status=2).stderr
