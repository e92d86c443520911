"""Virtual threads: their whole stacks, their names, their waits while unmounted, and pinning."""

from collections import Counter

import pytest

from harness.building import java_classes
from harness.recording import load
from harness.running import read_until, started, weft
from harness.stacks import markers
from harness.tools import java
from test_java_objects import HEAPS, matrix

ROOT = "jdk/internal/vm/Continuation.enter"
MODES = {
    "interpreted": ["-Xint"],
    "C1": ["-XX:TieredStopAtLevel=1", "-XX:Tier3InvocationThreshold=5"],
    # Interpreted and compiled frames alternate, and C2 keeps deoptimising.
    "mixed": ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Paths::c", "-XX:CompileThresholdScaling=0.02"],
    "C2": ["-XX:-TieredCompilation", "-XX:CompileThreshold=50"],
    "frame-pointers": ["-XX:+PreserveFramePointer", "-XX:CompileThresholdScaling=0.02"],
}


def judge_paths(path, truth, kind):
    """Counts the events of virtual threads by verdict."""
    verdicts = Counter()
    for event in load(path, jdk=21).events(kind):
        if event.thread.name not in truth:
            continue
        ours = [f"{frame.name}:{frame.line}" for frame in reversed(event.stack) if frame.type == "Paths"]
        callers = [frame for frame in ours if frame.split(":")[0] not in ("work", "pause", "bottom")]
        true = truth[event.thread.name]
        # The innermost of these methods may be at another line than its call of the next.
        is_right = callers == true if "Paths.bottom" in event.names else callers[:-1] == true[: len(callers[:-1])]
        if event.names[0] != ROOT:  # it is between its carrier's frames and its own
            verdicts["unrooted" if not ours or markers(event.stack) else f"wrong: {event.names}"] += 1
        elif is_right:
            verdicts["thawing" if markers(event.stack) else "exact"] += 1
        else:
            verdicts[f"wrong: {event.thread.name} {ours}"] += 1
    return verdicts


def record_paths(tmp_path, jdk, flags):
    classes = java_classes("objects/Paths.java", release=21)
    with started(
        java(jdk),
        "-Xmx64m",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DebugNonSafepoints",
        *flags,
        "-cp",
        classes,
        "Paths",
    ) as jvm:
        lines = [line.split() for line in read_until(jvm.stdout, "ready").splitlines()]
        truth = {words[0]: words[:0:-1] for words in lines if words[1:] and words[1].startswith("next:")}
        weft("record", "-p", jvm.pid, "-F", 997, "--wall=20ms", "-d", 2, "-o", tmp_path / "paths.jfr")
    assert len(truth) == 12
    for kind in "jdk.ExecutionSample", "profiler.WallClockSample":
        verdicts = judge_paths(tmp_path / "paths.jfr", truth, kind)
        print(dict(verdicts))
        assert set(verdicts) <= {"exact", "thawing", "unrooted"}
        assert verdicts["exact"] > max(20, 0.9 * verdicts.total())
        assert verdicts["unrooted"] <= 2 + 0.01 * verdicts.total()


@pytest.mark.parametrize(("jdk", "heap"), matrix((25, "ZGC"), jdks=(21, 25, 26, 27)))
def test_stacks_have_exactly_the_callers_that_java_reports(tmp_path, jdk, heap):
    record_paths(tmp_path, jdk, HEAPS[heap] + MODES["mixed"])


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("jdk", [21, 25, 27])
def test_frozen_frames_of_every_tier(tmp_path, jdk, mode):
    record_paths(tmp_path, jdk, MODES[mode])
