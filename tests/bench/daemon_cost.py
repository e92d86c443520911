"""What `weft daemon` costs a host with its defaults: daemon_cost.py [SECONDS]

Each figure is a ratio from one run: the daemon's CPU time to the wall time, with idle and with busy JVMs, and the time
that a shell in a pod takes to run short processes with the daemon to the time without it.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.daemon import Daemon  # noqa: E402
from harness.sandbox import sandbox, service  # noqa: E402

PODS = 4
FORKS = 2000
ROUNDS = 5


def share_of_a_cpu(daemon, seconds):
    daemon.wait_for_more(1, "weft_recorded_bytes_total")
    before = daemon.metric("process_cpu_seconds_total")
    time.sleep(seconds)
    share = (daemon.metric("process_cpu_seconds_total") - before) / seconds
    return f"{share:.2%} of a CPU, {daemon.metric('process_resident_memory_bytes') / 2**20:.0f} MiB resident"


def seconds_to_fork(host, cgroup):
    start = time.monotonic()
    host.run("bash", "-c", f"for ((i = 0; i < {FORKS}; i++)); do /bin/true; done", cgroup=cgroup)
    return time.monotonic() - start


def main(seconds):
    with tempfile.TemporaryDirectory() as name, sandbox() as host:
        directory, forking, ratios = Path(name), host.pod("bench", "shell").cgroup, []
        for _ in range(ROUNDS):
            alone = seconds_to_fork(host, forking)
            daemon = Daemon(host, directory)
            ratios.append(seconds_to_fork(host, forking) / alone)
            daemon.stop()
        print(
            f"short processes: {statistics.median(ratios):.3f} times as long ({min(ratios):.3f} to {max(ratios):.3f})"
        )

        daemon = Daemon(host, directory)
        print(f"idle host: {share_of_a_cpu(daemon, seconds)}")
        for index in range(PODS):
            host.start(*service("Cart"), cgroup=host.pod("bench", f"cart-{index}").cgroup, ready="ready")
        time.sleep(min(seconds, 5))
        written = daemon.metric("weft_recorded_bytes_total")
        print(f"{PODS} JVMs, each on a fifth of a CPU: {share_of_a_cpu(daemon, seconds)}")
        print(
            f"repository: {(daemon.metric('weft_recorded_bytes_total') - written) / seconds * 3600 / 2**20:.1f} MiB/h"
        )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 60)
