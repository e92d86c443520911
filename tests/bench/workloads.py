"""The JVM that the benchmarks profile: see tests/workloads/Bench.java."""

from harness.building import java_classes
from harness.running import started
from harness.tools import java


def ask(process, order=""):
    print(order, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def bench_jvm(*flags, start=started, heap="512m"):
    steady = [f"-Xms{heap}", f"-Xmx{heap}", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC"]
    exact = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
    unrolled = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Bench::descend"]
    classes = java_classes("Bench.java")
    return start(java(), *steady, *exact, *unrolled, *flags, "-cp", classes, "Bench", ready="ready")


def write_sources(directory, count=10):
    for index in range(count):
        methods = "".join(
            f"  Map<String, List<T>> m{n}(List<T> all) {{ return all.stream().filter(t -> t.hashCode() > {n})"
            f'.collect(Collectors.groupingBy(t -> "k" + t + new C{(index + n) % count}<T>().m0(all).size())); }}\n'
            for n in range(6)
        )
        (directory / f"C{index}.java").write_text(
            f"import java.util.*;\nimport java.util.stream.*;\nclass C{index}<T> {{\n{methods}}}\n"
        )
