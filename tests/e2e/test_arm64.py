"""weft for arm64, cross-built and run in a guest. Java stacks have a file of their own."""

import functools
import os
import re
import shlex
import subprocess
from collections import Counter

import pytest

from harness.arm64 import SYSROOT, cross_build, cross_compile, run_in_guest
from harness.building import built, native
from harness.chains import ENOUGH, MAIN, THREAD, assert_chains, assert_probed_chains, probing, samples_of, user_names
from harness.puppet import MB, bytes_by_method, copy_counts, final_snapshot, puppet_classes, redefining_flag
from harness.recording import assert_readers_agree, load
from harness.tools import BUILD, ROOT, TOOLS, WORKLOADS

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

# 6.1 has no fentry on arm64. The second has pages of 16 KiB and addresses of another width. The last signs nothing.
GUESTS = {
    "6.1": (("--kernel", "6.1"), ("glibc", "waits", "probed", "jvm")),
    "6.12-16k": (("--kernel", "6.12-16k"), ("glibc", "waits", "jvm")),
    "a72": (("--kernel", "6.12", "--cpu", "cortex-a72"), ("glibc", "waits")),
    "languages": (("--kernel", "6.12"), ("musl", "cpp", "go", "arm32")),
    "unloading": (("--kernel", "6.1"), ("unloading",)),
    "copies": (("--kernel", "6.1"), ("copies",)),
}


def go_program():
    source = WORKLOADS / "native_chain.go"
    command = [TOOLS / "go" / "bin" / "go", "build", "-ldflags=-s -w", "-o", "chain", source]
    environment = {**os.environ, "GOCACHE": str(BUILD / "go"), "CGO_ENABLED": "0", "GOARCH": "arm64"}
    make = lambda out: subprocess.run(command, cwd=out, env=environment, check=True)  # noqa: E731
    return built("go-arm64", [source], make, command) / "chain"


def arm32_program():
    flags = ["--target=armv7-linux-gnueabi", "--ld-path=/usr/bin/aarch64-linux-gnu-ld", "-nostdlib", "-static"]
    return native("arm32", "arm32.S", flags=[*flags, "-Wno-unused-command-line-argument"], compiler="clang-19")


def puppet_job(options, orders, flag=""):
    """The answers go into a file of that name. The JVM must still answer once weft has gone."""
    return f"""
        coproc java -Xmx400m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 {flag} -cp {puppet_classes()} Puppet
        order() {{ echo "$1" >&${{COPROC[1]}}; read -r <&${{COPROC[0]}}; echo "$1 $REPLY" >>answers; }}
        read -r <&${{COPROC[0]}}
        weft record -v -p $COPROC_PID {options} 2>log &
        until grep -q 'the agent is running' log; do kill -0 $!; sleep 1; done
        for order in {shlex.join(orders)}; do order "$order"; done
        kill -INT $!
        wait $!
        order 'Heap.garbage 1'
    """


@functools.cache
def recorded_in(guest):
    """One boot makes all of a guest's recordings. Returns their directory."""
    cross_build("build/arm64/unit/native/musl.specs")
    musl = [f"-specs={BUILD}/arm64/unit/native/musl.specs", "-idirafter", SYSROOT / "usr/include"]
    musl += ["-idirafter", SYSROOT / "usr/include/aarch64-linux-gnu"]
    clang = ["--target=aarch64-linux-gnu", "-Wno-unknown-attributes"]
    cpp = cross_compile("cpp", "native_chain.cpp", compiler="clang++-19", flags=clang)
    probed = cross_compile("probed", "probed.c")
    record = "weft record -F 997 -o"
    jobs = {
        "glibc": f"""
            {cross_compile("signed", "signed_return.c")} >signed
            {record} glibc.jfr -- {cross_compile("chain", "native_chain.c")} chains 120""",
        "musl": f"{record} musl.jfr -- {cross_compile('chain', 'native_chain.c', flags=musl)} chains 120",
        "cpp": f"{record} cpp.jfr -- {cpp} 300",
        "go": f"{record} go.jfr -- {go_program()}",
        "arm32": f"{record} arm32.jfr --offcpu -- {arm32_program()}",
        "waits": f"""
            cp /usr/lib/aarch64-linux-gnu/libc.so.6 /tmp  # a uprobe needs a lease on its file, which 9p does not grant
            echo | LD_LIBRARY_PATH=/tmp {record} waits.jfr --offcpu --wall -e kprobe:vfs_write \\
                -e syscalls:sys_enter_write -e uprobe:libc:poll \\
                -- {cross_compile("waits", "waits.c")} descriptors >port""",
        "probed": f"cp {probed} /tmp; {record} probed.jfr {shlex.join(probing('/tmp/probed'))} -- /tmp/probed",
        "jvm": puppet_job(
            "-o jvm.jfr --alloc=64k --live --live-gc --lock=10ms --offcpu --wall",
            ["Heap.mix 32 65536 1048576 1", "Heap.garbage 32", "Contention.contend 5 200"],
        ),
        "unloading": puppet_job(
            "-o unloading.jfr -F 997 --alloc=8k --live",
            ["Heap.garbage 8", "Churn.leaveOrphans 100", "Churn.pass 600 25 50", "Churn.loadersAlive"],
            redefining_flag(),
        ),
        "copies": puppet_job(
            "-o copies.jfr --alloc=8k", ["Sites.rounds 8000", "Sites.run 4000"], "-XX:TieredStopAtLevel=4 -Xbatch"
        ),
    }
    options, names = GUESTS[guest]
    return run_in_guest("\n".join(jobs[name] for name in names), "--steady", "--timeout", "1700", *options)


