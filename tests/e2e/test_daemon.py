"""`weft daemon`, its repository, and `weft dump`."""

import datetime
import signal
import stat
import time
import urllib.error
from pathlib import Path

import pytest

from harness.building import java_classes, native
from harness.daemon import Daemon
from harness.recording import QUICK_JVM, READERS, assert_readers_agree, load
from harness.running import read_until, wait_for
from harness.sandbox import busy, sandbox, service
from harness.tools import java

SECOND = 10**9


@pytest.fixture
def host():
    with sandbox() as inside:
        yield inside


def chunks_of(host, directory="var/lib/weft"):
    return sorted((host.root / directory).glob("*.jfr"))


def samples_in(recording, function):
    return [sample for sample in recording.events("jdk.ExecutionSample") if function in sample.names]


@pytest.mark.parametrize(
    "jdk", [25, pytest.param(17, marks=pytest.mark.long), pytest.param(21, marks=pytest.mark.long)]
)
def test_a_follower_and_a_dump_both_span_a_kill(host, tmp_path, jdk):
    before, after = busy("before"), busy("after")
    classes = java_classes(READERS / "FollowRepository.java", release=17)
    start_ms = time.time() * 1000
    first = Daemon(host, tmp_path, "-F", 99)
    worker = host.start(before)
    follower = host.start(java(jdk), *QUICK_JVM, "-cp", classes, "FollowRepository", "/var/lib/weft")
    followed = read_until(follower.stdout, "before;main")
    assert "in use by another weft daemon" in host.weft("daemon", "--listen", "none", status=1).stderr
    worker.kill()
    first.process.kill()
    first.process.wait()

    second = Daemon(host, tmp_path, "-F", 99)
    host.start(after)
    followed += read_until(follower.stdout, "after;main")
    for line in followed.splitlines():
        time_ms, process, functions = line.split("\t")
        assert start_ms - 100 < int(time_ms) < time.time() * 1000 + 100
        # A reused id would show as the other run's stack.
        assert all(process == name for name in ("before", "after") if f"{name};main" in functions), line

    dump = tmp_path / "piped.jfr"
    dump.write_bytes(host.weft("dump", "--last", "10m", "-o", "-", text=False).stdout)
    recording = assert_readers_agree(dump, jdk)
    for name in ("before", "after"):
        assert {sample.process.name for sample in samples_in(recording, name)} == {name}

    between = datetime.datetime.fromtimestamp(samples_in(recording, "after")[0].startTime / SECOND - 0.01, datetime.UTC)
    earlier = second.dump("--until", between.isoformat())
    assert len(samples_in(earlier, "before")) == len(samples_in(recording, "before"))
    assert not samples_in(earlier, "after")

    second.stop()
    assert stat.S_IMODE((host.root / "var/lib/weft").stat().st_mode) == 0o700
    assert {stat.S_IMODE(chunk.stat().st_mode) for chunk in chunks_of(host)} == {0o600}
    assert samples_in(load(chunks_of(host)[0], jdk), "before")


def test_a_pod_that_ran_out_of_memory_is_there_up_to_its_last_second(host, tmp_path):
    cart, till = host.pod("shop", "cart", controller="memory"), host.pod("shop", "till")
    neighbour, leak = busy("neighbour"), [*service("Cart", "-Xms16m"), "leak"]
    leak[leak.index("-Xmx64m")] = "-Xmx1g"
    daemon = Daemon(host, tmp_path, "-F", 99, "--alloc=64k", "--live")
    host.start(neighbour, cgroup=till.cgroup)
    jvm = host.start(*leak, cgroup=cart.cgroup, ready="ready")
    daemon.wait_for_samples(20, "alloc")

    v1 = (cart.cgroup / "memory.limit_in_bytes").exists()
    used, limit = ("memory.usage_in_bytes", "memory.limit_in_bytes") if v1 else ("memory.current", "memory.max")
    most = int((cart.cgroup / used).read_text()) // 2**20 * 2**20 + 64 * 2**20
    (cart.cgroup / ("memory.swappiness" if v1 else "memory.swap.max")).write_text("0")
    (cart.cgroup / limit).write_text(str(most))
    assert jvm.wait() == -signal.SIGKILL
    killed_ns = time.time_ns()
    daemon.wait_for_samples(20)

    recording = daemon.dump("--last", "10m", "--pod", "shop/cart")
    samples = recording.events("jdk.ExecutionSample")
    assert {sample.process.pod for sample in samples} == {"cart"}
    assert killed_ns - max(sample.startTime for sample in samples) < SECOND
    assert samples_in(recording, "Cart.readPrices")
    for kind in ("jdk.ObjectAllocationSample", "jdk.OldObjectSample", "profiler.LiveObject"):
        assert any("Cart.addItems" in event.names for event in recording.events(kind)), kind
    assert most in {event.cgroupLimit for event in recording.events("weft.Memory")}

    (incident,) = wait_for(daemon.incidents, "the incident")
    assert (incident.cause, incident.jvm) == (
        "OOM-killed by the kernel",
        f"Cart (pid {jvm.inner_pid}) in shop/cart/app",
    )
    of_incident = daemon.dump("--incident", incident.id)
    for kind in ("jdk.ExecutionSample", "jdk.ObjectAllocationSample", "profiler.LiveObject"):
        # The incident also has the process's moments before it joined the pod.
        assert sum(event.process.pod == "cart" for event in of_incident.events(kind)) == len(recording.events(kind)), (
            kind
        )
    wait_for(lambda: daemon.metric("weft_incidents_total", "oom_kill") == 1, "the metric")

    missing = host.weft("dump", "--pod", "shop/door", "-o", tmp_path / "door.jfr", status=1)
    assert "--pod shop/till" in missing.stderr
    assert not (tmp_path / "door.jfr").exists()


