"""Native and kernel frames in real recordings. tests/unit/test_native_steps.c checks every single instruction."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

from harness.building import built, java_classes, native
from harness.chains import ENOUGH, MAIN, THREAD, assert_chains, samples_of, user_names
from harness.recording import load
from harness.running import recording, started, wait_for, weft
from harness.tools import BUILD, ROOT, TOOLS, WEFT, WORKLOADS, jdk_home

RATE = ("-F", 997)


def chain_program(**options):
    return native("chain", "native_chain.c", **options)


def static_program():
    return chain_program(flags=["-no-pie", "-static"])


def musl_program():
    kernel_headers = ["-idirafter", "/usr/include", "-idirafter", "/usr/include/x86_64-linux-gnu"]
    return chain_program(compiler="musl-gcc", flags=kernel_headers)


def record(tmp_path, *command, prefix=()):
    result = weft("record", *RATE, "-o", tmp_path / "out.jfr", "--", *command, prefix=prefix)
    return samples_of(tmp_path / "out.jfr"), result


@pytest.mark.parametrize("program", [chain_program, static_program, musl_program])
def test_c_through_threads_signals_and_the_vdso(tmp_path, program):
    samples, _ = record(tmp_path, program(), "chains", 150)
    raised = "(;*){1,3};__restore_rt;on_signal"
    assert_chains(samples, "inner", f"({MAIN};chains({raised})?|{THREAD};in_thread);outer;repeat;inner")
    for name in ("on_signal", "in_thread"):
        assert_chains(samples, name, f".+;{name};outer;.+|.+;{name}(;outer)?")
    assert_chains(samples, "reads_clock", f"{MAIN};chains;repeat;reads_clock(;*){{0,4}}")
    in_vdso = Counter(frame.name for sample in samples for frame in sample.stack if frame.type == "linux-vdso.so.1")
    assert in_vdso["clock_gettime"] >= ENOUGH, in_vdso


def test_a_signal_handler_that_the_kernel_is_about_to_enter_has_its_own_name(tmp_path):
    samples, _ = record(tmp_path, chain_program(), "signals", 1000)
    in_kernel = Counter(user_names(sample).rpartition(";")[2] for sample in samples if sample.stack[0].kind == "Kernel")
    assert in_kernel["bare_handler"] >= 5 and not in_kernel["bystander"], in_kernel


def assert_cpp_chains(samples):
    # For its last few instructions, libgcc's unwinder has overwritten its own return address.
    assert_chains(samples, "shop::checkout", f"{MAIN};shop::checkout(;.+)?", broken_share=0.06)


def test_a_wait_on_musl_has_its_callers_and_none_of_wefts_frames(tmp_path):
    with (
        started(musl_program(), "waits", 1, ready="ready") as process,
        recording("-p", process.pid, "-F", 0, "--offcpu=1ms", "-o", tmp_path / "out.jfr"),
    ):
        for _ in range(4 * ENOUGH):
            work_once(process)
            time.sleep(0.005)
    waits = [wait for wait in load(tmp_path / "out.jfr").events("weft.OffCpu") if "ksys_read" in wait.names]
    assert_chains(waits, "waits", f"{MAIN};waits(;*){{2,3}}")
    assert not {name for wait in waits for name in wait.names if re.search("bpf|weft|trace", name)}


def test_cpp_while_it_throws(tmp_path):
    samples, _ = record(tmp_path, native("cpp", "native_chain.cpp", compiler="g++"), 300)
    assert_cpp_chains(samples)
    add = [frame for sample in samples for frame in sample.stack if frame.name == "shop::Cart<char const*>::add"]
    assert len(add) >= ENOUGH and {frame.kind for frame in add} == {"C++"}


@pytest.mark.parametrize("mangling", ["legacy", pytest.param("v0", marks=pytest.mark.long)])
def test_rust(tmp_path, mangling):
    source = WORKLOADS / "native_chain.rs"
    command = ["rustc", "-O", source, *(["-Csymbol-mangling-version=v0"] if mangling == "v0" else [])]
    directory = built("rust", [source], lambda out: subprocess.run([*command, "--out-dir", out], check=True), command)
    samples, _ = record(tmp_path, directory / "native_chain", 200)
    add = "native_chain::Cart::add" if mangling == "legacy" else "<native_chain::Cart>::add"
    assert_chains(samples, add, f"{THREAD};[^[]+;native_chain::checkout;{add}")


@pytest.mark.parametrize("mode", ["exe", pytest.param("pie", marks=pytest.mark.long)])
def test_stripped_go(tmp_path, mode):
    source = WORKLOADS / "native_chain.go"
    command = [TOOLS / "go" / "bin" / "go", "build", "-ldflags=-s -w", f"-buildmode={mode}", "-o", "chain", source]
    environment = {**os.environ, "GOCACHE": str(BUILD / "go"), "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    directory = built(
        "go", [source], lambda out: subprocess.run(command, cwd=out, env=environment, check=True), command
    )
    samples, _ = record(tmp_path, directory / "chain")
    goroutine = r"runtime.goexit;(main.main.gowrap1;)?main.checkout;main.\(.cart\).add"
    assert_chains(samples, "main.(*cart).add", f"{goroutine}(;runtime.asyncPreempt(.+)?)?")
    # The collector works on the thread's own stack, from where the goroutine's is out of reach.
    roots = Counter(user_names(sample).split(";")[0] for sample in samples)
    known = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack", "runtime.rt0_go", "[truncated]"}
    assert sum(roots[root] for root in known) >= 0.9 * roots.total(), roots


def test_libraries_that_take_each_others_place(tmp_path):
    plugins = [
        native(f"{name}.so", "native_plugin.c", flags=[f"-DWORK={name}", f"-DFRAME_BYTES={size}"])
        for name, size in (("first", 200), ("second", 400))
    ]
    samples, result = record(tmp_path, chain_program(), "plugins", 20, *plugins * 8)
    assert len(set(result.stdout.split())) <= 2, "they were meant to share addresses"
    for name in ("first", "second"):
        assert_chains(samples, name, f"{MAIN};plugins;repeat;plugin;{name}")
    # Each run is one unbroken stretch of samples.
    tops = [user_names(sample).rpartition(";")[2] for sample in sorted(samples, key=lambda sample: sample.startTime)]
    turns = [top for top in tops if top in ("first", "second")]
    assert sum(one != other for one, other in zip(turns, turns[1:], strict=False)) == 15


def test_processes_that_fork_exec_and_live_for_50_ms(tmp_path):
    cpp = native("cpp", "native_chain.cpp", compiler="g++")
    samples, _ = record(tmp_path, chain_program(), "children", 25, cpp, 50)
    assert_chains(samples, "inner", f"{MAIN};children;outer;repeat;inner")
    assert_cpp_chains(samples)
    for name in ("inner", "shop::checkout"):
        assert len({sample.process.pid for sample in samples if name in sample.names}) == 10
    assert sum("[" not in user_names(sample) for sample in samples) >= 0.95 * len(samples)


def work_once(process):
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"


def test_a_program_that_was_replaced_before_the_recording(tmp_path):
    program = shutil.copy(chain_program(), tmp_path / "program")
    with started(program, "waits", 200, ready="ready") as process:
        os.replace(shutil.copy("/bin/true", tmp_path / "upgrade"), program)
        with recording("-p", process.pid, *RATE, "-o", tmp_path / "out.jfr"):
            work_once(process)
    assert_chains(samples_of(tmp_path / "out.jfr"), "inner", f"{MAIN};waits;outer;repeat;inner")


def test_a_stripped_jdk_that_was_upgraded_under_a_running_jvm(tmp_path):
    home = tmp_path / "jdk"
    subprocess.run(["cp", "-rs", jdk_home(17), home], check=True)
    for name in ("bin/java", "lib/libjli.so", "lib/server/libjvm.so"):
        (home / name).unlink()
        subprocess.run(
            ["strip", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", "-o", home / name, jdk_home(17) / name],
            check=True,
        )
    libjvm = home / "lib/server/libjvm.so"
    with started(home / "bin/java", "-cp", java_classes("OnRequest.java"), "OnRequest", ready="ready") as process:
        os.replace(shutil.copy(jdk_home(21) / "lib/server/libjvm.so", tmp_path), libjvm)
        assert f"{libjvm} (deleted)" in Path(f"/proc/{process.pid}/maps").read_text()
        assert re.search(r"partly +names inside the JVM .* is stripped", weft("doctor", process.pid).stdout)
        with recording("-p", process.pid, *RATE, "-o", tmp_path / "out.jfr"):
            work_once(process)
    samples = samples_of(tmp_path / "out.jfr")
    assert_chains(samples, "OnRequest.work", "OnRequest.main;OnRequest.work(;.+)?", broken_share=0.02)


def test_a_file_that_is_truncated_while_it_runs_does_not_disturb_the_others(tmp_path):
    program = shutil.copy(chain_program(), tmp_path / "program")
    plugin = shutil.copy(native("plugin.so", "native_plugin.c"), tmp_path / "plugin.so")
    with (
        started(program, "waits", 200, ready="ready") as bystander,
        started(program, "plugins", 600_000, plugin) as victim,
    ):
        wait_for(lambda: str(plugin) in Path(f"/proc/{victim.pid}/maps").read_text(), "the library to be loaded")
        with recording("-p", f"{victim.pid},{bystander.pid}", *RATE, "-o", tmp_path / "out.jfr"):
            work_once(bystander)
            os.truncate(plugin, 100)
            assert victim.wait() == -signal.SIGBUS
            work_once(bystander)
    samples = samples_of(tmp_path / "out.jfr")
    assert_chains(samples, "inner", f"{MAIN};waits;outer;repeat;inner")
    assert_chains(samples, "work", f"{MAIN};plugins;repeat;plugin;work", broken_share=0.5)


def test_a_perf_map_in_another_namespace(tmp_path):
    inside = 'exec 3<"$0"; mount -t tmpfs none /tmp; exec /dev/fd/3 generates 600'
    isolated = ("unshare", "--pid", "--fork", "--mount", "sh", "-ec", inside)
    samples, _ = record(tmp_path, *isolated, chain_program())
    names = Counter(frame.name for sample in samples for frame in sample.stack if frame.type == "perf-map")
    assert min(names["Script:*step0 \033[31m"], names["Script:*step1 \033[31m"]) >= ENOUGH, names
    assert_chains(samples, "Script:*step1 \033[31m", f"{MAIN};generates;repeat;Script.+")


def test_bpf_programs_loaded_later_are_named_unless_they_are_wefts(tmp_path):
    samples, _ = record(tmp_path, chain_program(), "bpf", 300, "first", "weft_lookalike", "second")
    tops = Counter(re.sub("_[0-9a-f]{16}_", ":", sample.stack[0].name) for sample in samples)
    assert min(tops["bpf_prog:first"], tops["bpf_prog:second"]) >= ENOUGH, tops
    assert not [name for sample in samples for name in sample.names if "weft_" in name]
    assert sum("__sys_bpf" in sample.names for sample in samples) >= 0.8 * len(samples)


def test_bpf_programs_are_not_guessed_at_without_the_right_to_list_them(tmp_path):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("perf events need CAP_SYS_ADMIN here")
    limited = ("setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin")
    samples, _ = record(tmp_path, chain_program(), "bpf", 300, "first", prefix=limited)
    assert sum("runs_program" in sample.names for sample in samples) >= ENOUGH
    assert {frame.name for sample in samples for frame in sample.stack if frame.type == "bpf"} <= {"[bpf program]"}


def test_a_tracepoint_ends_at_the_code_that_has_it(tmp_path):
    weft("record", "-F", 0, "-e", "syscalls:sys_enter_read", "-o", tmp_path / "out.jfr", "--", "cat", __file__)
    tops = {sample.stack[0].name for sample in load(tmp_path / "out.jfr").events("weft.PerfSample")}
    # Older kernels give this tracepoint the registers of user space.
    assert tops in ({"do_syscall_64"}, {"read"})


def test_hidden_kernel_symbols_get_one_warning(tmp_path):
    (tmp_path / "hidden").write_text("0000000000000000 T _stext\n0000000000000000 T schedule\n")
    hiding = ("unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /proc/kallsyms; exec "$@"', tmp_path / "hidden")
    samples, result = record(tmp_path, chain_program(), "bpf", 200, "first", prefix=hiding)
    assert result.stderr.count("kptr_restrict") == 1
    kernel = Counter(tuple(frame.name for frame in sample.stack if frame.kind == "Kernel") for sample in samples)
    assert kernel.keys() <= {(), ("[kernel]",)} and kernel["[kernel]",] >= ENOUGH
    assert_chains(samples, "runs_program", f"{MAIN};runs_bpf;repeat;runs_program(;*){{0,1}}")


@pytest.mark.long
def test_a_module_that_is_loaded_during_the_recording():
    """The guest has its programs on 9p, so this also covers files that a server stands behind."""
    job = """busybox insmod "$WEFT_TOOLS"/amd64/linux-6.1/lib/modules/*/kernel/drivers/block/brd.ko rd_size=65536
             timeout 8 sh -c 'while :; do dd if=/dev/zero of=/dev/ram0 bs=1M count=60 oflag=direct status=none; done'
             exit 0"""
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        command = [WEFT, "record", "-o", f"{directory}/out.jfr", "--", "sh", "-c", job]
        subprocess.run([ROOT / "scripts" / "guest", "--", *command], check=True)
        samples = samples_of(f"{directory}/out.jfr")
    in_module = [sample for sample in samples if any(frame.type == "brd" for frame in sample.stack)]
    assert sum("brd_submit_bio" in sample.names for sample in in_module) >= ENOUGH
    assert_chains(in_module, "write", "*;__libc_start_main(;*)+;write")


def test_two_reproducible_images_do_not_share_their_symbols(tmp_path):
    """Their programs have the same inode, size and time."""
    names = "alpha", "bravo"
    for name in names:
        (tmp_path / name).mkdir()
        shutil.copy(native(name, "busy.c", flags=[f"-DWORK={name}", "-g0"]), tmp_path / name / "program")
        squash = ["mksquashfs", name, f"{name}.img", "-quiet", "-no-progress", "-all-time", "1"]
        subprocess.run(squash, cwd=tmp_path, check=True)
    assert len({(tmp_path / name / "program").stat().st_size for name in names}) == 1
    from_image = ["unshare", "--mount", "sh", "-c", 'mount -o loop,ro "$0.img" "$0" && exec "$0/program"']
    with (
        started(*from_image, tmp_path / "alpha", ready="ready") as alpha,
        started(*from_image, tmp_path / "bravo", ready="ready") as bravo,
    ):
        weft("record", "-p", f"{alpha.pid},{bravo.pid}", *RATE, "-d", 1, "-o", tmp_path / "a.jfr")
    samples = load(tmp_path / "a.jfr").events("jdk.ExecutionSample")
    found = {(sample.process.pid, name) for sample in samples for name in names if name in sample.names}
    assert found == {(alpha.pid, "alpha"), (bravo.pid, "bravo")}
