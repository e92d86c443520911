"""What the writer makes, as the readers of other tools see it."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from harness.recording import assert_chunks_stand_alone, assert_readers_agree, convert, jfr_tool, load, split_chunks
from harness.running import started, wait_for
from harness.scripted import EPOCH, INTERVALS, MS, SECOND, every_kind, line, scripted, tool

TWO_CHUNKS = [*every_kind(), line("flush"), line("flush"), line("chunk"), *INTERVALS, *every_kind(SECOND)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return scripted(tmp_path_factory.mktemp("writing") / "all.jfr", TWO_CHUNKS)


@pytest.mark.parametrize("jdk", [17, *(pytest.param(jdk, marks=pytest.mark.long) for jdk in (11, 21, 25))])
def test_four_readers_agree(path, jdk):
    recording = assert_readers_agree(path, jdk)
    assert recording.chunks == 2
    assert recording.counts["jdk.ExecutionSample"] == 10
    assert recording.counts["profiler.LiveObject"] == 2


def test_each_chunk_stands_alone_and_keeps_every_field(path, tmp_path):
    chunk = assert_chunks_stand_alone(path, tmp_path)[1]
    samples = chunk.events("jdk.ExecutionSample")
    assert samples[0].startTime == EPOCH + SECOND + 50 * MS
    kinds = ["Kernel", "Native", "Native", "C1 compiled", "Interpreted", "JIT compiled"]
    assert [frame.kind for frame in samples[0].stack] == kinds
    assert samples[0].stack[3][:5] == ("shop/Journal", "append", "()V", 7, 3)
    assert samples[3].thread.name == "wörker 🧵"
    assert samples[3].thread.process == (200, EPOCH, "Shop", None, "app", "shop-1", "prod", None)

    kept = chunk.events("jdk.OldObjectSample")[0]
    assert (kept.weight, kept.collections, kept.objectSize, kept.allocationTime) == (4096, 3, 24, EPOCH + 5)
    assert kept.object.referrer.array.index == 3
    assert kept.object.referrer.object.referrer.field.name == "elementData"
    assert kept.root.system == "Class Loader Data"
    assert [
        (park.timeout, park.previousOwner and park.previousOwner.name) for park in chunk.events("jdk.ThreadPark")
    ] == [
        (SECOND, "holder"),
        (None, None),
    ]
    wait = chunk.events("weft.OffCpu")[0]
    assert (wait.duration, wait.weight, wait.systemCall, wait.file) == (12 * MS, 24 * MS, "write", "/j.log")
    assert chunk.losses == {"samples dropped: the ring was full": 5}
    assert chunk.settings["cpu interval"] == str(10 * MS)


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("hot-methods", "vfs_write"),
        ("memory-leaks-by-site", "shop.Cart.copy"),
        pytest.param("allocation-by-site", "shop.Cart.copy", marks=pytest.mark.long),
        pytest.param("contention-by-site", "30.0 ms", marks=pytest.mark.long),
        pytest.param("gc-pauses", "Total Pause Time: 8.00 ms", marks=pytest.mark.long),
    ],
)
def test_jfr_view(path, view, expected):
    assert expected in jfr_tool("view", view, path, jdk=25)


def test_a_method_stays_one_method_across_lines_and_chunks(tmp_path):
    samples = [line("cpu", f"shop/Server.handle:20;shop/Cart.total:{n + 1}", time=n * MS) for n in range(300)]
    later = line("cpu", "shop/Server.handle:20;shop/Cart.total:7", time=400 * MS)
    path = scripted(tmp_path / "common.jfr", [*samples, line("chunk"), *INTERVALS, later])
    assert_readers_agree(path)
    chunks = assert_chunks_stand_alone(path, tmp_path)
    stacks = [sample.names for chunk in chunks for sample in chunk.events("jdk.ExecutionSample")]
    assert stacks == [("shop/Server.handle", "shop/Cart.total")] * 301
    for jdk in (21, 25):
        rows = [row.split() for row in jfr_tool("view", "hot-methods", path, jdk=jdk).splitlines() if "Cart" in row]
        assert rows == [["shop.Cart.total()", "301", "100.00%"]]


def test_the_converter_tells_cpu_from_wall_samples(path, tmp_path):
    stacks = convert(path, tmp_path / "cpu.collapsed", "--cpu").read_text().splitlines()
    assert sorted(int(stack.split()[-1]) for stack in stacks) == [2, 2, 6]
    assert any(stack.endswith(";write;vfs_write_[k] 6") for stack in stacks)


def write(output, lines, **options):
    return subprocess.run(
        [tool("write_recording"), output], input="".join(lines).encode(), capture_output=True, **options
    )


def test_a_pipe_gets_the_same_recording(path, tmp_path):
    piped = tmp_path / "piped.jfr"
    piped.write_bytes(write("-", [*INTERVALS, *TWO_CHUNKS], check=True).stdout)
    assert jfr_tool("print", "--json", piped) == jfr_tool("print", "--json", path)


def test_half_a_flush_is_undone_after_a_kill(tmp_path):
    path = tmp_path / "killed.jfr"
    with started(tool("write_recording"), path) as writer:
        writer.stdin.write("".join([*every_kind(), line("flush")]))
        writer.stdin.flush()
        # Once it reads again, the flush is over.
        wait_for(lambda: path.exists() and path.stat().st_size, "the first flush")
        wait_for(lambda: "pipe_read" in Path(f"/proc/{writer.pid}/wchan").read_text(), "the writer to wait")
        flushed = path.read_bytes()
        with path.open("ab") as file:
            file.write(b"the events of a flush whose header was never written")
        os.killpg(writer.pid, signal.SIGKILL)
    wait_for(lambda: path.read_bytes() == flushed, "the repair")
    assert load(path).counts["jdk.ExecutionSample"] == 5


def test_a_full_disk_leaves_a_valid_file(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    path = tmp_path / "full.jfr"
    result = write(path, [*every_kind(), line("flush")] * 100, preexec_fn=limit_file_size)
    assert result.returncode == 1
    assert f"cannot write {path}: File too large; raise" in result.stderr.decode()
    assert len(split_chunks(path, tmp_path)) == 1
    assert 5 < load(path).counts["weft.Loss"] < 100


def test_an_existing_file_is_kept_until_the_first_flush_and_then_private(tmp_path):
    path = tmp_path / "old.jfr"
    path.write_text("precious")
    with started(tool("write_recording"), path) as writer:
        wait_for(lambda: "pipe_read" in Path(f"/proc/{writer.pid}/wchan").read_text(), "the writer to wait")
    assert path.read_text() == "precious"
    # The killed writer's cleanup helper has the file's lock until it has finished.
    wait_for(lambda: b"another weft" not in write(path, every_kind()).stderr, "the file's lock")
    assert path.read_bytes().startswith(b"FLR\0")
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "words"), [("missing/x.jfr", "create its directory"), (".", "the name of a file")])
def test_an_unwritable_output_names_cause_and_remedy(tmp_path, name, words):
    result = write(tmp_path / name, [])
    assert result.returncode == 1
    assert words in result.stderr.decode()
