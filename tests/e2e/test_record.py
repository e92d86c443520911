"""The main job: one command gives one JFR with kernel, native and Java stacks, allocations and live objects."""

import subprocess
import time
from collections import Counter

import pytest

from harness.building import java_classes, native
from harness.recording import assert_chunks_stand_alone, assert_readers_agree, jfr_tool, load
from harness.running import read_until, started, weft
from harness.tomcat import load_beside, tomcat
from harness.tools import WEFT, WORKLOADS, java
from harness.waiting import MS, record_waits


def shop(jdk, seconds):
    library = native("libshop.so", "demo/shop.c")
    return [java(jdk), "-Xmx256m", "-Xmn16m", "-cp", java_classes("demo/Shop.java"), "Shop", library, seconds]


def in_order(names, *wanted):
    rest = iter(names)
    return all(name in rest for name in wanted)


THROUGH_JNI_TWICE = (
    "java/lang/Thread.run",
    "Shop.serve",
    "Shop$Receipts.issue",
    "Shop$Receipts.sign",
    "Java_Shop_00024Receipts_sign",
    "Shop$Receipts.send",
    "Shop$Receipts.stamp",
    "Java_Shop_00024Receipts_stamp",
    "getrandom",
    "do_syscall_64",
)


@pytest.mark.parametrize("jdk", [pytest.param(17, marks=pytest.mark.long), 25])
def test_a_running_jvm_gives_mixed_stacks_allocations_and_live_objects(tmp_path, jdk):
    output = tmp_path / "shop.jfr"
    with started(*shop(jdk, 120), ready="open") as target:
        flags = ["-F", 499, "--alloc=64k", "--live", "--chunk=1s", "-d", 3]
        log = weft("record", "-p", target.pid, *flags, "-o", output).stderr
        assert target.poll() is None
    profile = assert_readers_agree(output, jdk)

    samples = [sample for sample in profile.events("jdk.ExecutionSample") if sample.thread.name.startswith("till")]
    in_kernel = [sample for sample in samples if "__x64_sys_getrandom" in sample.names]
    assert len(in_kernel) > 10
    assert sum(in_order(sample.names, *THROUGH_JNI_TWICE) for sample in in_kernel) >= 0.99 * len(in_kernel)
    frames = {frame for sample in samples for frame in sample.stack}
    assert {"Interpreted", "Inlined", "Native", "C++", "Kernel"} <= {frame.kind for frame in frames}
    assert {"JIT compiled", "C1 compiled"} & {frame.kind for frame in frames}
    assert {frame.line for frame in frames if frame.full_name == "Shop$Receipts.send"} == {line_of("^ stamp()")}

    allocations = profile.events("jdk.ObjectAllocationSample")
    assert any(in_order(event.names, "java/lang/Thread.run", "Shop$Catalog.search") for event in allocations)
    first_end = min(event.startTime for event in profile.events("jdk.OldObjectSample"))
    survivors = [event for event in profile.events("profiler.LiveObject") if event.allocationTime < first_end]
    assert any(in_order(event.names, "java/lang/Thread.run", "Shop$Baskets.remember") for event in survivors)
    assert {event.chunk for event in survivors} != {0}

    assert f"{len(profile.events('jdk.ExecutionSample')):,} CPU samples, {len(allocations):,} allocations" in log
    assert "stacks are whole" in log and f"wrote {output}" in log and f"weft report {output}" in log
    assert max(event.rss for event in profile.events("weft.Memory")) > 20 << 20
    if jdk == 25:
        assert len(assert_chunks_stand_alone(output, tmp_path)) >= 3
        assert "Shop$Catalog.search" in jfr_tool("view", "--width", 200, "allocation-by-site", output, jdk=25)
        assert "checksum" in jfr_tool("view", "--width", 200, "hot-methods", output, jdk=25)


def line_of(text):
    lines = (WORKLOADS / "demo" / "Shop.java").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_command_is_recorded_from_its_start_with_the_agent(tmp_path):
    # A fast machine creates the JVM in less than one period of the default rate.
    result = weft("record", "-F", 1999, "--alloc=16k", "--", *shop(17, 1), "--password=hunter2", cwd=tmp_path)
    assert result.stdout == "the shop is open\n"
    profile = load(tmp_path / "weft.jfr")
    samples = profile.events("jdk.ExecutionSample")
    assert any("JNI_CreateJavaVM" in sample.names for sample in samples)
    assert any("Shop.serve" in event.names for event in profile.events("jdk.ObjectAllocationSample"))
    assert Counter(sample.process.name for sample in samples).most_common(1)[0][0] == "Shop"
    assert b"hunter2" not in (tmp_path / "weft.jfr").read_bytes()


