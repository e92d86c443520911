"""Checks what `scenario` took out of the cluster. scripts/test-cluster runs both."""

from harness.daemon import parse_incidents, parse_metrics
from harness.recording import assert_readers_agree, load
from harness.tools import BUILD

OUT = BUILD / "cluster"


def test_the_annotated_pod_has_mixed_stacks_and_allocations_under_its_name():
    recording = assert_readers_agree(OUT / "cart.jfr")
    samples = recording.events("jdk.ExecutionSample")
    assert {(sample.process.namespace, sample.process.pod) for sample in samples} == {("shop", "cart")}

    mixed = [sample for sample in samples if {"Cart.readPrices", "vfs_read"} <= set(sample.names)]
    assert len(mixed) >= 3
    for sample in mixed:
        assert sample.names[0].startswith("shop/cart: Cart")
        assert {"libjava.so", "libc.so.6", "vmlinux"} <= {frame.type for frame in sample.stack}
    assert mixed[-1].process.container == "app"

    allocations = [each for each in recording.events("jdk.ObjectAllocationSample") if "Cart.addItems" in each.names]
    assert len(allocations) >= 50
    assert {(each.process.pod, each.objectClass) for each in allocations} >= {("cart", "[J")}
    assert 256 * 2**20 in {each.cgroupLimit for each in recording.events("weft.Memory")}


def test_a_pod_without_the_annotation_is_sampled_without_the_agent():
    recording = load(OUT / "till-before.jfr")
    assert any("Cart.readPrices" in sample.names for sample in recording.events("jdk.ExecutionSample"))
    assert not recording.events("jdk.ObjectAllocationSample")


def test_a_new_annotation_takes_effect_and_the_repository_outlives_wefts_pod():
    node = assert_readers_agree(OUT / "node.jfr")
    assert {each.process.pod for each in node.events("jdk.ObjectAllocationSample")} == {"cart", "till"}
    assert any("Cart.addItems" in each.names for each in node.events("jdk.OldObjectSample"))
    samples = node.events("jdk.ExecutionSample")
    assert len({each.process.pod for each in samples if each.process.namespace == "weft"}) == 2
    assert "kubelet" in {each.process.name for each in samples if not each.process.pod}


def test_the_service_account_can_watch_pods_and_no_attach_failed():
    metrics = parse_metrics((OUT / "metrics.txt").read_text())
    assert (metrics["weft_api_server_up"], metrics["weft_pods"]) == (1, 3)
    assert metrics["weft_attaches_total", "failed"] == 0


def test_the_charts_values_reach_the_daemon():
    settings = load(OUT / "node.jfr").events("weft.Setting")
    assert {round(1e9 / int(each.value)) for each in settings if each.name == "cpu interval"} == {19, 29}


def test_a_timed_recording_comes_back_by_itself():
    samples = assert_readers_agree(OUT / "cart-new.jfr").events("jdk.ExecutionSample")
    assert {each.process.pod for each in samples} == {"cart"} and any("Cart.main" in each.names for each in samples)


def test_ctrl_c_ends_a_recording_through_the_kubelet():
    stacks = (OUT / "till.collapsed").read_text().splitlines()
    assert all(stack.startswith("shop/till") for stack in stacks) and any("Cart.readPrices" in each for each in stacks)


def test_a_deleted_pods_oom_kill_is_there_under_its_long_names():
    pod, container = f"leak-{'a' * 95}{'b' * 100}", f"app-{'c' * 46}"
    (incident,) = parse_incidents((OUT / "incidents.txt").read_text())
    assert incident.cause == "OOM-killed by the kernel" and incident.jvm.endswith(f" in shop/{pod}/{container}")
    recording = assert_readers_agree(OUT / "leak.jfr")
    last = max(recording.events("jdk.ExecutionSample"), key=lambda sample: sample.startTime)
    assert (last.process.pod, last.process.container) == (pod, container)
    assert 96 * 2**20 in {each.cgroupLimit for each in recording.events("weft.Memory")}