def guests_with(job):
    return pytest.mark.parametrize("guest", [guest for guest, (_, names) in GUESTS.items() if job in names])


@guests_with("glibc")
def test_return_addresses_are_signed_where_the_cpu_can(guest):
    count = int((recorded_in(guest) / "signed").read_text())
    assert count == 0 if guest == "a72" else count >= 12


@pytest.mark.parametrize(
    "guest, libc", [("6.1", "glibc"), ("6.12-16k", "glibc"), ("a72", "glibc"), ("languages", "musl")]
)
def test_c_through_threads_signals_and_the_vdso(guest, libc):
    samples = samples_of(recorded_in(guest) / f"{libc}.jfr")
    raised = "(;*){1,3};(__restore_rt|__kernel_rt_sigreturn);on_signal"
    main = MAIN if libc == "glibc" else "*;main"  # musl jumps there, and leaves no frame on the way
    assert_chains(samples, "inner", f"({main};chains({raised})?|{THREAD};in_thread);outer;repeat;inner")
    for name in ("on_signal", "in_thread"):
        assert_chains(samples, name, f".+;{name};outer;.+|.+;{name}(;outer)?")
    assert_chains(samples, "reads_clock", f"{main};chains;repeat;reads_clock(;*){{0,4}}")
    assert sum(frame.type == "linux-vdso.so.1" for sample in samples for frame in sample.stack) >= ENOUGH
    assert not [name for sample in samples for name in sample.names if name.startswith("$")]
    whole = sum("[" not in user_names(sample) for sample in samples)
    print(f"{guest}, {libc}: {whole} of {len(samples)} stacks are whole")
    assert whole >= 0.97 * len(samples)


@guests_with("cpp")
def test_cpp_while_it_throws(guest):
    samples = samples_of(recorded_in(guest) / "cpp.jfr")
    # libgcc ends a throw by overwriting the registers that it saved, of which arm64 has many.
    assert_chains(samples, "shop::checkout", f"{MAIN};shop::checkout(;.+)?", broken_share=0.06)


@guests_with("go")
def test_stripped_go(guest):
    goroutine = r"runtime.goexit;(main.main.gowrap1;)?main.checkout;main.\(.cart\).add"
    assert_chains(
        samples_of(recorded_in(guest) / "go.jfr"), "main.(*cart).add", f"{goroutine}(;runtime.asyncPreempt(.+)?)?"
    )


@guests_with("arm32")
def test_a_32_bit_program_gets_a_marker_and_no_name_for_its_system_call(guest):
    waits = [
        wait
        for wait in load(recorded_in(guest) / "arm32.jfr").events("weft.OffCpu")
        if "hrtimer_nanosleep" in wait.names
    ]
    assert waits and all(not wait.systemCall and user_names(wait).startswith("[") for wait in waits)


@guests_with("waits")
def test_waits_have_their_call_file_and_waker(guest):
    recorded = load(recorded_in(guest) / "waits.jfr")
    port = (recorded_in(guest) / "port").read_text().split()[-1]
    waits = [wait for wait in recorded.events("weft.OffCpu") if "reader" in wait.names]
    by_call = {wait.systemCall: wait for wait in waits if wait.state == "STATE_SLEEPING"}
    assert re.fullmatch(r"pipe:\[\d+\]", by_call["read"].file) and by_call["read"].waker.name == "writer"
    assert {"vfs_read", "pipe_read"} <= set(by_call["read"].names)
    assert by_call["ppoll"].file.startswith(f"tcp 127.0.0.1:{port} -> ")
    assert not {name for wait in waits for name in wait.names if re.search(r"bpf|weft|trace|probe|\[", name)}
    assert any("reader" in sample.names for sample in recorded.events("profiler.WallClockSample"))


