"""Checks native stacks against the chains of calls that a workload is known to make."""

import re
from collections import Counter

from harness.recording import load

ENOUGH = 30  # samples, where some hundreds are expected
MAIN = "_start(;*){1,2};main"
THREAD = "*;*"


def samples_of(path):
    return load(path).events("jdk.ExecutionSample")


def user_names(sample):
    """A sample's frame names, without kernel frames, the process frame, and the suffixes of GCC's clones."""
    frames = [frame for frame in reversed(sample.stack) if frame.kind != "Kernel" and frame.type != "process"]
    return ";".join(re.sub(r"\.(constprop|isra)\.\d+$", "", frame.full_name) for frame in frames)


def assert_chains(samples, through, pattern, broken_share=0):
    """Asserts that all stacks with the frame `through` match the pattern, in which * is any one frame."""
    stacks = Counter(names for names in map(user_names, samples) if through in names.split(";"))
    expression = re.compile(pattern.replace("*", "[^;[]+"))
    assert stacks.total() >= ENOUGH, Counter(map(user_names, samples)).most_common(10)
    others = Counter({names: count for names, count in stacks.items() if not expression.fullmatch(names)})
    assert all(names.startswith("[broken") for names in others), others
    assert others.total() <= broken_share * stacks.total(), others


PROBED = "saves", "reserves", "returns"


def probing(program):
    """The options that put a uprobe on each function of probed.c."""
    return [word for name in PROBED for word in ("-e", f"uprobe:{program}:{name}")]


def assert_probed_chains(samples):
    for name in PROBED:
        assert_chains(samples, name, f"{MAIN};call_{name};{name}")
        assert_chains(samples, f"call_{name}", f"{MAIN};call_{name}(;{name})?")
    markers = Counter(name for sample in samples for name in sample.names if name.startswith("["))
    # Another test's weft may run a BPF program or trampoline in this process, and unload it before it can be named.
    assert set(markers) <= {"[broken: between programs]", "[bpf program]", "[kernel]"}, markers
