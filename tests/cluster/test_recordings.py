"""Checks what `scenario` took out of the cluster. scripts/test-cluster runs both."""

from harness.daemon import parse_metrics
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
