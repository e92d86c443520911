"""Java stacks are whole, and show the very calls that were made."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from harness.building import built, java_classes, native
from harness.calls import Calls
from harness.puppet import agent_recording, puppet, redefining_flag
from harness.recording import load
from harness.running import read_until, recording, started, wait_for, weft
from harness.stacks import (
    SCENARIOS,
    assert_share,
    chains,
    chains_library,
    churn,
    churn_verdict,
    java_thread_stacks,
    javac,
    javac_arguments,
    loaded_tomcat,
    markers,
    modern,
    modern_classes,
    sample,
    share,
    sqlite,
    stack_classes,
    stacks_of,
)
from harness.tools import EARLY_JDK, JDK_VERSIONS, WEFT, graal_flags, java, jdk_home, jdk_tool

WHOLE = 0.999  # what the README claims, of a whole workload
EXACT = 0.995  # of one thread, which has too few samples to be held to that
TINY_CODE_CACHE = (
    "-XX:ReservedCodeCacheSize=2560k",
    "-XX:InitialCodeCacheSize=2560k",
    "-XX:TieredStopAtLevel=1",
    "-Xbatch",
)
ALL_JDKS = (*JDK_VERSIONS, EARLY_JDK)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def on_jdks(*by_default):
    return pytest.mark.parametrize("jdk", [jdk if jdk in by_default else long(jdk) for jdk in ALL_JDKS])


def is_whole(stack):
    return not markers(stack)


def is_rooted(stack, *roots):
    """At one of these, or in a thread that the JVM runs in Java for its own housekeeping."""
    return stack.names[0] in roots or stack.names[0].startswith(("java/lang/ref/", "jdk/internal/misc/InnocuousThread"))


def assert_exact_chains(jdk, result, scenarios):
    threads = {scenario: stacks_of(result, scenario) for scenario in scenarios}
    calls = Calls(jdk, [stack_classes()], [stack for stacks in threads.values() for stack in stacks])

    def is_exact(stack):
        return stack.names[0] == "Chains.run" and is_whole(stack) and calls.hold_in(stack)

    for stacks in threads.values():
        assert_share(stacks, is_exact, EXACT)
    assert_share(sum(threads.values(), Counter()), is_exact, WHOLE)
    return threads


@on_jdks(8, 17, 27)
def test_known_chains_come_out_exactly(jdk, tmp_path):
    with chains(jdk, *SCENARIOS) as jvm:
        result = sample(jvm, tmp_path, 4, frequency=4000)
    threads = assert_exact_chains(jdk, result, SCENARIOS)

    assert re.match(rf"(1\.)?{jdk}\b", result.settings["jvm"])
    assert result.settings["DebugNonSafepoints"] == "false"
    order = (
        r"Chains.callBack Java_Chains_callBack .*call_stub Chains.calledBack Chains.inlinedReader "
        r"Chains.readZeros Java_Chains_readZeros \S*read .*vfs_read"
    )
    assert any(re.search(order, " ".join(stack.names)) for stack in threads["jni"])
    assert_share(stacks_of(result), is_whole, EXACT)  # the JVM's own threads too


@pytest.mark.parametrize(
    "jdk, flags",
    [
        (25, "-XX:+UseZGC -XX:+UseCompactObjectHeaders"),
        long(17, "-Xint"),
        long(11, "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC"),
        *(long(jdk, f"-XX:+Use{name}GC") for jdk in JDK_VERSIONS for name in ("Serial", "Parallel", "G1")),
        *(long(jdk, f"-XX:+Use{name}GC") for jdk in (17, 21, 25, 26, 27) for name in ("Z", "Shenandoah")),
        *(long(jdk, flag) for jdk in (8, 21, 25, 27) for flag in ("-Xint", "-XX:TieredStopAtLevel=1")),
        *(long(jdk, "-XX:+PreserveFramePointer -XX:-TieredCompilation") for jdk in (8, 25, 27)),
    ],
)
def test_known_chains_under_other_options(jdk, flags, tmp_path):
    with chains(jdk, *SCENARIOS, flags=flags.split()) as jvm:
        assert_exact_chains(jdk, sample(jvm, tmp_path, 3, frequency=4000), SCENARIOS)


@pytest.mark.long
def test_known_chains_in_code_that_the_jvm_moves(tmp_path):
    log = tmp_path / "moves"
    timing = "StartupDelaySeconds=1", "SampleSeconds=1", "IntervalSeconds=1", "StablePercent=-1"
    flags = ["-XX:+UnlockExperimentalVMOptions", "-XX:+HotCodeHeap", "-XX:+NMethodRelocation"]
    flags += [*(f"-XX:HotCode{setting}" for setting in timing), f"-Xlog:hotcode*=debug:file={log}"]
    with chains(27, *SCENARIOS, flags=flags) as jvm:
        assert_exact_chains(27, sample(jvm, tmp_path, 10, frequency=1000), SCENARIOS)
    assert re.search(r"[Rr]elocated [1-9]", log.read_text())


@pytest.mark.long
@pytest.mark.parametrize("jdk", [25, 27])
def test_javac_from_an_aot_cache(jdk, tmp_path):
    command = ["-m", "jdk.compiler/com.sun.tools.javac.Main", *javac_arguments(tmp_path)]
    cache = tmp_path / "javac.aot"
    subprocess.run([java(jdk), f"-XX:AOTCacheOutput={cache}", *command], check=True, capture_output=True)
    weft(
        "record",
        "-F",
        999,
        "-o",
        tmp_path / "a.jfr",
        "--",
        java(jdk),
        "-XX:AOTMode=on",
        f"-XX:AOTCache={cache}",
        *command,
    )
    stacks = java_thread_stacks(load(tmp_path / "a.jfr"))
    calls = Calls(jdk, [stack_classes()], stacks)
    assert_share(stacks, lambda stack: is_whole(stack) and calls.hold_in(stack), EXACT)


@pytest.mark.long
def test_known_chains_compiled_by_graal(tmp_path):
    log = tmp_path / "compiled"

    def compiled_by_graal():
        return set(re.findall(r" 4 +Chains::(apart\w+)", log.read_text()))

    with chains(25, *SCENARIOS, flags=[*graal_flags(), f"-Xlog:jit+compilation=debug:file={log}"]) as jvm:
        wait_for(lambda: len(compiled_by_graal()) >= 10, "Graal to compile", timeout=240)
        result = sample(jvm, tmp_path, 5, frequency=4000)
    threads = assert_exact_chains(25, result, SCENARIOS)
    seen = {f.name for stacks in threads.values() for stack in stacks for f in stack if f.kind == "JIT compiled"}
    assert len(seen & compiled_by_graal()) >= 8
    assert any("jdk/graal/compiler" in name for stack in stacks_of(result) for name in stack.names)


@on_jdks(17, 27)
def test_safepoints_deoptimisation_and_redefinition(jdk, tmp_path):
    scenarios = ("deopts", "safepoints", "calls", "loops")
    with chains(jdk, *scenarios) as jvm:
        assert_exact_chains(jdk, sample(jvm, tmp_path, 3, frequency=4000), ["deopts", "calls", "loops"])


@on_jdks(25)
def test_a_stack_is_what_jvmti_says(jdk, tmp_path):
    with chains(jdk, "oracle") as jvm:
        lines = read_until(jvm.stdout, "spinning").splitlines()[:-1]
        stacks = stacks_of(sample(jvm, tmp_path, 0.5), "oracle")

    # Up to JDK 14, JVMTI adds the identity hash to the name of a class that has no name of its own.
    expected = [re.sub(r"/\d+;", ";", line, count=1) for line in lines]
    for stack in stacks:
        assert [f"L{f.type}; {f.name} {f.descriptor} {f.bci} {f.line}" for f in stack if f.is_java] == expected
    assert {"Interpreted", "Inlined", "Native"} <= {frame.kind for stack in stacks for frame in stack}


@on_jdks(21)
def test_inlining_is_what_the_compiler_says(jdk, tmp_path):
    log = tmp_path / "inlining"
    with chains(jdk, *SCENARIOS, flags=[f"-agentpath:{chains_library()}={log}"]) as jvm:
        stacks = stacks_of(sample(jvm, tmp_path, 2))
    known = {re.sub(r"/\d+;", ";", line) for line in log.read_text().splitlines()}

    def groups(stack):
        group = []
        for frame in stack:
            if frame.kind == "Inlined" or group:
                group.append(f"L{frame.type}; {frame.name} {frame.descriptor} {frame.bci}")
            if frame.kind != "Inlined" and group:
                yield "\t".join(group)
                group = []

    assert share(stacks, lambda stack: any(groups(stack))) > 0.1
    assert_share(stacks, lambda stack: known.issuperset(groups(stack)), EXACT)


@on_jdks()
def test_a_stripped_libjvm_has_named_stubs_with_their_callers(jdk, tmp_path):
    libjvm = next(jdk_home(jdk).glob("**/server/libjvm.so"))

    def strip(directory):
        removed = ["--strip-all", "-R", ".gnu_debuglink", "-R", ".note.gnu.build-id"]
        subprocess.run(["objcopy", *removed, libjvm, directory / "libjvm.so"], check=True)

    # copytree's ignore_dangling_symlinks would also drop good relative links, such as those in conf/.
    def unneeded(directory, names):
        dangling = {name for name in names if not os.path.exists(f"{directory}/{name}")}
        return dangling | shutil.ignore_patterns("jmods", "*.zip", "zero")(directory, names)

    home = tmp_path / "jdk"
    shutil.copytree(jdk_home(jdk), home, ignore=unneeded)
    shutil.copy(built("stripped-libjvm", [libjvm], strip) / "libjvm.so", home / libjvm.relative_to(jdk_home(jdk)))
    # If C2 inlined CRC32.update, no debug record would say that it is the stub's caller.
    flags = ["-XX:CompileCommand=dontinline,java.util.zip.CRC32::update"]
    with chains(jdk, "intrinsics", flags=flags, launcher=home / "bin" / "java") as jvm:
        result = sample(jvm, tmp_path, 4)
    shutil.rmtree(home)

    stacks = assert_exact_chains(jdk, result, ["intrinsics"])["intrinsics"]
    in_stub = Counter({stack: count for stack, count in stacks.items() if stack.names[-1] == "updateBytesCRC32"})
    called = r"Chains.apartIntrinsics (\S*CRC32.update\S* )+updateBytesCRC32$"
    assert in_stub.total() > 5
    assert_share(in_stub, lambda stack: re.search(called, " ".join(stack.names)), WHOLE)
    assert not any("JavaCalls" in name for stack in stacks_of(result) for name in stack.names)


@on_jdks(25)
def test_deep_stacks(jdk, tmp_path):
    with chains(jdk, "deep", "slowdeep", "deeper") as jvm:
        result = sample(jvm, tmp_path, 2, frequency=50)
    for thread, method in (("deep", "Chains.apartDeep"), ("slowdeep", "Chains.slowDeep")):
        assert_share(stacks_of(result, thread), lambda s, m=method: is_whole(s) and s.names.count(m) == 1901, 0.9)
    assert_share(stacks_of(result, "deeper"), lambda stack: stack.names[0] == "[truncated]", 0.9)


ENTER = "jdk/internal/vm/Continuation.enter"


@pytest.mark.parametrize("jdk", [21, long(25), long(26), 27, long(EARLY_JDK)])
def test_virtual_threads_and_foreign_functions(jdk, tmp_path):
    with modern(jdk) as jvm:
        result = sample(jvm, tmp_path, 3)
    stacks = java_thread_stacks(result)
    calls = Calls(jdk, [modern_classes(jdk)], stacks)
    roots = ("Modern.main", "java/util/concurrent/ForkJoinWorkerThread.run", ENTER + "Special", ENTER)
    assert_share(
        stacks, lambda s: is_rooted(s, *roots) and set(markers(s)) <= {"[frozen frames]"} and calls.hold_in(s), EXACT
    )

    texts = [" ".join(stack.names) for stack in stacks]
    descents = [text for text in texts if "Modern.apartDescend Modern.apartWork" in text]
    assert sum(text.startswith(f"{roots[-1]} ") and "[" not in text for text in descents) > 0.9 * len(descents)
    assert any(
        re.search(r"Modern.apartSort .* \S*qsort.* Modern.apartCompare Modern.apartWork", text) for text in texts
    )


@on_jdks(17)
def test_javac_from_cold(jdk, tmp_path):
    with javac(jdk, tmp_path) as jvm:
        stacks = java_thread_stacks(sample(jvm, tmp_path, 4, frequency=3000))
    assert_share(stacks, lambda s: is_rooted(s, "Compile.main") and is_whole(s), WHOLE)
    assert_share(stacks, Calls(jdk, [stack_classes()], stacks).hold_in, WHOLE)


@on_jdks(11)
def test_sqlite_through_jdbc(jdk, tmp_path):
    with sqlite(jdk, tmp_path) as jvm:
        stacks = java_thread_stacks(sample(jvm, tmp_path, 3))
    assert_share(stacks, lambda stack: is_rooted(stack, "Sqlite.main") and is_whole(stack), WHOLE)
    assert any(re.search(r"NativeDB.step .*sqlite3VdbeExec .*Sqlite\$1.xFunc", " ".join(s.names)) for s in stacks)


@pytest.mark.parametrize("jdk", [long(jdk) for jdk in JDK_VERSIONS if jdk >= 11])
def test_tomcat_under_load(jdk, tmp_path):
    with loaded_tomcat(jdk, tmp_path) as server:
        stacks = java_thread_stacks(sample(server, tmp_path, 10, frequency=1000))
    assert_share(stacks, is_whole, WHOLE)


def assert_rightly_named(stacks, least):
    inside = type(stacks)({stack: count for stack, count in stacks.items() if churn_verdict(stack)})
    assert [stack.names for stack in inside if churn_verdict(stack) == "wrong"] == []
    assert len({frame.type for stack in inside for frame in stack if frame.type.startswith("Made")}) > 20
    assert_share(inside, lambda stack: churn_verdict(stack) == "right", least)


@pytest.mark.parametrize(
    "jdk, flags",
    [
        (17, "-XX:+UseG1GC"),
        (25, "-XX:+UseSerialGC -XX:-UsePerfData"),
        long(26, "-XX:+UseG1GC"),
        (27, "-XX:+UseG1GC"),
        *(long(jdk, f"-XX:+UseParallelGC -XX:{sign}UsePerfData") for jdk in JDK_VERSIONS for sign in "+-"),
        *(long(jdk, f"-XX:+Use{name}GC") for jdk in (17, 21, 25, 26, 27) for name in ("Z", "Shenandoah")),
    ],
)
def test_unloaded_classes_are_named_rightly_or_not_at_all(jdk, flags, tmp_path):
    with churn(jdk, "unload", 10, flags=flags.split()) as jvm:
        assert_rightly_named(java_thread_stacks(sample(jvm, tmp_path, 3, frequency=1000)), 0.95)


@on_jdks(21)
def test_unloaded_classes_are_named_beside_the_agent_too(jdk, tmp_path):
    with churn(jdk, "unload", 10, flags=["-XX:+UseG1GC"]) as jvm:
        stacks = java_thread_stacks(sample(jvm, tmp_path, 3, "--lock", "--alloc", "--live", frequency=1000))
    assert_rightly_named(stacks, 0.95)


@on_jdks(17)
def test_a_code_cache_that_is_flushed_all_the_time(jdk, tmp_path):
    with churn(jdk, "keep", 4096, flags=TINY_CODE_CACHE) as jvm:
        assert_rightly_named(java_thread_stacks(sample(jvm, tmp_path, 5, frequency=1000)), 0.95)


@pytest.mark.long
@pytest.mark.parametrize("jdk", [17, 21, 27])
def test_samples_that_wait_are_not_named_from_later_code(jdk, tmp_path):
    with churn(jdk, "keep", 4096, flags=TINY_CODE_CACHE) as jvm:
        time.sleep(1)
        with recording("-p", jvm.pid, "-F", 1000, "-o", tmp_path / "a.jfr") as collector:
            collector.send_signal(signal.SIGSTOP)
            time.sleep(1.8)
            collector.send_signal(signal.SIGCONT)
    verdicts = [churn_verdict(sample.stack) for sample in load(tmp_path / "a.jfr").events("jdk.ExecutionSample")]
    assert "wrong" not in verdicts and "right" in verdicts


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="the intrinsic needs AVX2")
def test_the_sha_512_intrinsic_keeps_its_callers(tmp_path):
    with started(java(), "-Xbatch", "-cp", java_classes("Digests.java"), "Digests", ready="running") as jvm:
        stacks = stacks_of(sample(jvm, tmp_path, 1))
    inside = [stack.names for stack in stacks.elements() if stack[0].name.startswith("sha512_implCompress")]
    assert len(inside) > 100
    assert {names[:3] for names in inside} == {("Digests.main", "Digests.digest", "java/security/MessageDigest.digest")}


@on_jdks(25)
def test_a_redefinition_that_only_moves_lines(jdk, tmp_path):
    jvm = [java(jdk), "-Xint", redefining_flag("Shifted"), "-cp", java_classes("stacks/Shifted.java"), "Shifted"]
    weft("record", "-F", 999, "-o", tmp_path / "a.jfr", "--", *jvm)
    samples = [
        each for each in load(tmp_path / "a.jfr").events("jdk.ExecutionSample") if each.thread.name.startswith("line")
    ]
    seen = {(each.thread.name, frame.line) for each in samples for frame in each.stack if frame.name == "spin"}
    assert seen == {(f"line {line}", line) for line in range(100, 116, 2)}


@pytest.mark.parametrize("when", ["before", "meanwhile"])
def test_a_jvm_whose_first_thread_has_ended(tmp_path, when):
    server = jdk_home(17) / "lib" / "server"
    embedder = native("embedder", "embedder.c", flags=[f"-L{server}", "-ljvm", f"-Wl,-rpath,{server}"])

    def end_first_thread():
        print(file=jvm.stdin, flush=True)
        wait_for(lambda: not Path(f"/proc/{jvm.pid}/maps").read_text(), "the first thread to end")

    with started(embedder, "Digests", f"-Djava.class.path={java_classes('Digests.java')}", ready="running") as jvm:
        if when == "before":
            end_first_thread()
        with recording("-p", jvm.pid, "-F", 999, "--alloc", "-o", tmp_path / "a.jfr") as collector:
            if when == "meanwhile":
                end_first_thread()
            time.sleep(1)
    assert "no agent" not in collector.log
    assert_share(java_thread_stacks(load(tmp_path / "a.jfr")), is_whole, 0.99)


def test_a_jvm_that_exits_at_once_has_named_frames(tmp_path):
    path = tmp_path / "short.jfr"
    weft("record", "-F", 1000, "-o", path, "--", jdk_tool("javap"), "-c", "-p", "java.lang.String")
    result = load(path)
    assert result.settings["DebugNonSafepoints"] == "true"
    assert_share(java_thread_stacks(result), is_whole, 0.98)


@pytest.mark.parametrize("jdk", [long(jdk) for jdk in ALL_JDKS])
def test_javac_from_its_start_to_its_exit(jdk, tmp_path):
    weft("record", "-F", 999, "-o", tmp_path / "a.jfr", "--", jdk_tool("javac", jdk), *javac_arguments(tmp_path))
    stacks = java_thread_stacks(load(tmp_path / "a.jfr"))
    print(f"JDK {jdk}: {share(stacks, is_whole):.2%} of {stacks.total():,} are whole")
    assert_share(stacks, is_whole, WHOLE)


def test_an_agent_that_was_attached_while_weft_was_starting_is_unwound(tmp_path):
    def loads_bpf(pid):
        with contextlib.suppress(FileNotFoundError):
            return any("bpf" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())

    command = WEFT, "record", "-F", 0, "--wall", "-d", 0.5, "-o", tmp_path / "second.jfr", "-p"
    with puppet() as jvm, started(*command, jvm.pid, stderr=subprocess.DEVNULL) as second:
        while not loads_bpf(second.pid):
            assert second.poll() is None
        second.send_signal(signal.SIGSTOP)
        with agent_recording(jvm, tmp_path / "first.jfr", "--alloc"):
            second.send_signal(signal.SIGCONT)
            assert second.wait() == 0
    samples = load(tmp_path / "second.jfr").events("profiler.WallClockSample")
    stacks = {event.stack for event in samples if event.thread.os_name == "weft agent"}
    assert stacks and all(is_whole(stack) and "start_thread" in stack.names for stack in stacks)


def test_zero_is_reported_as_what_it_is(tmp_path):
    command = [java(17), "-zero", f"-Dlibrary={chains_library()}", "-cp", stack_classes(), "Chains", "jni"]
    with started(*command, ready="running") as jvm:
        log = weft("record", "-p", jvm.pid, "-d", 1, "-F", 500, "-o", tmp_path / "zero.jfr").stderr
    assert len(re.findall(r"Zero interpreter.*--java-stacks=agent", log)) == 1
    stacks = stacks_of(load(tmp_path / "zero.jfr"), "jni")
    assert_share(stacks, lambda stack: stack.names[0] == "[broken: Java frames not read]", 0.99)
    assert any("Java_Chains_readZeros" in stack.names and "vfs_read" in stack.names for stack in stacks)
