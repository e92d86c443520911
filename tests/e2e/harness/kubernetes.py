"""Helm, and a real API server on loopback. It has no node and no controller, so no pod runs."""

import contextlib
import json
import os
import socket
import subprocess

import yaml

from harness.daemon import make_certificate
from harness.running import started, wait_for
from harness.tools import ROOT, TOOLS

CHART = ROOT / "deploy/helm/weft"
HELM = TOOLS / "helm/bin/helm"
PROGRAMS = TOOLS / "kubernetes/bin"

EVERY_VALUE = {
    "image": {"repository": "registry.example/weft", "tag": "1.2", "pullPolicy": "Always"},
    "imagePullSecrets": [{"name": "registry"}],
    "events": {"frequency": 0, "safepoints": False, "wall": "100ms", "offcpu": True, "perf": ["page-faults"]}
    | {"alloc": "1m", "live": True, "lock": True},
    "allowAttach": False,
    "selector": "team in (shop,search),tier!=batch",
    "repository": {
        "hostPath": "/data/weft",
        "maxSize": "2 GiB",
        "maxAge": "2d",
        "incidentSize": 0,
        "incidentAge": "1d",
    },
    "exporters": {
        "pyroscope": {"url": "https://127.0.0.1:1", "tenant": "a: b", "labels": {"region": "eu"}}
        | {"credentialsSecret": "push", "caSecret": "trust"},
        "otlp": {"url": "https://127.0.0.1:2", "credentialsSecret": "otlp", "caSecret": "trust"},
    },
    "users": [{"kind": "Group", "name": "sre"}],
    "extraArgs": ["--depth=512"],
    "env": [{"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "k8s.cluster.name=test"}],
    "resources": {"limits": {"memory": "2Gi"}},
    "nodeSelector": {"kubernetes.io/arch": "arm64"},
    "affinity": {"nodeAffinity": {}},
    "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    "priorityClassName": "system-node-critical",
    "podAnnotations": {"team": "sre"},
}


def run(*command, status=0, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=120, **options)
    assert status is None or result.returncode == status, f"{command} gave {result.returncode}:\n{result.stderr}"
    return result


def template(values, **options):
    return run(
        HELM, "template", "weft", CHART, "--kube-version=1.30", "--values=-", input=json.dumps(values), **options
    )


def rendered(values):
    """The chart's objects by kind."""
    return {each["kind"]: each for each in yaml.safe_load_all(template(values).stdout) if each}


class Cluster:
    """An administrator's view. Other users are reached with --as."""

    def __init__(self, url, certificate, directory):
        self.url, self.certificate = url, certificate
        config = {
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
            "users": [{"name": "test", "user": {"token": "administrator"}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test"}},
                {"name": "in-shop", "context": {"cluster": "test", "user": "test", "namespace": "shop"}},
            ],
            "current-context": "test",
        }
        (directory / "kubeconfig").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        self.environment = os.environ | {"KUBECONFIG": str(directory / "kubeconfig"), "HOME": str(directory)}

    def kubectl(self, *arguments, **options):
        return run(PROGRAMS / "kubectl", *arguments, env=self.environment, **options)

    def helm(self, *arguments, **options):
        return run(HELM, *arguments, env=self.environment, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json").stdout)

    def create(self, kind, namespace, name, metadata=None, **fields):
        named = {"name": name, "namespace": namespace, **(metadata or {})}
        text = json.dumps({"apiVersion": "v1", "kind": kind, "metadata": named, **fields})
        self.kubectl("create", "--filename=-", input=text)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def api_server(directory):
    certificate, key = make_certificate(directory, "server")
    (directory / "tokens").write_text("administrator,administrator,1,system:masters\n")
    port, client_port, peer_port = free_ports(3)
    store, url = f"http://127.0.0.1:{client_port}", f"https://127.0.0.1:{port}"
    etcd = f"""--data-dir={directory}/etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls=http://127.0.0.1:{peer_port}"""
    server = f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --authorization-mode=RBAC
        --tls-cert-file={certificate} --tls-private-key-file={key} --token-auth-file={directory}/tokens
        --service-account-issuer={url} --service-account-key-file={certificate}
        --service-account-signing-key-file={key} --disable-admission-plugins=ServiceAccount"""
    with (
        open(directory / "servers.log", "w") as log,
        started(PROGRAMS / "etcd", *etcd.split(), stdout=log, stderr=log),
        started(PROGRAMS / "kube-apiserver", *server.split(), stdout=log, stderr=log),
    ):
        cluster = Cluster(url, certificate, directory)
        wait_for(lambda: cluster.kubectl("get", "--raw=/readyz", status=None).returncode == 0, "the API server", 180)
        yield cluster
