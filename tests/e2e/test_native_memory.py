"""--nativemem: who allocated native memory and did not free it, and that its hooks do a JVM no harm."""

import os
import re
import signal
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

import pytest

from harness import natives
from harness.browser import chromium, opened
from harness.building import native
from harness.daemon import Daemon
from harness.guest import in_guest, shared_directory
from harness.natives import ask, by_frame, reported
from harness.recording import assert_readers_agree, convert, load
from harness.running import read_until, recording, started, wait_for, weft
from harness.sandbox import OWN_PID_NAMESPACE, sandbox
from harness.tools import JDK_VERSIONS, WEFT, jar, java, jdk_home

long = pytest.mark.long
LEAKS = ["leak_malloc", "leak_calloc", "leak_realloc", "leak_aligned", "leak_new"]
EXACT = {"leak_one_block": 100, "unmap_half": 50, "remap": 100, "keep_despite_all": 100}


def natives_jvm(*flags, allocator="glibc", **options):
    return started(*natives.command(*flags, **options), ready="ready", env=natives.environment(allocator))


def gaps(path):
    return " ".join({event.description for event in load(path).events("weft.Gap")})


@pytest.mark.parametrize(
    ("jdk", "allocator", "binding"),
    [
        (17, "glibc", "lazy"),
        *(pytest.param(21, name, binding, marks=long) for name in natives.ALLOCATORS for binding in ("lazy", "now")),
        *(pytest.param(jdk, "glibc", "now", marks=long) for jdk in JDK_VERSIONS if jdk != 21),
    ],
)
def test_each_way_to_allocate(tmp_path, jdk, allocator, binding):
    output = tmp_path / "native.jfr"
    in_java = ["viaUnsafe", "viaBuffers", *["viaArena"] * (jdk >= 25)]
    with natives_jvm("-Xms16m", "-Xmx1g", jdk=jdk, allocator=allocator, binding=binding) as jvm:
        with recording("-p", jvm.pid, "--nativemem=128k", "-F", 0, "--ring-size=64m", "-o", output) as recorder:
            # The library is loaded now. Beside a second allocator, its lazy imports are hooked after its first call.
            ask(jvm, "free_all", 1)
            time.sleep(0.5 * (allocator != "glibc"))
            assert ask(jvm, "is_hooked")
            for name in [
                *LEAKS,
                *EXACT,
                *in_java,
                "leak_in_thread",
                "free_all",
                "free_unseen",
                "only_reserve",
                "growHeap",
            ]:
                ask(jvm, name, 100)
        wait_for(lambda: not ask(jvm, "is_hooked"), "the hooks to be removed")
    assert "nothing was lost" in recorder.log, recorder.log

    unfreed, allocated = reported(output, "nativeleak"), reported(output, "nativemem")
    for name in [*LEAKS, *(f"Natives.{name}" for name in in_java)]:
        assert unfreed[name] == pytest.approx(100, rel=0.2), name
    assert {name: unfreed[name] for name in EXACT} == EXACT
    assert allocated["leak_one_block"] == allocated["only_reserve"] == 100
    assert allocated["free_all"] == pytest.approx(100, rel=0.2) and allocated["free_unseen"] > 50
    assert unfreed["free_all"] == unfreed["only_reserve"] == 0 and unfreed["free_unseen"] < 1
    assert unfreed["Natives.growHeap"] < 30  # the GC's tables grow with the heap
    assert sum(mib for name, mib in unfreed.items() if "leak_in_thread" in name) == pytest.approx(100, rel=0.2)

    events = assert_readers_agree(output).events("profiler.Malloc")
    stacks = {event.names for event in events if "leak_calloc" in event.names}
    assert stacks == {("Natives.main", "Natives.run", "Natives.call", "Java_Natives_call", "leak_calloc", "calloc")}

    theirs = by_frame(
        convert(output, tmp_path / "x.collapsed", "--nativemem", "--leak", "--tail", "0", "--total").read_text()
    )
    assert {name: theirs[name] for name in [*LEAKS, "free_all"]} == {
        name: unfreed[name] for name in [*LEAKS, "free_all"]
    }


