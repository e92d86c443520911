"""Measures what span ids cost, as the difference to --no-spans in the same JVM: spans.py [ROUNDS]

Needs root and an otherwise idle machine. The pause is measured as in cost.py.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import profilers  # noqa: E402
from harness.building import java_classes  # noqa: E402
from harness.running import started  # noqa: E402
from harness.tools import java  # noqa: E402
from harness.traced import sdk_jars  # noqa: E402
from tables import interleaved, less, show  # noqa: E402
from workloads import ask  # noqa: E402

VARIANTS = {"weft": [], "--no-spans": ["--no-spans"]}
CASES = {
    "in a span, G1": ("InSpan", "-XX:+UseG1GC"),
    "in a span, ZGC": ("InSpan", "-XX:+UseZGC"),
    "without tracing": ("Bench", "-XX:+UseG1GC"),
}


def measure_case(directory, rounds, title, main_class, collector):
    classes = java_classes("Bench.java", "spans/Traced.java", "spans/InSpan.java", classpath=sdk_jars())
    classpath = ":".join(map(str, [classes, *sdk_jars()]))
    with started(java(25), "-Xmx256m", collector, "-cp", classpath, main_class, ready="ready") as jvm:
        ask(jvm, f"pause 20 {10**9}")

        def measure(flags):
            began = time.monotonic()
            with profilers.weft(jvm.pid, directory, 1999, flags) as run:
                start = (time.monotonic() - began) * 1000
                ask(jvm, f"pause 20 {10**9 // 5}")
                pause = ask(jvm, f"pause 20 {10**9 // 5}") / 1000
            assert ("span_name" in run.output.read_text("latin-1")) == (main_class == "InSpan" and not flags)
            return {"pause": pause, "start": start}

        results = interleaved(rounds, VARIANTS, measure)
    show({f"{title}: added to a pause, µs": less(results, "pause", "--no-spans")})
    show({f"{title}: added to the start, ms": less(results, "start", "--no-spans")})


def main():
    with tempfile.TemporaryDirectory() as directory:
        for title, case in CASES.items():
            measure_case(Path(directory), int(sys.argv[1]) if sys.argv[1:] else 15, title, *case)


if __name__ == "__main__":
    main()
