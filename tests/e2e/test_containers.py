"""`weft record` with -a, --cgroup, --container and --pod."""

import json
import os
import secrets
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from harness.puppet import Puppet, puppet_command
from harness.recording import load
from harness.running import started, wait_for
from harness.sandbox import OWN_PID_NAMESPACE, busy, cgroup_mount, joining, sandbox, service

ALLOCATION = "jdk.ObjectAllocationSample"
HZ = 499
WORK_MS = 400
# A process that starts later is recorded from when weft has looked at it, and busy machines delay that.
ENOUGH = HZ * WORK_MS // 1000 // 4


@pytest.fixture
def host():
    with sandbox() as inside:
        yield inside


@pytest.fixture
def output(tmp_path):
    return tmp_path / "host.jfr"


def work_by_process(path, *functions):
    """For each of those functions, the samples in it by process."""
    found = defaultdict(Counter)
    for sample in load(path).events("jdk.ExecutionSample"):
        for function in set(functions) & set(sample.names):
            found[function][sample.process] += 1
    return found


def only_process(samples, least=ENOUGH):
    [(process, count)] = samples.items()
    assert count >= least
    return process


def cpu_seconds(cgroup):
    pids = (cgroup / "cgroup.procs").read_text().split()
    return sum(sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) for pid in pids) / 100


def let_work(seconds, *cgroups):
    goals = {cgroup: cpu_seconds(cgroup) + seconds for cgroup in cgroups}
    wait_for(lambda: all(cpu_seconds(cgroup) >= goal for cgroup, goal in goals.items()), "the services to work")


def test_the_host_is_wefts_pid_namespace_and_those_below_it(host, output):
    programs = {name: busy(name) for name in ("early", "late", "nested", "outside")}
    early = host.start(programs["early"], ready="ready")
    with started(programs["outside"], ready="ready"), host.recording("-a", "-F", HZ, "-o", output):
        late = host.run(programs["late"], WORK_MS)
        unshare = host.run(*OWN_PID_NAMESPACE, programs["nested"], WORK_MS)

    work = work_by_process(output, *programs)
    assert only_process(work["early"], least=10).pid == early.inner_pid
    assert only_process(work["late"]).pid == late
    assert only_process(work["nested"]).pid == unshare + 1
    assert not work["outside"]
    roots = {sample.names[0] for sample in load(output).events("jdk.ExecutionSample") if "late" in sample.names}
    assert roots == {f"late ({late})"}


def test_a_reused_pid_inherits_nothing(host, output):
    first, second = busy("first"), busy("second")
    pod = host.pod("shop", "cart")
    reuse = 'for program in "$@"; do echo 4999 >/proc/sys/kernel/ns_last_pid; $program || exit; done'
    in_pod = output.with_name("in-pod")
    in_pod.write_text(f"echo $$ >{pod.cgroup}/cgroup.procs; exec {first} {WORK_MS}")
    with host.recording("-a", "-F", HZ, "-o", output):
        host.run("sh", "-c", reuse, "sh", f"sh {in_pod}", f"{second} {WORK_MS}")

    work = work_by_process(output, "first", "second")
    before, after = only_process(work["first"]), only_process(work["second"])
    assert (before.pid, before.name, before.pod) == (5000, "first", "cart")
    assert (after.pid, after.name, after.pod, after.containerId) == (5000, "second", None, None)


def test_two_jvms_that_are_each_pid_1_stay_apart(host, output):
    pods = {name: host.pod("shop", name.lower()) for name in ("Cart", "Till")}
    own_tmp = ("sh", "-c", 'mount --bind "$0" /mnt && mount -t tmpfs tmp /tmp && exec "$@"')
    for name, pod in pods.items():
        *jvm, classes, _ = service(name)
        host.start(*OWN_PID_NAMESPACE, *own_tmp, classes, *jvm, "/mnt", name, cgroup=pod.cgroup, ready="ready")
    with host.recording("--pod", "shop/*", "-F", HZ, "--alloc=64k", "-o", output):
        wait_for_agents(*pods.values())
        let_work(0.4, *(pod.cgroup for pod in pods.values()))

    recording = load(output)
    for kind in ("jdk.ExecutionSample", ALLOCATION):
        places = defaultdict(set)
        for event in recording.events(kind):
            for name in {frame.type for frame in event.stack} & pods.keys():
                places[name].add((event.process.name, event.process.pod, event.process.containerId))
        assert places == {name: {(name, name.lower(), pod.container_id)} for name, pod in pods.items()}, kind