@pytest.mark.parametrize("bound", [pytest.param("size", marks=pytest.mark.long), "disk_full"])
def test_the_oldest_data_makes_room_for_the_newest(host, tmp_path, bound):
    room = 256 * 1024
    churn, newest = native("churn_host", "churn_host.c"), busy("newest")
    host.run("sh", "-c", f"mkdir /var/lib/small && mount -t tmpfs -o size={room} small /var/lib/small")
    directory = "/var/lib/weft" if bound == "size" else "/var/lib/small/weft"
    limits = ("--max-size", room) if bound == "size" else ("--chunk", "1s")
    daemon = Daemon(host, tmp_path, "-F", 199, "--repository", directory, *limits)
    churning = host.start(churn)
    first = wait_for(lambda: chunks_of(host, directory[1:]), "a chunk")[0]
    daemon.wait_for_more(1, "weft_repository_evictions_total", bound)
    churning.kill()
    host.run(newest, 300)
    daemon.stop()

    assert not first.exists()
    assert room / 4 < sum(chunk.stat().st_size for chunk in chunks_of(host, directory[1:])) <= room
    assert len(samples_in(daemon.dump("--repository", directory), "newest")) > 20


@pytest.mark.long
def test_recording_resumes_when_a_disk_that_others_filled_has_room(host, tmp_path):
    host.start(busy("steady"))
    host.run("sh", "-c", "mkdir /var/lib/small && mount -t tmpfs -o size=256k small /var/lib/small")
    daemon = Daemon(host, tmp_path, "-F", 999, "--repository", "/var/lib/small/weft")
    hog = host.start("bash", "-c", "while sleep 0.02; do cat /dev/zero >>/var/lib/small/hog; done 2>/dev/null")
    daemon.wait_for_log("has no room")
    assert daemon.get("/healthz") == "ok\n"
    hog.kill()
    hog.wait()
    (host.root / "var/lib/small/hog").unlink()
    daemon.wait_for_samples(200)
    daemon.stop()
    assert samples_in(daemon.dump("--repository", "/var/lib/small/weft"), "steady")


def test_the_samples_add_up_to_the_cpu_time_of_a_program(host, tmp_path):
    worker = busy("worker")
    daemon = Daemon(host, tmp_path, "-F", 999)
    wait_for(lambda: daemon.metric("weft_processes"), "the first metrics")
    host.run(worker, 1000)  # milliseconds of its own CPU time, however busy the machine is
    daemon.stop()
    recording = daemon.dump()
    sampled_ns = len(samples_in(recording, "worker")) * int(recording.settings["cpu interval"])
    assert sampled_ns == pytest.approx(SECOND, rel=0.1)


