"""weft report beside async-profiler's converter, on recordings of 200 MB: reader.py [ROUNDS]

Each is a real recording with CPU and allocation samples, repeated until it is that large. Those of javac are nearly
all names and stacks, and that of a steady service mostly events. Both tools write the CPU samples as collapsed stacks,
and must agree on their number.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.building import java_classes, native  # noqa: E402
from harness.running import weft  # noqa: E402
from harness.tools import ROOT, WEFT, jar, java, jdk_tool  # noqa: E402
from profilers import async_profiler_library  # noqa: E402
from tables import interleaved, show  # noqa: E402

SIZE = 200_000_000


def record_javac(directory):
    """Returns a recording by each profiler."""
    sources = [ROOT / "tests" / "e2e" / "readers" / "DumpEvents.java", ROOT / "tests" / "workloads" / "Warehouse.java"]
    javac = [jdk_tool("javac"), "-encoding", "UTF-8", "-d", directory, *sources]
    theirs, ours = directory / "async.jfr", directory / "weft.jfr"
    agent = f"-J-agentpath:{async_profiler_library()}=start,event=itimer,interval=1ms,alloc=64k,file={theirs}"
    subprocess.run([*javac, agent], check=True, stdout=subprocess.DEVNULL)
    weft("record", "-F", 999, "--alloc=64k", "-o", ours, "--", *javac)
    return {"javac, by async-profiler": theirs, "javac, by weft": ours}


def record_service(directory):
    path = directory / "shop.jfr"
    shop = [java(), "-cp", java_classes("demo/Shop.java"), "Shop", native("libshop.so", "demo/shop.c"), 10]
    weft("record", "-F", 4999, "--alloc=4k", "-o", path, "--", *shop)
    return {"a steady service, by weft": path}


def measure(command):
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    seconds = time.monotonic() - start
    return {"seconds": seconds, "CPU seconds": usage.ru_utime + usage.ru_stime, "peak MiB": usage.ru_maxrss / 1024}


def samples_in(path):
    with open(path, "rb") as lines:
        return sum(int(line.rsplit(b" ", 1)[1]) for line in lines)


def main(rounds):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        large, ours, theirs = directory / "large.jfr", directory / "ours.collapsed", directory / "theirs.collapsed"
        for maker, path in (record_javac(directory) | record_service(directory)).items():
            copies = SIZE // path.stat().st_size + 1
            with open(large, "wb") as out:
                for _ in range(copies):
                    with open(path, "rb") as one:
                        shutil.copyfileobj(one, out)
            print(f"\n{large.stat().st_size / 1e6:.0f} MB: {copies} times a recording of {maker}", flush=True)
            commands = {
                "weft": [WEFT, "report", "-e", "cpu", large, "-o", ours],
                "jfr-converter": [java(), "-jar", jar("jfr-converter"), "--cpu", large, theirs],
            }
            show(interleaved(rounds, commands, measure))
            assert samples_in(ours) == samples_in(theirs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
