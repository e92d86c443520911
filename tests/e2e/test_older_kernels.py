"""The paths for kernels before 5.15 and before 5.18, taken on this kernel by turning its features off."""

import pytest

import test_java_stacks
import test_locks
import test_virtual_threads
import test_waits
from harness.puppet import puppet
from harness.recording import load
from harness.running import recording, started, weft
from harness.waiting import waits_program

long = pytest.mark.long


@pytest.fixture
def as_5_10(monkeypatch):
    monkeypatch.setenv("WEFT_KERNEL_LACKS", "task-helpers,sleepable-iterators,allocating-maps")


@pytest.fixture
def as_5_15(monkeypatch):
    monkeypatch.setenv("WEFT_KERNEL_LACKS", "sleepable-iterators,allocating-maps")


@long
def test_stacks_are_exact_without_the_task_helpers(as_5_10, tmp_path):
    test_java_stacks.test_known_chains_come_out_exactly(25, tmp_path)


def test_all_records_what_it_can_and_names_the_rest(as_5_10, tmp_path):
    with puppet() as jvm:
        with recording("-p", jvm.pid, "--all", "-F", 999, "-o", tmp_path / "r.jfr") as recorder:
            jvm("Heap.garbage", 512)
            jvm("Contention.contend", 2, 100)
        refusal = weft("record", "-p", jvm.pid, "--all", "--wall", cwd=tmp_path, status=1).stderr
    recorded = load(tmp_path / "r.jfr")
    for kind in "jdk.ExecutionSample", "jdk.ObjectAllocationSample", "jdk.JavaMonitorEnter":
        assert any({"Puppet.main", "Contention.enterLedger"} & set(event.names) for event in recorded.events(kind))
    left_out = "wall, offcpu, safepoint events are left out: this kernel's BPF can sample only the CPU"
    assert left_out in recorder.log and left_out in " ".join(weft("report", tmp_path / "r.jfr").stdout.split())
    assert "need Linux 5.15" in refusal


def test_a_java_thread_that_never_wakes_has_its_stack_without_a_sleepable_iterator(as_5_15, tmp_path):
    with puppet(jdk=25) as jvm:
        assert jvm("Locks.deadlock") == "3"
        weft("record", "-p", jvm.pid, "--lock", "--wall", "-d", 1.5, "-o", tmp_path / "r.jfr")
    recorded = load(tmp_path / "r.jfr")
    assert test_locks.deadlocked(recorded) == test_locks.DEAD
    assert any({"Puppet.main", "vfs_read"} <= set(e.names) for e in recorded.events("profiler.WallClockSample"))


def test_a_thread_that_wakes_before_its_stack_is_read_gets_it_then(as_5_15, tmp_path):
    # Among so many, weft comes too late for some.
    with started(waits_program(), "dozing", 50, ready="ready") as target:
        weft("record", "-p", target.pid, "-F", 0, "--offcpu", "-d", 2, "-o", tmp_path / "r.jfr")
    waits = load(tmp_path / "r.jfr").events("weft.OffCpu")
    ended = [wait for wait in waits if wait.systemCall in ("clock_nanosleep", "ppoll") and not wait.unfinished]
    with_stack = [wait for wait in ended if wait.names != ["[truncated]"]]  # the others found the ring full
    assert len(with_stack) > 100
    assert [wait.names for wait in with_stack if f"doze_in_{wait.systemCall}" not in wait.names] == []


@long
@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        (test_waits.test_totals_are_right_for_many_short_waits_and_one_long_one, ()),
        (test_waits.test_a_wait_that_spans_the_whole_recording_is_counted_once, ()),
        (test_waits.test_wall_clock_samples_add_up_to_a_threads_life, ()),
        (test_waits.test_each_of_thousands_of_sleepers_is_walked_once, ()),
        (test_locks.test_a_wait_is_divided_among_its_holders_with_nothing_in_the_jvm, (25,)),
        (test_locks.test_pthread_mutexes_have_their_owners, ()),
        (test_virtual_threads.test_deadlocks_are_found_and_a_timed_wait_is_none, (25, "G1")),
        (test_virtual_threads.test_blocking_in_native_code_or_on_a_monitor_is_pinning_too, (21,)),
    ],
)
def test_waits_and_locks_without_a_sleepable_iterator(as_5_15, tmp_path, test, arguments):
    test(tmp_path, *arguments)