def test_the_agents_own_memory_is_not_taken_for_the_applications(tmp_path):
    """The agent makes its table of live objects before its own recording starts, but within another's."""
    output = tmp_path / "native.jfr"
    with natives_jvm() as jvm, recording("-p", jvm.pid, "--nativemem", "--live", "-o", output):
        ask(jvm, "leak_one_block", 10)
    recorded = load(output)
    allocated = {event.address for event in recorded.events("profiler.Malloc")}
    assert allocated >= {event.address for event in recorded.events("weft.NativeBlock")} != set()
    assert allocated >= {event.address for event in recorded.events("profiler.Free")}

    with natives_jvm() as jvm, recording("-p", jvm.pid, "--nativemem", "-o", output):
        weft("record", "-p", jvm.pid, "--live", "-d", "0.1", "-o", tmp_path / "live.jfr")
        ask(jvm, "leak_one_block", 10)
    callers = [event.names[-2] for event in load(output).events("profiler.Malloc") if event.size >= 1 << 20]
    assert "live_objects__start" in callers and "leak_one_block" in callers


@long
@pytest.mark.parametrize("jdk", [8, 17, 25])
def test_a_launched_jvm_is_sampled_from_its_start(tmp_path, jdk):
    command = natives.command("-Xms1g", "-Xmx1g", jdk=jdk)
    output = tmp_path / "native.jfr"
    result = weft("record", "--nativemem", "--lock", "-o", output, "--", *command, input="leak_one_block 70\n")
    assert "weft: warning" not in result.stderr, result.stderr
    unfreed = reported(output, "nativeleak")
    assert unfreed["leak_one_block"] == 70 and 1 < unfreed["JNI_CreateJavaVM"] < 200


@long
@pytest.mark.parametrize("allocator", natives.ALLOCATORS)
def test_freed_memory_that_the_allocator_keeps_is_told_from_a_leak(tmp_path, allocator):
    output = tmp_path / "native.jfr"
    with natives_jvm(allocator=allocator) as jvm:
        ask(jvm, "free_all", 1)
        with recording("-p", jvm.pid, "--nativemem", "-o", output):
            time.sleep(1)
            ask(jvm, "leak_tiny", 50)
            time.sleep(4)
            leaked_ns = time.time_ns()
            ask(jvm, "fragment", 200)
            time.sleep(4)
    events = [event for event in load(output).events("weft.Memory") if event.rssFiles]
    leaked = [event for event in events if event.startTime < leaked_ns][-1]
    assert leaked.rssMallocFree < 15 << 20 and leaked.rssOther > 50 << 20
    # jemalloc gives freed pages back over ten seconds.
    assert (20 if allocator == "jemalloc" else 150) << 20 < events[-1].rssMallocFree < 230 << 20
    assert "freed, but kept by malloc" in weft("report", output, "--top", 10).stdout


@long
def test_verdicts(tmp_path):
    output = tmp_path / "native.jfr"
    with natives_jvm() as jvm, recording("-p", jvm.pid, "--nativemem", "--chunk=3s", "-o", output):
        ask(jvm, "viaUnsafe", 60)
        for _ in range(40):
            ask(jvm, "viaBuffers", 1)
            ask(jvm, "free_all", 20)
            time.sleep(0.2)
    text = weft("report", output, "-e", "nativeleak").stdout
    suspects = re.split(r"\n  \d\. ", text.partition("\n== Memory")[0])[1:]
    assert suspects[0].startswith("growing: direct buffers") and "Natives.viaBuffers" in suspects[0], text
    assert re.search(r"the oldest is [\d.]+ s old", suspects[0])
    assert [each.partition(":")[0] for each in suspects if "Natives.viaUnsafe" in each] == ["steady"], text
    assert "free_all" not in text

    # A later part of the recording still has the blocks that were allocated before it.
    assert reported(output, "nativeleak", "--from=5s")["Natives.viaUnsafe"] == pytest.approx(60, rel=0.3)
    weft("report", output, "-e", "nativeleak", "-o", tmp_path / "native.html")
    with chromium() as browser, opened(browser, tmp_path / "native.html") as page:
        assert "Natives.viaBuffers" in page.inner_text("article.growing")


