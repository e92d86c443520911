"""What takes a machine of its own: reboots, and a clock that is set."""

import datetime

import pytest

from harness.building import java_classes
from harness.guest import in_guest, shared_directory
from harness.recording import QUICK_JVM, READERS, load
from harness.running import read_until, started, weft
from harness.sandbox import busy
from harness.tools import java

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


@pytest.fixture
def shared():
    with shared_directory() as directory:
        yield directory


def test_the_repository_keeps_time_through_a_jump_of_the_clock_and_a_reboot(shared):
    dates = {"first": "2020-01-01T00:00:00Z", "jumped": "2020-01-01T05:00:00Z", "rebooted": "2020-01-01T10:00:00Z"}
    steps = [word for name, date in dates.items() for word in (date, busy(name))]
    in_guest("one_boot", shared, *steps[:4])
    in_guest("one_boot", shared, *steps[4:])

    classes = java_classes(READERS / "FollowRepository.java", release=17)
    with started(java(25), *QUICK_JVM, "-cp", classes, "FollowRepository", shared) as follower:
        followed = [line.split("\t") for line in read_until(follower.stdout, "rebooted;main").splitlines()]
    weft("dump", "--repository", shared, "-o", shared / "dump.jfr")
    dumped = load(shared / "dump.jfr", 25).events("jdk.ExecutionSample")

    for name, date in dates.items():
        start = datetime.datetime.fromisoformat(date).timestamp()
        for seconds in (
            [int(time_ms) / 1000 for time_ms, _, functions in followed if f"{name};main" in functions],
            [sample.startTime / 10**9 for sample in dumped if name in sample.names],
        ):
            assert start <= min(seconds) <= max(seconds) < start + 600, name

    # A recorder that had started afresh at the jump would have met `yes` anew, and forgotten what its agents knew.
    rebooted_ns = datetime.datetime.fromisoformat(dates["rebooted"]).timestamp() * 10**9
    steady = [sample for sample in dumped if sample.process.name == "yes" and sample.startTime < rebooted_ns]
    assert steady[-1].startTime - steady[0].startTime > 4 * 3600 * 10**9
    assert len({sample.process for sample in steady}) == 1
