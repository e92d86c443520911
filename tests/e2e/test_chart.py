"""The Helm chart, and the plain manifests that are made from it. scripts/test-cluster also runs their pods."""

import json
import shutil

import pytest

from harness.daemon import Daemon
from harness.kubernetes import CHART, EVERY_VALUE, api_server, rendered, run, template
from harness.running import wait_for, weft
from harness.sandbox import sandbox
from harness.tools import ROOT

MANIFESTS = ROOT / "deploy/kubernetes"


def test_the_plain_manifests_are_those_of_the_chart(tmp_path):
    run(ROOT / "scripts/manifests", tmp_path)
    for name in ("daemonset.yaml", "rbac.yaml"):
        assert (MANIFESTS / name).read_text() == (tmp_path / name).read_text(), "run scripts/manifests"
    assert f"appVersion: {weft('--version').stdout.split()[1]}\n" in (CHART / "Chart.yaml").read_text()


def test_every_value_arrives_and_the_daemon_takes_the_options():
    objects = rendered(EVERY_VALUE)
    pod = objects["DaemonSet"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    for name in ("tolerations", "priorityClassName", "imagePullSecrets", "affinity"):
        assert pod[name] == EVERY_VALUE[name]
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}
    assert (container["image"], container["resources"]["limits"]["memory"]) == ("registry.example/weft:1.2", "2Gi")
    assert "SETUID" not in container["securityContext"]["capabilities"]["add"]
    assert objects["RoleBinding"]["subjects"] == EVERY_VALUE["users"]

    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    assert volumes["repository"]["hostPath"]["path"] == "/data/weft"
    secrets = {
        f"{mount['mountPath']}/{item['path']}": f"{secret['secretName']}.{item['key']}"
        for mount in container["volumeMounts"]
        if (secret := volumes[mount["name"]].get("secret"))
        for item in secret["items"]
    }
    options = [word.partition("=") for word in container["args"][3:]]
    assert {name: secrets.get(value, value) for name, _, value in options} == {
        **{"--max-size": "2 GiB", "--max-age": "2d", "--incident-size": "0", "--incident-age": "1d"},
        **{"--frequency": "0", "--no-safepoints": "", "--wall": "100ms", "--offcpu": "", "--event": "page-faults"},
        **{"--alloc": "1m", "--live": "", "--lock": "", "--selector": EVERY_VALUE["selector"], "--depth": "512"},
        **{"--push": "https://127.0.0.1:1", "--push-tenant": "a: b", "--push-label": "region=eu"},
        **{"--push-credentials": "push.credentials", "--push-ca": "trust.ca.crt"},
        **{"--otlp": "https://127.0.0.1:2", "--otlp-credentials": "otlp.credentials", "--otlp-ca": "trust.ca.crt"},
    }
    # weft checks each option as it comes to it, so it exits at --help only if all were right.
    weft(*container["args"], "--help")


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"toleration": []}, "toleration"),
        ({"events": {"wall": "yes"}}, "/events/wall"),
        ({"exporters": {"otlp": {"url": "collector:4317"}}}, "/exporters/otlp/url"),
        ({"exporters": {"pyroscope": {"tenant": "shop"}}}, "no url"),
    ],
)
def test_a_mistaken_value_is_named(values, advice):
    assert advice in template(values, status=1).stderr


@pytest.fixture
def cluster(tmp_path):
    with api_server(tmp_path) as started:
        yield started


def create_pod_of(cluster, namespace, daemonset):
    """As the DaemonSet's controller would, which is when admission sees it."""
    spec = cluster.get("daemonset", daemonset, "--namespace", namespace)["spec"]["template"]["spec"]
    cluster.create("Pod", namespace, daemonset, spec=spec)


@pytest.mark.long
def test_the_server_takes_an_install_an_upgrade_and_a_second_release(cluster):
    cluster.helm("lint", "--strict", CHART)
    cluster.kubectl("apply", "--filename", MANIFESTS / "namespace.yaml")
    cluster.helm("install", "weft", CHART, "--namespace=weft")
    create_pod_of(cluster, "weft", "weft")
    cluster.helm("upgrade", "weft", CHART, "--namespace=weft", "--values=-", input=json.dumps(EVERY_VALUE))
    cluster.helm("install", "arm", CHART, "--namespace=weft", "--values=-", input=json.dumps(EVERY_VALUE))
    create_pod_of(cluster, "weft", "arm-weft")
    for release in ("weft", "arm"):
        cluster.helm("uninstall", release, "--namespace=weft")
    kinds = "daemonsets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
    assert cluster.get(kinds, "--all-namespaces", "--selector=app.kubernetes.io/name=weft")["items"] == []


@pytest.mark.long
def test_helm_takes_over_from_the_plain_manifests_and_changes_no_pod(cluster):
    cluster.kubectl("apply", "--kustomize", MANIFESTS)
    before = cluster.get("daemonset/weft", "--namespace=weft")
    assert before["spec"]["selector"] == {"matchLabels": {"app.kubernetes.io/name": "weft"}}, "it cannot be changed"
    cluster.helm("install", "weft", CHART, "--namespace=weft", "--take-ownership", "--force-conflicts")
    after = cluster.get("daemonset/weft", "--namespace=weft")
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])


@pytest.mark.long
def test_in_any_namespace_the_service_account_can_watch_pods_and_no_more(cluster, tmp_path):
    overlay = shutil.copytree(MANIFESTS, tmp_path / "overlay") / "kustomization.yaml"
    overlay.write_text(overlay.read_text().replace("namespace: weft", "namespace: tools"))
    cluster.kubectl("apply", "--kustomize", overlay.parent)
    for request in ("get secrets", "create pods --subresource=exec", "patch pods"):
        cluster.kubectl("auth", "can-i", *request.split(), "--as=system:serviceaccount:tools:weft", status=1)

    shutil.copy(cluster.certificate, tmp_path / "ca.crt")
    (tmp_path / "token").write_text(cluster.kubectl("create", "token", "weft", "--namespace=tools").stdout)
    with sandbox() as host:
        daemon = Daemon(host, tmp_path, "--node=node-1", "--api-server", cluster.url, "--service-account", tmp_path)
        wait_for(lambda: daemon.metric("weft_api_server_up"), "the list")
        for node in ("node-2", "node-1"):
            cluster.create("Pod", "tools", node, spec={"nodeName": node, "containers": [{"name": "a", "image": "a"}]})
        assert wait_for(lambda: daemon.metric("weft_pods"), "the watch") == 1