@guests_with("waits")
def test_probes_have_the_caller_that_only_the_link_register_knows(guest):
    tops = Counter(
        (sample.event, *sample.names[-2:])
        for sample in load(recorded_in(guest) / "waits.jfr").events("weft.PerfSample")
    )
    assert {top[1:] for top in tops if top[0] == "kprobe:vfs_write"} == {("ksys_write", "vfs_write")}
    assert {top[1:] for top in tops if top[0] == "uprobe:libc:poll"} == {("reader", "poll")}
    assert {top[2] for top in tops if top[0] == "syscalls:sys_enter_write"} <= {"el0_svc_common.constprop.0", "write"}


@guests_with("probed")
def test_the_time_that_a_uprobe_takes_has_the_probed_function_s_stack(guest):
    assert_probed_chains(samples_of(recorded_in(guest) / "probed.jfr"))


@guests_with("jvm")
def test_the_agent_attaches_and_records_allocations_survivors_and_locks(guest):
    recorded = assert_readers_agree(recorded_in(guest) / "jvm.jfr")
    for events in recorded.events("jdk.ObjectAllocationSample"), final_snapshot(recorded):
        totals = bytes_by_method(events)
        assert [totals[size] for size in ("small", "medium", "huge")] == [pytest.approx(32 * MB, rel=0.25)] * 3
    assert bytes_by_method(final_snapshot(recorded))["garbage"] < MB
    for name, method in ("jdk.JavaMonitorEnter", "enterLedger"), ("jdk.ThreadPark", "takeLock"):
        waits = [event for event in recorded.events(name) if f"Contention.{method}" in event.names]
        assert [event.previousOwner.name for event in waits] == ["main"] * 5
        for source in "weft.OffCpu", "profiler.WallClockSample":
            names = {event.names for event in recorded.events(source) if f"Contention.{method}" in event.names}
            assert names and all("java/lang/Thread.run" in stack for stack in names)


@guests_with("unloading")
def test_classes_keep_their_names_while_they_are_unloaded(guest):
    assert "Churn.loadersAlive = 0" in (recorded_in(guest) / "answers").read_text().splitlines()
    recorded = assert_readers_agree(recorded_in(guest) / "unloading.jfr")
    arrays = [
        (found[1], event.names[-2:])
        for event in recorded.events("jdk.ObjectAllocationSample")
        if (found := re.fullmatch(r"\[L(Churn\$Passing\d+);", event.objectClass))
    ]
    classes = {name for name, _ in arrays}
    assert len(classes) > 400
    assert all(top == (f"{name}.call", f"{name}.own") for name, top in arrays)
    orphans = {event.names[-1] for event in final_snapshot(recorded) if "Churn.leaveOrphans" in event.names}
    named = [name for name in orphans if re.fullmatch(r"Churn\$Passing\d+\.call", name)]
    print(f"{len(arrays)} allocations in {len(classes)} classes; {len(named)} gone classes have live objects")
    assert len(named) > 20 and not [name for name in orphans if name.startswith("[")]


@guests_with("copies")
def test_copied_stacks_agree_with_the_jvm_s(guest):
    log = (recorded_in(guest) / "log").read_text()
    counts = copy_counts(log)
    print(counts)
    assert counts.copied > 1000 and counts.failed == 0 and "no more stacks are copied" not in log


# Stepping under emulation takes minutes for each build of the program, so here it is only some.
@pytest.mark.parametrize(
    "name, tests",
    [*(("native_steps", tests) for tests in ("static*", "built_by_llvm_14", "on_musl")), ("native_inference", "*")],
)
def test_unit(name, tests):
    subprocess.run(["bash", "-ec", ". scripts/common.sh; install_debian clang-14"], cwd=ROOT, check=True)
    program = f"build/arm64/unit/test_{name}"
    cross_build(program)
    # The kernel would save and load the long vectors at every step.
    guest = ["scripts/guest", "--arch", "arm64", "--cpu", "max,pauth-impdef=on,sve=off,sme=off", "--timeout", "1700"]
    subprocess.run([*guest, "--", program, tests], cwd=ROOT, check=True)
