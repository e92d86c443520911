"""Workloads whose stacks are hard to unwind, and checks of a stack that are independent of weft."""

import contextlib
import re
import subprocess
import zipfile
from collections import Counter

from harness.building import built, java_classes, native
from harness.recording import load
from harness.running import started, weft
from harness.tomcat import load_beside, tomcat
from harness.tools import TOOLS, WORKLOADS, java, jdk_tool

SCENARIOS = ("calls", "loops", "dispatch", "adapters", "intrinsics", "handles", "exceptions", "heap", "jni")
DIRECTIVES = (
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,*::apart*",
    "-XX:CompileCommand=exclude,*::slow*",
)
SQLITE_JARS = ("/usr/share/java/sqlite-jdbc.jar", "/usr/share/java/slf4j-api.jar")


def stack_classes():
    return java_classes(*(f"stacks/{name}.java" for name in ("Chains", "ClassFiles", "Churn", "Compile")))


def chains_library():
    return native("libchains.so", "stacks/chains.c")


def chains(jdk, *scenarios, flags=(), launcher=None):
    native_access = ["--enable-native-access=ALL-UNNAMED"] if jdk >= 24 else []
    options = [*DIRECTIVES, *native_access, "-Xmx256m", f"-Dlibrary={chains_library()}", *flags]
    return started(launcher or java(jdk), *options, "-cp", stack_classes(), "Chains", *scenarios, ready="running")


def churn(jdk, *arguments, flags=()):
    return started(java(jdk), "-Xmx32m", *flags, "-cp", stack_classes(), "Churn", *arguments, ready="running")


def modern_classes(jdk):
    source = WORKLOADS / "stacks" / "Modern.java"
    command = [jdk_tool("javac", jdk), "-g", "--enable-preview", "--release", str(jdk), source, "-d"]
    return built("Modern", [source], lambda out: subprocess.run([*command, out], check=True), command)


def modern(jdk, flags=()):
    options = [*DIRECTIVES, "--enable-preview", "--enable-native-access=ALL-UNNAMED", *flags]
    return started(java(jdk), *options, "-cp", modern_classes(jdk), "Modern", ready="running")


def sqlite(jdk, directory, flags=()):
    classpath = ":".join(map(str, [java_classes("stacks/Sqlite.java", classpath=SQLITE_JARS), *SQLITE_JARS]))
    options = ["-Djava.library.path=/usr/lib/x86_64-linux-gnu/jni", *flags, "-cp", classpath]
    return started(java(jdk), *options, "Sqlite", directory / "rows.db", ready="running", stderr=subprocess.DEVNULL)


@contextlib.contextmanager
def loaded_tomcat(jdk, directory):
    with tomcat(directory, jdk) as server, load_beside(server.url):
        yield server


def javac_sources():
    """Some 33,000 lines that every JDK compiles: the BCEL library in JDK 8's sources, under another package name."""

    def extract(directory):
        with zipfile.ZipFile(TOOLS / "jdk8" / "src.zip") as archive:
            for name in archive.namelist():
                if re.match(r"com/sun/org/apache/(bcel|regexp)/internal/.*\.java", name):
                    path = directory / name.replace("com/sun/org/apache/", "")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    source = archive.read(name).replace(b"com.sun.org.apache.", b"")
                    path.write_bytes(source.replace(b"xalan.internal.utils", b"bcel.internal.util"))
        (directory / "files").write_text("\n".join(f'"{path}"' for path in directory.rglob("*.java")))

    return built("bcel-sources", [], extract) / "files"


def javac_arguments(directory):
    return ["-nowarn", "-proc:none", "-encoding", "ISO-8859-1", "-d", directory, f"@{javac_sources()}"]


@contextlib.contextmanager
def javac(jdk, directory, flags=()):
    command = [java(jdk), *flags, "-cp", stack_classes(), "Compile", *javac_arguments(directory)]
    with started(*command, ready="running", stderr=subprocess.DEVNULL) as process:
        print(file=process.stdin, flush=True)
        yield process
        assert process.poll() is None, "javac failed"


def sample(process, directory, seconds, *options, frequency=2000):
    """Records a running process, and returns the recording."""
    path = directory / "stacks.jfr"
    weft("record", "-p", process.pid, "-F", frequency, "-d", seconds, "-o", path, *options)
    return load(path)


def stacks_of(recording, thread=None):
    events = recording.events("jdk.ExecutionSample")
    return Counter(event.stack for event in events if thread in (None, event.thread.os_name))


def java_thread_stacks(recording):
    """Of the threads that spend most of their time under Java frames."""
    events = recording.events("jdk.ExecutionSample")
    balance = Counter()
    for (tid, stack), count in Counter((event.thread.tid, event.stack) for event in events).items():
        balance[tid] += count if any(frame.is_java for frame in stack) else -count
    return Counter(event.stack for event in events if balance[event.thread.tid] > 0)


def markers(stack):
    """The stack's marker frames, whose library has the same name as weft's executable."""
    return [frame.name for frame in stack if frame.type == "weft" and frame.name.startswith("[")]


def share(stacks, test):
    assert stacks, "there are no samples"
    return sum(count for stack, count in stacks.items() if test(stack)) / stacks.total()


def assert_share(stacks, test, least):
    """Allows one extra failure, so that a few hundred samples can be held to a share of 99.9%."""
    failures = Counter({stack: count for stack, count in stacks.items() if not test(stack)})
    examples = [f"{count} x {' > '.join(stack.names[-12:])}" for stack, count in failures.most_common(8)]
    assert stacks, "there are no samples"
    assert failures.total() - 1 <= (1 - least) * stacks.total(), "\n".join([f"of {stacks.total()}:", *examples])


def churn_verdict(stack):
    """For a stack of Churn inside one of its classes: "right", "wrong" or "unloaded". Else None."""
    names = stack.names
    bits = [name == "Churn.one" for name in names if name in ("Churn.one", "Churn.zero")]
    made = {frame.type for frame in stack if frame.type.startswith("Made") and frame.name != "<init>"}
    if made and len(bits) == 12:
        number = sum(bit << index for index, bit in enumerate(reversed(bits)))
        return "right" if made == {f"Made{number:04}"} else "wrong"
    return "unloaded" if "[unloaded]" in names else None