@long
def test_the_table_thins_with_true_weights(tmp_path):
    output = tmp_path / "native.jfr"
    with natives_jvm() as jvm, recording("-p", jvm.pid, "--nativemem=1", "-F", 0, "-o", output):
        for _ in range(150):
            ask(jvm, "leak_malloc", 1)
            time.sleep(0.1)
        ask(jvm, "leak_calloc", 150)
    blocks = load(output).events("weft.NativeBlock")
    assert 12_288 < len(blocks) <= 24_576 + 1000
    unfreed = reported(output, "nativeleak")
    assert (unfreed["leak_malloc"], unfreed["leak_calloc"]) == pytest.approx((150, 150), rel=0.2)


def soak(tmp_path, cycles, allocator):
    """Every other weft is killed, at any point from its start on."""
    with natives_jvm(allocator=allocator) as jvm:
        ask(jvm, "stress", 2)
        for cycle in range(cycles):
            arguments = ["record", "-p", jvm.pid, "--nativemem=16k", "-F", 0, "-o", tmp_path / "soak.jfr"]
            if cycle % 2 == 0:
                log = weft(*arguments, "-d", "200ms").stderr
                assert re.search(r"[1-9][\d,]* native allocations", log) and "hooked" not in log, log
            else:
                with started(WEFT, *arguments, stderr=subprocess.PIPE) as recorder:
                    if cycle % 4 == 1:
                        read_until(recorder.stderr, "weft: recording")
                    time.sleep(cycle * 37 % 400 / 1000)
                    recorder.send_signal(signal.SIGKILL)
        wait_for(lambda: not ask(jvm, "is_hooked"), "the hooks to be removed")
        for index in range(5):
            before = ask(jvm, "rounds_of", index)
            wait_for(lambda index=index, before=before: ask(jvm, "rounds_of", index) > before, "each thread to go on")
        maps = Path(f"/proc/{jvm.pid}/maps").read_text()
    assert len(re.findall(r"r-xp.*libweft-agent", maps)) == maps.count("weft-malloc") == 1


def test_the_jvm_outlasts_weft_being_killed(tmp_path):
    soak(tmp_path, 2, "glibc")


@long
@pytest.mark.parametrize(("cycles", "allocator"), [(200, "glibc"), (20, "jemalloc"), (20, "tcmalloc")])
def test_soak(tmp_path, cycles, allocator):
    soak(tmp_path, cycles, allocator)


@long
def test_read_only_imports_stay_so(tmp_path):
    def protections():
        return re.findall(
            r"^(\S+ \S+) .*(?:libjvm|libc|libnatives)\.so", Path(f"/proc/{jvm.pid}/maps").read_text(), re.MULTILINE
        )

    with natives_jvm(binding="now") as jvm:
        ask(jvm, "is_hooked")
        before = protections()
        with recording("-p", jvm.pid, "--nativemem", "-o", tmp_path / "native.jfr"):
            assert ask(jvm, "is_hooked") and protections() == before


@long
def test_an_allocator_that_cannot_be_hooked(tmp_path):
    server = jdk_home(17) / "lib" / "server"
    flags = ["-fno-pic", "-no-pie", f"-L{server}", "-ljvm", f"-Wl,-rpath,{server}"]
    launcher, output = native("fixed", "memory/fixed_launcher.c", flags=flags), tmp_path / "native.jfr"
    with (
        started(launcher, *natives.options(), ready="ready") as jvm,
        recording("-p", jvm.pid, "--nativemem", "-o", output) as recorder,
    ):
        ask(jvm, "leak_malloc", 10)
        ask(jvm, "remap", 30)
        time.sleep(2.5)
    assert "malloc cannot be hooked" in recorder.log and "still has anonymous mappings" in gaps(output)
    unfreed = reported(output, "nativeleak")
    assert (unfreed["remap"], unfreed["leak_malloc"]) == (30, 0)
    assert any(event.rssOther for event in load(output).events("weft.Memory"))


