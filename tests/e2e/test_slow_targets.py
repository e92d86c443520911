"""One target's memory or files do not answer. The others are recorded meanwhile, and so is it once they do."""

import contextlib
import shutil
import signal
from pathlib import Path

import pytest

from harness.building import native
from harness.puppet import puppet
from harness.recording import load
from harness.running import read_until, wait_for, weft
from harness.sandbox import busy, sandbox, service
from harness.stacks import markers
from harness.tools import WEFT, jdk_home
from harness.waiting import waits_program

MOUNT = "/var/lib/slow"


class SlowDirectory:
    def __init__(self, host, directory, switches):
        (host.root / MOUNT[1:]).mkdir()
        server = native("slow_directory", "slow_directory.c", flags=["-lfuse3"])
        self._server, self._switches = host.start(server, directory, MOUNT, switches, ready="ready"), switches

    def withhold(self, operation):
        """From now until the end of a with block on the result."""
        (self._switches / operation).touch()
        stall = contextlib.ExitStack()
        stall.callback((self._switches / operation).unlink)
        return stall

    def wait_for_weft(self):
        read_until(self._server.stdout, "holding")


def has_stack(output, *parts, event="cpu"):
    lines = weft("report", "-e", event, "--format=collapsed", output, status=None).stdout.splitlines()
    return any(all(part in line for part in parts) for line in lines)


def see_a_new_bystander(host, output):
    host.start(busy("bystander"), ready="ready")
    wait_for(lambda: has_stack(output, ";_start;", ";bystander"), "whole stacks of the bystander")


@pytest.mark.parametrize("operation", ["getattr", "open", "read"])
def test_programs_whose_files_do_not_answer(tmp_path, operation):
    output, programs = tmp_path / "a.jfr", ["one", "two", "three"]  # more than there are loaders
    for name in programs:
        shutil.copy(busy("served"), tmp_path / name)
    with sandbox() as host:
        slow = SlowDirectory(host, tmp_path, tmp_path)
        with host.recording("-a", "-o", output):
            with slow.withhold(operation):
                for name in programs:
                    host.start(f"{MOUNT}/{name}", ready="ready")
                slow.wait_for_weft()
                see_a_new_bystander(host, output)
                assert not has_stack(output, ";served")
            for name in programs:
                wait_for(lambda name=name: has_stack(output, name, ";_start;", ";served"), f"whole stacks of {name}")


def thread_arenas(pid):
    """glibc reserves an aligned 64 MiB for each arena but the first, and leaves the unused end inaccessible."""
    rows = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    reserved = [[int(address, 16) for address in row[0].split("-")] for row in rows if row[1] == "---p"]
    return [end for start, end in reserved if end % (64 << 20) == 0 and 32 << 20 < end - start < 64 << 20]


def test_a_thread_that_takes_over_has_the_same_heap(tmp_path):
    """Or weft would grow by the size of its heap at each stall."""
    shutil.copy(busy("served"), tmp_path / "one")
    with sandbox() as host:
        slow = SlowDirectory(host, tmp_path, tmp_path)
        with host.recording("-a", "-o", tmp_path / "a.jfr") as collector, slow.withhold("open"):
            host.start(f"{MOUNT}/one", ready="ready")
            slow.wait_for_weft()
            see_a_new_bystander(host, tmp_path / "a.jfr")
            assert not thread_arenas(collector.pid)


def test_a_jvm_whose_files_do_not_answer_at_first(tmp_path):
    output = tmp_path / "a.jfr"
    with sandbox() as host:
        slow = SlowDirectory(host, jdk_home(17), tmp_path)
        host.start(f"{MOUNT}/bin/java", *service("Cart")[1:], ready="ready")
        stall = slow.withhold("open")
        with host.recording("-a", "--alloc=64k", "-o", output):
            with stall:
                see_a_new_bystander(host, output)
            wait_for(lambda: has_stack(output, "Cart.main;Cart.readPrices;", "read"), "its Java frames")
            wait_for(lambda: has_stack(output, "Cart.addItems", event="alloc"), "its allocations")


@pytest.mark.parametrize("operation", ["read", "flush"])
def test_the_recording_is_finished_though_a_file_never_answers(tmp_path, operation):
    output = tmp_path / "a.jfr"
    shutil.copy(busy("served"), tmp_path)
    with sandbox() as host:
        slow = SlowDirectory(host, tmp_path, tmp_path)
        host.start(f"{MOUNT}/served", ready="ready")
        stall = slow.withhold(operation)
        with host.recording("-a", "-o", output) as recorder:
            with stall:
                see_a_new_bystander(host, output)
                recorder.send_signal(signal.SIGINT)
                read_until(recorder.stderr, "stacks are whole")
                slow.wait_for_weft()
                assert any(sample.process.name == "served" for sample in load(output).events("jdk.ExecutionSample"))
            assert recorder.wait() == 0


def test_a_sleeper_whose_stack_cannot_be_paged_in(tmp_path):
    output = tmp_path / "a.jfr"
    (tmp_path / "stack").write_bytes(bytes(1 << 20))
    with sandbox() as host:
        slow = SlowDirectory(host, tmp_path, tmp_path)
        host.start(native("paged_out", "paged_out.c"), f"{MOUNT}/stack", ready="ready")
        stall = slow.withhold("read")
        with host.recording("-a", "--wall", "-o", output):
            with stall:
                slow.wait_for_weft()
                host.start(waits_program(), "parked", 1, ready="ready")
                see_a_new_bystander(host, output)
                wait_for(lambda: has_stack(output, ";start_thread;parked;", event="wall"), "a later sleeper")
                assert not has_stack(output, "sleep_deep", event="wall")
            wait_for(lambda: has_stack(output, ";start_thread;", ";sleep_deep;", event="wall"), "the stack")


def test_weft_s_own_reads_have_whole_stacks(tmp_path):
    """It makes them on a second stack, and samples itself whenever it records a host."""
    with puppet() as jvm:
        inner = WEFT, "record", "-p", jvm.pid, "-d", "200ms", "-o", tmp_path / "inner.jfr"
        weft("record", "-F", 0, "-e", "syscalls:sys_enter_process_vm_readv", "-o", tmp_path / "r.jfr", "--", *inner)
    reads = [event for event in load(tmp_path / "r.jfr").events("weft.PerfSample") if "make_calls" in event.names]
    assert len(reads) > 20 and not any(markers(event.stack) for event in reads)
