"""What native memory profiling costs, beside async-profiler at the same interval: native_memory.py [PART...]

pairs    the CPU time of a malloc and a free, and the memory that the profiler adds to the JVM
rocksdb  the JVM's CPU time for writes and iterators that leak nothing
stalls   the longest mmap in a JVM with a 6 GiB heap, while weft divides its resident set and while smaps is read

Needs `scripts/setup long`.
"""

import contextlib
import functools
import re
import sys
import tempfile
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import profilers  # noqa: E402
from harness import natives  # noqa: E402
from harness.building import java_classes  # noqa: E402
from harness.running import read_until, started  # noqa: E402
from harness.tools import jar, java  # noqa: E402
from tables import interleaved, less, show  # noqa: E402

PROFILERS = {
    "none": profilers.nothing,
    "weft": functools.partial(profilers.weft, flags=["--nativemem=256k"]),
    "async-profiler": functools.partial(profilers.async_profiler, options=["nativemem=256k"]),
}


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


# async-profiler never removes its hooks, so each measurement gets a JVM of its own.
def pairs(directory):
    def measure(profiler):
        with started(*natives.command(), ready="ready") as jvm:
            natives.ask(jvm, "time_pairs", 1)
            before = resident_mib(jvm.pid)
            with profiler(jvm.pid, directory, 0):
                time_ns = min(natives.ask(jvm, "time_pairs", 2) for _ in range(3)) / 1000
                return {"ns": time_ns, "MiB": resident_mib(jvm.pid) - before}

    results = interleaved(5, PROFILERS, measure)
    show({"ns for a malloc and a free": results["ns"], "ns added": less(results, "ns")})
    show({"MiB added to the JVM": less(results, "MiB")})


def rocksdb(directory):
    jars = [jar("rocksdbjni")]
    classpath = f"{java_classes('investigations/Catalog.java', classpath=jars)}:{jars[0]}"

    def cpu_ms(jvm):
        before = profilers.cpu_ns(jvm.pid)
        print(file=jvm.stdin, flush=True)
        read_until(jvm.stdout, "done")
        return (profilers.cpu_ns(jvm.pid) - before) / 1e6

    def jvm_with_db():
        return started(java(), "-cp", classpath, "Catalog", tempfile.mkdtemp(dir=directory), 2_000, ready="ready")

    # The JVMs do the same work in the same order, and take turns, so each round compares like with like.
    with contextlib.ExitStack() as stack:
        jvms = {name: stack.enter_context(jvm_with_db()) for name in PROFILERS}
        for name, jvm in jvms.items():
            cpu_ms(jvm)
            stack.enter_context(PROFILERS[name](jvm.pid, directory, 0))
        rows = interleaved(21, jvms, lambda jvm: {"ms": cpu_ms(jvm)})["ms"]
    totals = {name: [sum(values)] for name, values in rows.items()}
    show({"ms of the JVM's CPU for 2,000 writes and seeks": rows, "ms in all": totals})


@contextlib.contextmanager
def reading_smaps(pid, directory, hz):
    def read():
        while not done.wait(1):
            Path(f"/proc/{pid}/smaps").read_bytes()

    done, reader = threading.Event(), threading.Thread(target=read)
    reader.start()
    yield
    done.set()
    reader.join()


def stalls(directory):
    def measure(profiler):
        with profiler(jvm.pid, directory, 1):
            return {"µs of the longest mmap and munmap in 3 s": natives.ask(jvm, "longest_mmap", 3)}

    with started(*natives.command("-Xms6g", "-Xmx6g", "-XX:+AlwaysPreTouch"), ready="ready") as jvm:
        natives.ask(jvm, "touch", 1024)
        show(interleaved(3, {"none": profilers.nothing, "weft": profilers.weft, "smaps": reading_smaps}, measure))


def main():
    parts = {part.__name__: part for part in (pairs, rocksdb, stalls)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as directory:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