def test_metrics_agree_with_the_recording_and_nothing_else_is_served(host, tmp_path):
    worker = busy("worker")
    daemon = Daemon(host, tmp_path)
    assert daemon.url.startswith("http://127.0.0.1:")
    wait_for(lambda: daemon.metric("weft_processes"), "the first metrics")
    assert daemon.get("/healthz") == "ok\n"
    host.run(worker, 1500)
    wait_for(lambda: daemon.metric("weft_processes") == 2, "only the sandbox's init and weft to be left")
    counted = daemon.metric("weft_samples_total", "cpu")
    assert daemon.metric("weft_stacks_total") >= daemon.metric("weft_whole_stacks_total") > counted / 2
    assert daemon.metric("process_cpu_seconds_total") > 0
    assert daemon.metric("process_resident_memory_bytes") > 2**20
    for path in ("/", f"/{chunks_of(host)[0].name}", "/metrics/../ids"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            daemon.get(path)
    assert (
        "cannot listen" in host.weft("daemon", "--repository=/var/lib/b", "--listen", daemon.url[7:], status=1).stderr
    )

    daemon.stop()
    recording = daemon.dump()
    assert counted <= len(recording.events("jdk.ExecutionSample")) <= counted + 10
    assert int(recording.settings["cpu interval"]) == pytest.approx(SECOND / 19, rel=0.001)
    # 28 samples vary this much by chance when the CPU is shared. The test above holds the rate to 10%.
    assert len(samples_in(recording, "worker")) == pytest.approx(1.5 * 19, rel=0.6)

    host.weft("dump", "-o", tmp_path / "host.collapsed")
    counts = [int(line.rpartition(" ")[2]) for line in (tmp_path / "host.collapsed").read_text().splitlines()]
    assert sum(counts) == len(recording.events("jdk.ExecutionSample"))
    assert "after that time ends" in host.weft("dump", "--until", "1h ago", "-o", "-", status=1).stderr


def test_a_dump_has_a_wait_that_goes_on_and_no_more_of_it_than_fits(host, tmp_path):
    daemon = Daemon(host, tmp_path, "--offcpu")
    host.start("sleep", 600)

    def waits(*limits):
        return [wait for wait in daemon.dump(*limits).events("weft.OffCpu") if wait.process.name == "sleep"]

    daemon.wait_for_samples(1, "offcpu")
    start = wait_for(lambda: [wait for wait in waits() if wait.duration > 2 * SECOND], "the wait", timeout=30)[
        0
    ].startTime
    until = datetime.datetime.fromtimestamp(start / SECOND + 1.5, datetime.UTC)
    (part,) = waits("--last", "1s", "--until", until.isoformat())
    assert part.duration == part.weight == SECOND and part.unfinished


def test_a_hangup_stops_the_daemon_in_good_order(host, tmp_path):
    daemon = Daemon(host, tmp_path)
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.process.wait() == 0


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_memory_levels_off_under_churn(host, tmp_path):
    churn = native("churn_host", "churn_host.c")
    daemon = Daemon(host, tmp_path, "-F", 999, "--chunk", "1s", "--max-size", "4m")
    host.start(churn)

    def use_after(count):
        for _ in range(count // 100):
            daemon.wait_for_more(100, "weft_processes_seen_total")
        process = Path(f"/proc/{daemon.process.pid}")
        heap_kib = int((process / "status").read_text().partition("RssAnon:")[2].split()[0])
        return heap_kib, len(list((process / "fd").iterdir()))

    (warm_kib, warm_files), (late_kib, late_files) = use_after(1500), use_after(4500)
    print(f"heap {warm_kib} -> {late_kib} KiB, descriptors {warm_files} -> {late_files}")
    # Each process brings ten new stacks of eighty frames, which would add up to 27 MiB if they were kept.
    assert late_kib - warm_kib < 4096
    assert late_files < warm_files + 200
    assert daemon.metric("weft_processes") < 100


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        (["daemon", "--max-size", "500"], 2, "the least is 256"),
        (["daemon", "--max-age", "1M"], 2, "could be months"),
        (["daemon", "--push", "http://127.0.0.1:1", "--push-label", "a=b,c=d"], 2, "repeat the option"),
        (["daemon", "-F", "0"], 2, "leaves no event"),
        (["daemon", "--listen", "http://localhost"], 2, "HOST:PORT"),
        (["daemon", "--cgroup", "/not-yet.service"], 1, "there is no cgroup"),
        (["dump", "--container", "a", "--container", "b"], 2, "takes one value"),
        (["daemon", "--repository", "/var/lib"], 1, "other users can write"),
        (["daemon", "--selector", "app=cart"], 2, "need --node"),
        (["daemon", "--push-label", "a=b"], 2, "need --push"),
        (["daemon", "--push", "127.0.0.1:1"], 2, "is not a URL"),
        (["daemon", "--push", "http://me:secret@127.0.0.1:1"], 2, "shows in ps"),
        (["daemon", "--push", "http://127.0.0.1:1", "--push-label", "pod=x"], 2, "is taken"),
        (["daemon", "--push", "http://127.0.0.1:1", "--push-credentials", "/dev/null"], 2, "one line"),
        (["dump", "-o", "/var/lib/x.jfr"], 1, "start weft daemon"),
        (["dump", "--until", "noon"], 2, "5m ago"),
        (["dump", "out.jfr"], 2, "named with -o"),
    ],
)
def test_a_mistake_gets_advice(host, arguments, status, advice):
    message = host.weft(*arguments, status=status).stderr
    assert advice in message and "secret" not in message
