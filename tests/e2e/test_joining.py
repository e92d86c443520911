"""Recordings that are laid end to end read as they do apart, in other tools' readers too."""

import re
import struct
import subprocess
from collections import Counter

import pytest

from harness.recording import assert_readers_agree, convert, jfr_tool, load
from harness.running import weft
from harness.tools import java

long = pytest.mark.long
SPIN = ("sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Three, since the JDK also remembers the last constant that it looked up, however long ago."""
    directory = tmp_path_factory.mktemp("parts")
    for name, command in enumerate([(java(), "-Xshare:off", "-version"), SPIN, (java(), "--list-modules")]):
        weft("record", "-F", 999, "--wall", "--alloc=64k", "-o", directory / f"{name}.jfr", "--", *command)
    return sorted(directory.iterdir())


def joined(directory, parts):
    (directory / "joined.jfr").write_bytes(b"".join(part.read_bytes() for part in parts))
    return directory / "joined.jfr"


def samples(paths, jdk, *, times=True):
    kinds = "jdk.ExecutionSample", "jdk.ObjectAllocationSample"
    recordings = [load(path, jdk) for path in paths]
    events = [event for kind in kinds for recording in recordings for event in recording.events(kind)]
    return [(times and event.startTime, event.thread, event.stack, vars(event).get("objectClass")) for event in events]


@pytest.mark.parametrize("jdk", [25, *(pytest.param(jdk, marks=long) for jdk in (11, 17, 21, 27))])
def test_the_jdk_reads_each_part_as_it_does_alone(parts, tmp_path, jdk):
    assert samples([joined(tmp_path, parts)], jdk) == samples(parts, jdk)


def test_ticks_count_from_1970(parts):
    """Else JDK 25 would date the recordings of another host or boot wrongly."""
    start_ns, _, start_ticks = struct.unpack_from(">QQQ", parts[0].read_bytes(), 32)
    assert start_ticks == start_ns


@long
def test_jfr_assemble_and_the_other_readers(parts, tmp_path):
    jfr_tool("assemble", parts[0].parent, tmp_path / "all.jfr")
    assert_readers_agree(tmp_path / "all.jfr")

    def stacks(*paths):
        counts = Counter()
        for path in paths:
            for row in convert(path, tmp_path / "out.collapsed", "--cpu").read_text().splitlines():
                stack, count = re.sub(r"_\[\w\]", "", row).rsplit(" ", 1)  # a mark tells of most of a frame's samples
                counts[stack] += int(count)
        return counts

    assert stacks(tmp_path / "all.jfr") == stacks(*parts)


@long
@pytest.mark.parametrize("jdk", [17, 25])
def test_joined_with_a_recording_of_the_jdk(parts, tmp_path, jdk):
    own = tmp_path / "jdk.jfr"
    subprocess.run([java(), f"-XX:StartFlightRecording=filename={own},settings=profile", "--list-modules"], check=True)
    mixed = [parts[0], own, parts[2]]
    assert samples([joined(tmp_path, mixed)], jdk, times=False) == samples(mixed, jdk, times=False)
