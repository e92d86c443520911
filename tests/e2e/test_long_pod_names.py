"""A pod whose name is so long that the kubelet's log link has no digit of the container's id."""

from harness.daemon import Daemon
from harness.sandbox import busy, sandbox


def test_the_containers_are_told_apart_by_their_mounts(tmp_path):
    name, container = "p" * 200, "c" * 50
    with sandbox() as host:
        pod = host.pod("shop", name, container)
        message = f"/var/lib/kubelet/pods/{pod.uid}/containers/{container}/0a1b2c3d"
        host.write(message, "")
        host.write("/var/log/termination-log", "")
        daemon = Daemon(host, tmp_path, "-F", 99)
        # As with a runtime, the process is in the cgroup before it has its mounts.
        runtime = "unshare", "--mount", "sh", "-c", f'mount --bind {message} /var/log/termination-log && exec "$0"'
        host.start(busy("idler"), cgroup=host.cgroup(f"kubepods/pod{pod.uid}/{'5' * 64}"))
        host.start(*runtime, busy("app"), cgroup=pod.cgroup)
        daemon.wait_for_samples(100)
        daemon.stop()
        samples = daemon.dump("--pod", f"shop/{name}").events("jdk.ExecutionSample")
    containers = {each.process.name: each.process.container for each in samples}
    assert (containers["app"], containers["idler"]) == (container, "5" * 12)
