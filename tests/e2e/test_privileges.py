"""The capabilities that deploy/ gives the daemon are enough, and the same for Kubernetes and systemd."""

import re

import yaml

from harness.daemon import Daemon
from harness.sandbox import sandbox, service
from harness.tools import ROOT


def daemonset_capabilities():
    daemonset = yaml.safe_load((ROOT / "deploy/kubernetes/daemonset.yaml").read_text())
    [container] = daemonset["spec"]["template"]["spec"]["containers"]
    return set(container["securityContext"]["capabilities"]["add"])


def record_another_user(capabilities, folder):
    only = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    confined = ("prlimit", "--memlock=65536", "setpriv", f"--bounding-set={only}", "--inh-caps=-all", "--no-new-privs")
    *jvm, classes, main_class = service("Cart")
    with sandbox() as host:
        host.run("cp", "-r", classes, "/var/lib/cart")
        # The checkout may lie in a folder that this user cannot enter.
        user = ("env", "--chdir=/", "setpriv", "--reuid=1000", "--regid=1000", "--clear-groups")
        host.start(*user, *jvm, "/var/lib/cart", main_class, ready="ready")
        daemon = Daemon(host, folder, "-F", 199, "--alloc=64k", prefix=confined)
        daemon.wait_for_samples(60)
        daemon.wait_for_samples(1, "alloc")
        daemon.stop()
        return daemon.dump()


def test_the_daemonsets_capabilities_are_enough_for_another_users_jvm(tmp_path):
    recording = record_another_user(daemonset_capabilities(), tmp_path)
    assert any({"Cart.readPrices", "vfs_read"} <= set(each.names) for each in recording.events("jdk.ExecutionSample"))
    assert any("Cart.addItems" in each.names for each in recording.events("jdk.ObjectAllocationSample"))


def test_the_unit_has_the_daemonsets_capabilities():
    assert set(re.findall(r"CAP_(\w+)", (ROOT / "deploy/weft.service").read_text())) == daemonset_capabilities()