def wait_for_agents(*pods):
    def has_agent(pod):
        pids = (pod.cgroup / "cgroup.procs").read_text().split()
        return any("memfd:weft" in Path(f"/proc/{pid}/maps").read_text() for pid in pids)

    wait_for(lambda: all(map(has_agent, pods)), "the agents")


@pytest.mark.parametrize("controller", [None, "pids"], ids=["v2-by-directory", "pids-by-path"])
def test_a_cgroup_is_whatever_is_in_it_or_below_it_at_the_time(host, output, controller):
    programs = {name: busy(name) for name in ("below", "moved", "neighbour")}
    below, neighbour = host.cgroup("shop/cart", controller), host.cgroup("shopping", controller)
    chosen = f"/{below.parent.relative_to(cgroup_mount(controller))}" if controller else below.parent
    moved = host.start(programs["moved"], ready="ready")
    host.start(programs["neighbour"], cgroup=neighbour, ready="ready")
    with host.recording("--cgroup", chosen, "-F", HZ, "-o", output):
        host.run(programs["below"], WORK_MS, cgroup=below)
        moved_ns = time.time_ns()
        (below / "cgroup.procs").write_text(str(moved.pid))
        let_work(0.3, below)

    work = work_by_process(output, *programs)
    assert only_process(work["below"]).name == "below"
    assert only_process(work["moved"], least=10).pid == moved.inner_pid
    assert not work["neighbour"]
    samples = load(output).events("jdk.ExecutionSample")
    assert min(sample.startTime for sample in samples if "moved" in sample.names) > moved_ns - 10**8


def test_a_sleeper_that_leaves_a_cgroup_and_returns_is_recorded_while_it_is_there(host, output):
    inside, outside = host.cgroup("in"), host.cgroup("out")
    sleeper, moves = host.start("sleep", 600, cgroup=inside), []
    with host.recording("--cgroup", inside, "-F", 0, "--offcpu", "-o", output):
        for cgroup in outside, inside:
            time.sleep(1)
            (cgroup / "cgroup.procs").write_text(str(sleeper.pid))
            moves.append(time.time_ns())
        time.sleep(1.5)
    first, second = (wait for wait in load(output).events("weft.OffCpu") if wait.duration > 10**9 / 2)
    assert first.startTime + first.duration < sum(moves) / 2 < second.startTime


def test_a_uprobe_stays_within_the_pid_namespace(host, output):
    def code_of(pid):
        (line,) = (
            line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "r-xp" in line and "probed" in line
        )
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        with open(f"/proc/{pid}/mem", "rb") as memory:
            return os.pread(memory.fileno(), end - start, start)

    program = busy("probed")
    insider = host.start(program, ready="ready")
    with started(program, ready="ready") as outsider:
        untouched = code_of(outsider.pid)
        with host.recording("-a", "-F", 0, "-e", f"uprobe:{program}:probed", "-o", output):
            wait_for(lambda: code_of(insider.pid) != untouched, "the probe")
            assert code_of(outsider.pid) == untouched


@pytest.mark.long
def test_thread_ids_that_repeat_are_told_apart_without_bpf(host, output):
    def run_threads():
        host.run("sh", "-c", "echo 1000 >/proc/sys/kernel/ns_last_pid")
        jvm("Heap.linger", 4)

    jvm = Puppet(host.start("unshare", "--pid", "--fork", *puppet_command("-XX:+UseSerialGC"), ready="ready"))
    with host.recording("-p", "Puppet", "-F", 0, "--alloc=64k", "-o", output):
        run_threads()
        time.sleep(4)
        run_threads()
    threads = {event.thread for event in load(output).events(ALLOCATION) if event.thread.name == "lingering"}
    assert len(threads) >= 8 and all(thread.tid for thread in threads)


