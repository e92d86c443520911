"""What `weft top` costs beside `weft record`: top.py [SECONDS]

All of them watch one loaded Tomcat at the same time, so they see the same events. A figure is the CPU time of weft's
own process. A target pays for the events, of which each top takes no more than the record in the row above it.
"""

import contextlib
import fcntl
import os
import pty
import struct
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.running import recording, started  # noqa: E402
from harness.tomcat import load_beside, tomcat  # noqa: E402
from harness.tools import WEFT  # noqa: E402
from profilers import cpu_ns  # noqa: E402

WARM_UP = 15


def discard(terminal: int) -> None:
    with contextlib.suppress(OSError):
        while os.read(terminal, 1 << 16):
            pass


@contextlib.contextmanager
def top(*arguments: object) -> Iterator:
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    threading.Thread(target=discard, args=(leader,), daemon=True).start()
    with started(WEFT, "top", *arguments, stdin=follower, stdout=follower, env={**os.environ, "TERM": "xterm"}) as run:
        yield run
        assert run.poll() is None


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def main(seconds: float) -> None:
    with tempfile.TemporaryDirectory() as name, tomcat(name) as server, contextlib.ExitStack() as stack:
        stack.enter_context(load_beside(server.url, seconds=int(WARM_UP + seconds) + 60))
        target = ("-p", server.pid)
        variants = {
            "record --safepoints": recording(*target, "--safepoints", "-o", f"{name}/cpu.jfr"),
            "top --no-waits": top(*target, "--no-waits"),
            "record --safepoints --offcpu --lock": recording(
                *target, "--safepoints", "--offcpu", "--lock", "-o", f"{name}/waits.jfr"
            ),
            "top": top(*target),
        }
        pids = {title: stack.enter_context(variant).pid for title, variant in variants.items()}
        time.sleep(WARM_UP)
        before = {title: cpu_ns(pid) for title, pid in pids.items()}
        time.sleep(seconds)
        shares = {title: (cpu_ns(pid) - before[title]) / 1e9 / seconds for title, pid in pids.items()}
        for title, share in shares.items():
            if title.startswith("record"):
                base = share
            memory = resident_mib(pids[title])
            print(f"{title:36} {share:6.2%} of a CPU, {share / base:.2f} times record's, {memory:.0f} MiB")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 25)
