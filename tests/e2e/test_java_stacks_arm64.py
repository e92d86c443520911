"""Java stacks on arm64: recorded in an emulated guest, judged here. With -s, prints the figures of docs/stacks.md."""

import re
import shlex
import subprocess
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

import pytest

from harness.arm64 import cross_compile, run_in_guest
from harness.calls import Calls
from harness.recording import load
from harness.stacks import (
    DIRECTIVES,
    SCENARIOS,
    assert_share,
    java_thread_stacks,
    javac_arguments,
    markers,
    modern_classes,
    stack_classes,
)
from harness.tools import ROOT

pytestmark = [pytest.mark.long, pytest.mark.timeout(2400)]

FREQUENCY = 3000
WHOLE = 0.995
SIGNED = "-XX:UseBranchProtection=pac-ret"
DISPATCHERS = ("vtable chunks", "I2C/C2I adapters", "static call stub")


def record(jdk, classes, *arguments, seconds=4):
    """Returns the stacks of the JVM's Java threads, and what its bytecode allows."""
    root = Path(subprocess.check_output([ROOT / "scripts" / "arm64-jdk", str(jdk)], text=True).strip())
    home = f"usr/lib/jvm/java-{jdk}-openjdk-arm64"
    # On one CPU the JVM would choose the serial collector, which has few barriers.
    collector = [] if any(re.match(r"-XX:\+Use\w+GC", str(word)) for word in arguments) else ["-XX:+UseG1GC"]
    native_access = ["--enable-native-access=ALL-UNNAMED"] if jdk >= 21 else []
    java = [f"/{home}/bin/java", "-Xmx256m", *collector, *native_access, *DIRECTIVES, "-cp", classes, *arguments]
    job = [ROOT / "tests/e2e/guest_jobs/java_stacks", root, ROOT, seconds, FREQUENCY, *java]
    directory = run_in_guest(shlex.join(map(str, job)), "--steady")
    stacks = java_thread_stacks(load(directory / "stacks.jfr"))
    return stacks, Calls(jdk, [classes], stacks, root / home)


def record_chains(jdk, scenarios, flags):
    library = cross_compile("libchains.so", "stacks/chains.c")
    return record(jdk, stack_classes(), *flags, f"-Dlibrary={library}", "Chains", *scenarios)


def is_wrong(stack, calls, roots):
    """A stack that has a marker must be right too, in what it does say."""
    is_rooted = stack.names[0].startswith(("[", "java/lang/ref/", "jdk/internal/misc/InnocuousThread", *roots))
    dispatching = [caller for callee, caller in pairwise(stack) if callee.name in DISPATCHERS and caller.is_java]
    return not (is_rooted and calls.hold_in(stack) and all(map(calls.stands_at_call, dispatching)))


def judge(title, stacks, calls, roots, expected_markers=()):
    def is_whole(stack):
        return set(markers(stack)) <= set(expected_markers)

    whole = sum(count for stack, count in stacks.items() if is_whole(stack))
    wrong = Counter({stack: count for stack, count in stacks.items() if is_wrong(stack, calls, roots)})
    print(f"\n{title}: {whole / stacks.total():.2%} of {stacks.total():,} whole, {wrong.total()} wrong")
    broken = Counter({stack: count for stack, count in stacks.items() if not is_whole(stack)})
    for label, group in (("wrong", wrong), ("broken", broken)):
        for stack, count in group.most_common(12):
            frames = (f"{f.full_name}@{f.bci}" if f.is_java else f.name for f in stack if f.kind != "Kernel")
            print(f"  {count} {label}: {' < '.join(islice(frames, 10))} {markers(stack)}")
    assert stacks.total() > 2000
    assert not wrong
    assert_share(stacks, is_whole, WHOLE)
    return [" ".join(stack.names) for stack in stacks]


@pytest.mark.parametrize("jdk, flags", [(8, ""), (11, ""), (17, ""), (21, SIGNED), (25, f"{SIGNED} -XX:+UseZGC")])
def test_known_chains(jdk, flags):
    texts = judge(f"chains {jdk} {flags}", *record_chains(jdk, SCENARIOS, flags.split()), ["Chains."])
    order = (
        r"Chains.callBack Java_Chains_callBack .*call_stub Chains.calledBack Chains.inlinedReader "
        r"Chains.readZeros Java_Chains_readZeros .*vfs_read"
    )
    assert any(re.search(order, text) for text in texts)


@pytest.mark.parametrize("jdk, flags", [(17, ""), (25, SIGNED)])
def test_intrinsics(jdk, flags):
    """Among the other scenarios, this one has too little of the guest's time to be compiled."""
    texts = judge(f"intrinsics {jdk} {flags}", *record_chains(jdk, ["intrinsics"], flags.split()), ["Chains."])
    assert any(re.search(r"CRC32.update\S* updateBytesCRC32$", text) for text in texts)


def test_safepoints_deoptimisation_and_redefinition():
    scenarios = ("deopts", "safepoints", "calls", "loops")
    judge("deopts 17", *record_chains(17, scenarios, []), ["Chains."])


@pytest.mark.parametrize("jdk", [8, 17, 25])
def test_javac_from_cold(jdk):
    recorded = record(jdk, stack_classes(), "Compile", *javac_arguments("/tmp"), seconds=5)
    judge(f"javac {jdk}", *recorded, ["Compile.main"])


@pytest.mark.parametrize("jdk, flags", [(21, ""), (25, SIGNED)])
def test_virtual_threads_and_foreign_functions(jdk, flags):
    recorded = record(jdk, modern_classes(jdk), *flags.split(), "--enable-preview", "Modern")
    enter = "jdk/internal/vm/Continuation.enter"
    roots = ["Modern.main", "java/util/concurrent/ForkJoinWorkerThread.run", f"{enter}Special", enter]
    texts = judge(f"modern {jdk} {flags}", *recorded, roots, ["[frozen frames]"])
    descents = [text for text in texts if "Modern.apartDescend Modern.apartWork" in text]
    assert sum(text.startswith(f"{roots[-1]} ") and "[" not in text for text in descents) > 0.9 * len(descents)
    assert any(re.search(r"Modern.apartSort .* \S*qsort.* Modern.apartCompare", text) for text in texts)