@pytest.mark.parametrize("by", ["pod", "id"])
def test_pods_and_containers_are_found_from_inside_a_cgroup_namespace(host, output, by):
    programs = {name: busy(name) for name in ("chosen", "neighbour")}
    own, cart, other = host.pod("weft", "weft", "weft"), host.pod("shop", "cart"), host.pod("test", "cart", "tool")
    target = {
        "pod": ("--pod", "shop/cart"),
        "id": ("--container", f"containerd://{cart.container_id[:12]}"),
    }[by]
    host.start(programs["neighbour"], cgroup=other.cgroup, ready="ready")
    with host.recording(*target, "-F", HZ, "-o", output, prefix=(*joining(own.cgroup), "unshare", "--cgroup")):
        host.run(programs["chosen"], WORK_MS, cgroup=cart.cgroup)

    work = work_by_process(output, *programs)
    process = only_process(work["chosen"])
    assert (process.namespace, process.pod, process.container) == ("shop", "cart", "app")
    assert not work["neighbour"]


def runc_bundle(directory, command, cgroup):
    """This machine's programs under a read-only root, for an ordinary user."""
    (directory / "rootfs").mkdir(parents=True)
    for name in ("lib", "lib64"):
        (directory / "rootfs" / name).symlink_to(f"usr/{name}")
    subprocess.run(["runc", "spec"], cwd=directory, check=True)
    config = json.loads((directory / "config.json").read_text())
    *jvm, classes, main_class = map(str, command)
    config["process"] |= {"terminal": False, "args": [*jvm, "/app", main_class], "user": {"uid": 1000, "gid": 1000}}
    config["linux"]["cgroupsPath"] = cgroup
    config["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmp", "options": ["noexec"]})
    for source, destination in (("/usr", "/usr"), ("/etc", "/etc"), (classes, "/app")):
        config["mounts"].append({"destination": destination, "source": source, "options": ["rbind", "ro"]})
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def test_a_runc_container_that_starts_later_is_recorded_by_its_name(host, output, tmp_path):
    container_id = secrets.token_hex(32)
    bundle = runc_bundle(tmp_path / "bundle", service("Cart"), f"weft-test-{container_id}")
    host.write(f"/var/lib/docker/containers/{container_id}/config.v2.json", '{"Name": "/cart"}')
    runc = ("runc", "--root", tmp_path / "runc")

    def wanted_samples():
        so_far, data = output.with_name("so-far.jfr"), output.read_bytes()
        so_far.write_bytes(data[: int.from_bytes(data[8:16])])  # without a flush that is under way
        return data and sum("Cart.addItems" in each.names for each in load(so_far).events(ALLOCATION)) > 100

    try:
        with host.recording("--container", "cart", "-F", HZ, "--alloc=64k", "-o", output):
            host.start(*runc, "run", "--bundle", bundle, container_id, ready="ready")
            wait_for(wanted_samples, "allocations")
    finally:
        host.run(*runc, "delete", "--force", container_id)

    recording = load(output)
    mixed = [each for each in recording.events("jdk.ExecutionSample") if "Cart.readPrices" in each.names]
    assert any(sample.stack[0].kind == "Kernel" for sample in mixed)
    assert {(each.process.name, each.process.container, each.process.containerId) for each in mixed} == {
        ("Cart", "cart", container_id)
    }


@pytest.mark.parametrize(
    ("option", "value", "advice"),
    [
        ("--pod", "cart", "write default/cart"),
        ("--pod", "shop/cart/app", "NAMESPACE/NAME"),
        ("--container", "", "neither a container's name nor its id"),
        ("--cgroup", "/weft-test-absent", "there is no cgroup"),
        ("--cgroup", "/tmp", "there is no cgroup"),
    ],
)
def test_a_malformed_target_is_refused(host, output, option, value, advice):
    result = host.weft("record", option, value, "-o", output, status=None)
    assert result.returncode > 0 and advice in result.stderr
    assert not output.exists()