def test_a_jvm_is_found_by_name(tmp_path):
    name = f"Shop{time.monotonic_ns()}"
    source = (WORKLOADS / "demo" / "Shop.java").read_text().replace("class Shop", f"class {name}")
    (tmp_path / f"{name}.java").write_text(source)
    command = [java(), "-Dsome=thing", "-cp", "elsewhere", tmp_path / f"{name}.java", *shop(17, 120)[-2:]]
    with started(*command, stderr=-3) as first:
        assert f"(pid {first.pid})" in weft("record", "-p", name, "-d", "100ms", cwd=tmp_path).stderr
        with started(*command, stderr=-3) as second:
            refusal = weft("record", "-p", name, cwd=tmp_path, status=1).stderr
            assert f"{first.pid} (" in refusal and f"{second.pid} (" in refusal


def test_a_threads_samples_add_up_to_its_cpu_time(tmp_path):
    profile, truth = record_waits(tmp_path, "mixed", "-F", 1999)
    counts = Counter(sample.thread.name for sample in profile.events("jdk.ExecutionSample"))
    assert counts["spinner"] * 1000 * MS / 1999 == pytest.approx(truth["spinner"], rel=0.05)
    # This thread spins for 750 ms between 600 sleeps. In a virtual machine, its CPU clock can also count 100 µs for
    # each wake-up that the samples do not show.
    assert 0.95 * 750 * MS < counts["mixed"] * 1000 * MS / 1999 < 1.05 * truth["cpu"]


@pytest.mark.parametrize("kibibytes", [20, 64, 500])
def test_a_stack_with_a_hole_in_it_is_whole(tmp_path, kibibytes):
    # The largest case makes 150 MB a second, which fills the default ring if a busy machine holds weft up for 50 ms.
    profile, _ = record_waits(tmp_path, "hole", "-F", 299, "--ring-size=128m", argument=[kibibytes])
    samples = [sample for sample in profile.events("jdk.ExecutionSample") if "spin" in sample.names]
    assert len(samples) > 100
    assert all(in_order(sample.names, "hole", "beyond_a_hole", "spin") for sample in samples)


def test_tomcat_from_thread_run_through_the_servlet_into_tcp(tmp_path):
    output = tmp_path / "tomcat.jfr"
    with (
        tomcat(tmp_path, flags=["-Xmn8m"]) as server,
        # A page too large for Tomcat's buffer is sent from within the servlet. Without cookies, sessions pile up.
        load_beside(f"{server.examples}/websocket/drawboard.xhtml", connections=2),
        load_beside(f"{server.examples}/servlets/servlet/SessionExample", connections=2),
    ):
        weft("record", "-p", server.pid, "--alloc=16k", "--live", "-F", 499, "-d", 6, "-o", output)
    profile = assert_readers_agree(output)
    way = ("java/lang/Thread.run", "org/apache/catalina/servlets/DefaultServlet.doGet", "tcp_sendmsg")
    assert any(in_order(sample.names, *way) for sample in profile.events("jdk.ExecutionSample"))
    for kind in ("jdk.ObjectAllocationSample", "jdk.OldObjectSample"):
        assert any(in_order(event.names, way[0], "SessionExample.doGet") for event in profile.events(kind))


def test_until_eof_stops_at_the_end_of_standard_input(tmp_path):
    with started("sleep", 600) as target:
        command = WEFT, "record", "--until-eof", "-p", target.pid, "-o", tmp_path / "r.jfr"
        with started(*command, stderr=subprocess.PIPE) as recorder:
            read_until(recorder.stderr, "weft: recording")
            recorder.communicate("ignored\n")
    assert recorder.returncode == 0 and load(tmp_path / "r.jfr").settings["has an end"] == "true"
    assert "does not go with a command" in weft("record", "--until-eof", "--", "true", status=2).stderr