@long
@pytest.mark.parametrize("first", ["weft", "async-profiler"])
def test_beside_async_profiler(tmp_path, first):
    """Whichever comes first, the JVM runs on, async-profiler's recording is whole, and weft says what it lacks."""
    library = zipfile.ZipFile(jar("async-profiler")).extract("linux-x64/libasyncProfiler.so", tmp_path)
    ours, theirs = tmp_path / "weft.jfr", tmp_path / "async.jfr"

    def async_profiler(options):
        subprocess.run(["jattach", str(jvm.pid), "load", library, "true", options], check=True, capture_output=True)

    with natives_jvm(binding="now") as jvm:
        ask(jvm, "is_hooked")
        start = f"start,quiet,nativemem=128k,jfr,file={theirs}"
        if first != "weft":
            async_profiler(start)
        with recording("-p", jvm.pid, "--nativemem", "-o", ours) as recorder:
            if first == "weft":
                async_profiler(start)
            ask(jvm, "free_all", 20)
            if "cannot be hooked" not in recorder.log:
                read_until(recorder.stderr, "cannot be hooked")
        ask(jvm, "leak_malloc", 100)
        async_profiler("stop,quiet")
        ask(jvm, "free_all", 1)
    assert "malloc cannot be hooked: libasyncProfiler.so has redirected it" in gaps(ours)
    assert "free_all" not in weft("report", ours, "-e", "nativeleak", status=None).stdout
    unfreed = reported(theirs, "nativeleak")
    assert unfreed["leak_malloc"] == pytest.approx(100, rel=0.2) and unfreed["free_all"] == 0


@long
def test_the_daemon_takes_turns_and_outlasts_an_oom_kill(tmp_path):
    with sandbox() as host:
        cgroup = host.cgroup("small", "memory")
        (cgroup / ("memory.max" if (cgroup / "memory.max").exists() else "memory.limit_in_bytes")).write_text("300M")
        daemon = Daemon(host, tmp_path, "--nativemem", "--chunk=2s")
        jvm = host.start(*natives.command("-Xmx2g"), cgroup=cgroup, ready="ready")
        wait_for(lambda: ask(jvm, "is_hooked"), "the daemon's hooks")
        with host.recording("-p", jvm.inner_pid, "--nativemem", "-o", tmp_path / "turn.jfr"):
            ask(jvm, "leak_one_block", 50)
        assert reported(tmp_path / "turn.jfr", "nativeleak")["leak_one_block"] == 50

        time.sleep(2)
        with pytest.raises(AssertionError, match="the output ended"):
            for _ in range(200):
                ask(jvm, "viaBuffers", 4)
                time.sleep(0.25)
        assert jvm.wait() == -signal.SIGKILL
        time.sleep(2)
        host.weft("dump", "--last", "10s", "-o", tmp_path / "dump.jfr")
        daemon.stop()
    text = weft("report", tmp_path / "dump.jfr", "-e", "nativeleak").stdout
    assert re.search(r"1\. growing: direct buffers, 2\d\d MiB", text) and "Natives.viaBuffers" in text, text
    assert "of 300 MiB" in text


@long
def test_a_jvm_of_another_user_in_a_container(tmp_path):
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o755)
        flags = []
        for option in natives.options()[:2]:
            name, _, path = option.partition("=")
            subprocess.run(["cp", "-r", "--no-preserve=mode", path, shared], check=True)
            flags.append(f"{name}={shared}/{Path(path).name}")
        as_nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
        with started(*OWN_PID_NAMESPACE, *as_nobody, java(), *flags, "Natives", ready="ready") as outer:
            pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
            # These are the capabilities of the service and the DaemonSet.
            caps = "-all,+sys_admin,+sys_ptrace,+syslog,+dac_read_search,+ipc_lock,+setuid,+setgid"
            prefix = ("setpriv", f"--bounding-set={caps}")
            with recording("-p", pid, "--nativemem", "-o", tmp_path / "native.jfr", prefix=prefix):
                ask(outer, "leak_one_block", 40)
                time.sleep(2.5)
    assert reported(tmp_path / "native.jfr", "nativeleak")["leak_one_block"] == 40
    assert any(event.rssStacks for event in load(tmp_path / "native.jfr").events("weft.Memory"))


@long
@pytest.mark.timeout(900)
def test_on_the_oldest_kernel():
    with shared_directory() as directory:
        in_guest("native_memory", directory, *natives.command("-XX:+UseSerialGC", "-Xmx64m"), options=["--steady"])
        assert "weft: warning" not in (directory / "log").read_text()
        unfreed = reported(directory / "native.jfr", "nativeleak")
        assert any(event.rssMetaspace for event in load(directory / "native.jfr").events("weft.Memory"))
    assert (unfreed["leak_one_block"], unfreed["unmap_half"]) == (20, 10)
