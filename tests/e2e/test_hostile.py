"""Targets that lie. Scene.recording checks in each test that weft lives, ends when told, stays small, keeps out of
what lies outside their roots, prints no control character, and has whole stacks of a program that starts meanwhile."""

import os
import random
import re
import shutil
import struct
import subprocess
from functools import partial
from pathlib import Path

import pytest

from harness.building import native
from harness.daemon import Daemon
from harness.hostile import CONTROLS, OUTSIDE, hostile_scene
from harness.running import wait_for
from harness.sandbox import service

ESCAPES = "\033]0;owned\a\033[2J\r\x9b2J"
IMPOSTORS_METHOD = f"Impostor{ESCAPES}.run"


@pytest.fixture
def scene(tmp_path):
    with hostile_scene(tmp_path) as made:
        yield made


def test_garbage_and_cyclic_vmstructs(scene):
    sound = scene.impostor("sound")
    liars = [scene.impostor(act) for act in ("garbage-tables", "garbage-objects", "cyclic-tables", "cyclic-objects")]
    liars += [scene.impostor("garbage-offsets", seed) for seed in range(3)]
    with scene.recording():
        pass
    assert IMPOSTORS_METHOD in scene.frames_of(sound)
    assert all(scene.frames_of(liar) for liar in liars)


def test_a_jvm_whose_every_frame_is_dear_gets_only_its_share(scene):
    costly = scene.impostor("costly")
    with scene.recording():
        wait_for(lambda: b"too costly" in scene.output.read_bytes(), "its credit to run out")
    assert "[broken: too costly to read]" in scene.frames_of(costly)


def test_mappings_without_end(scene):
    scene.impostor("churns")
    with scene.recording():
        # Of the mappings that weft keeps, present and past, every second has a file.
        assert len(os.listdir(f"/proc/{scene.weft.pid}/fd")) < 12_000


def test_memory_that_never_answers_holds_up_nobody_else(scene):
    withholders = [scene.impostor("withholds") for _ in range(3)]
    with scene.recording():
        tasks = Path(f"/proc/{scene.weft.pid}/task")
        wait_for(lambda: sum("userfault" in path.read_text() for path in tasks.glob("*/wchan")) == 3, "three reads")
    assert all("[broken: memory too slow to read]" in scene.frames_of(process) for process in withholders)


def test_an_agents_ring_that_is_scribbled_on_resized_or_flooded(scene):
    acts = {act: scene.impostor(act) for act in ("scribbles", "grows", "shrinks", "gives-up", "floods")}
    os.mkfifo(acts["shrinks"].root / "planted")
    honest = scene.host.start(*service("Cart"), ready="ready")
    with scene.recording("--alloc=64k", "--live", "--chunk=1s"):
        for act in "scribbles", "grows":
            scene.wait_for_log(f"pid {acts[act].inner_pid}: no agent: what it sent is malformed")
        scene.wait_for_log(f"pid {acts['shrinks'].inner_pid}: no agent: cannot connect")
        scene.wait_for_log(f"pid {acts['gives-up'].inner_pid}: .* starts afresh")
        acts["floods"].kill()
    assert scene.log.count("starts afresh") == 1
    allocators = {event.process.pid for event in scene.recorded.events("jdk.ObjectAllocationSample")}
    assert allocators == {honest.inner_pid, acts["floods"].inner_pid}


def library():
    flags = "-nostdlib", "-Wl,--build-id=0xc0ffee5eed,-z,max-page-size=4096"
    return native("hollow.so", "hostile/hollow.c", flags=flags)


def patched(change, size=0):
    """`change(image, offsets of the program headers, offsets of the section headers)`."""

    def write(path):
        image = bytearray(library().read_bytes())
        segments, sections, segment_count, section_count = struct.unpack_from("<32xQQ8xH2xH", image)
        change(
            image, [segments + 56 * i for i in range(segment_count)], range(sections, len(image), 64)[:section_count]
        )
        path.write_bytes(image)
        os.truncate(path, max(size, len(image)))

    return {"lib.so": write}


def test_malformed_huge_and_truncated_elf_files(scene):
    def endless(image, segments, sections):
        for at in (*segments, *sections):
            if struct.unpack_from("<I", image, at + 4)[0] != 3:  # a string table of that size would hide the others
                struct.pack_into("<Q", image, at + 32, 1 << 39)

    def linked_to_themselves(image, _, sections):
        for index, at in enumerate(sections):
            struct.pack_into("<I12xQ", image, at + 40, index, 0)

    def countless(image, *_):
        struct.pack_into("<H2xHH", image, 56, 0xFFFF, 0xFFFF, 0xFFFF)

    def noisy(image, segments, sections):
        dice = random.Random(1)
        for _ in range(len(image) // 20):
            image[dice.randrange(segments[-1], len(image))] = dice.randrange(256)

    sound = scene.impostor("maps", "/lib.so", files=patched(lambda *_: None))
    changes = patched(endless, 1 << 40), patched(endless), *map(patched, (linked_to_themselves, countless))
    liars = [scene.impostor("maps", "/lib.so", files=files) for files in changes]
    liars.append(scene.impostor("truncates", "/lib.so", files=patched(lambda *_: None)))
    garbled = scene.impostor("maps", "/lib.so", files=patched(noisy))
    with scene.recording():
        pass
    assert "inner_work" in scene.frames_of(sound)
    assert all(any(re.match(r"inner_work|lib.so\+0x", name) for name in scene.frames_of(liar)) for liar in liars)
    # Noise can spell the function's name in any way.
    samples = scene.recorded.events("jdk.ExecutionSample")
    assert any(event.stack[0].type == "lib.so" for event in samples if event.process.pid == garbled.inner_pid)


@pytest.mark.long
def test_hundreds_of_files_that_are_slow_to_load_do_not_keep_the_others_waiting(scene):
    def write_huge(path):
        shutil.copy(library(), path)
        os.truncate(path, 1 << 28)

    def write_without_build_id(path):
        """So that only the checksum of the whole debug file can tell that it does not match."""
        changes = "--remove-section=.note.gnu.build-id", f"--add-gnu-debuglink={library()}"
        subprocess.run(["objcopy", *changes, library(), path], check=True)

    scene.impostor("copies", "/lib.so", files={"lib.so": write_without_build_id, library().name: write_huge})
    with scene.recording():
        scene.wait_for_log("does not match")
    assert scene.log.count("does not match") < 200  # of the 400 that it had run before the bystander started


def traps(scene, decoy):
    """Ways to plant something at a path. `decoy` makes what a link leads to, if it is followed out of the root."""

    def link(prefix):
        def plant(path):
            decoy(scene.outside / "room" / path.name)
            path.symlink_to(f"{prefix}{OUTSIDE}/door/{path.name}")

        return plant

    def linked_directory(path):
        decoy(scene.outside / "room" / path.name)
        path.parent.rmdir()
        path.parent.symlink_to(f"{OUTSIDE}/door")

    return link(""), link("../" * 16), os.mkfifo, linked_directory


def test_links_and_fifos_at_the_perf_map_and_at_debug_files(scene, tmp_path):
    debug, stripped = tmp_path / "lib.debug", tmp_path / "lib.so"
    subprocess.run(["objcopy", "--only-keep-debug", library(), debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", library(), stripped], check=True)
    perf_map = "1 ffffffff nothing\n"

    def write_map(path):
        path.write_text(perf_map)

    write_debug = partial(shutil.copy, debug)
    generators, mappers = [], []
    for plant_map, plant_debug in zip(
        (write_map, *traps(scene, write_map)), (write_debug, *traps(scene, write_debug)), strict=True
    ):
        generators.append(process := scene.impostor("generates"))
        perf_map = f"{process.said.split()[0]} 100 from_the_map\n"
        plant_map(process.root / f"tmp/perf-{process.inner_pid}.map")

        mappers.append(process := scene.impostor("maps", "/lib.so", files={"lib.so": partial(shutil.copy, stripped)}))
        for place in "usr/lib/debug/.build-id/c0/ffee5eed.debug", f"{process.root_path[1:]}/lib.debug":
            (process.root / place).parent.mkdir(parents=True)
            plant_debug(process.root / place)

    with scene.recording():
        pass
    only_the_first = [True, False, False, False, False]
    assert ["from_the_map" in scene.frames_of(process) for process in generators] == only_the_first
    assert ["inner_work" in scene.frames_of(process) for process in mappers] == only_the_first
    assert all("[generated code]" in scene.frames_of(process) for process in generators[1:])


def test_links_and_fifos_at_the_attach_socket_and_its_trigger(scene):
    refused = {}
    *at_a_file, at_the_directory = traps(scene, Path.touch)
    for plant in at_a_file:
        for place in "tmp/.java_pid{}", "tmp/.attach_pid{}", ".attach_pid{}":
            process = scene.impostor("invites")
            plant(path := process.root / place.format(process.inner_pid))
            os.utime(path, (0, 0), follow_symlinks=False)  # or else weft would wait for the tool that made it
            plant(process.root / "planted")  # where the socket should be, after the signal
            is_link_in_cwd = path.parent == process.root and path.is_symlink()
            refused[process.inner_pid] = "a stale .attach_pid" if is_link_in_cwd else "cannot connect"
    process = scene.impostor("invites")
    at_the_directory(process.root / f"tmp/.java_pid{process.inner_pid}")
    refused[process.inner_pid] = "it has no writable /tmp"
    babbler = scene.impostor("babbles")
    refused[babbler.inner_pid] = r"it would not load the agent: \\x1b]0;owned"
    honest = scene.host.start(*service("Cart"), ready="ready")

    with scene.recording("--verbose", "--alloc=64k"):
        for pid, finding in refused.items():
            scene.wait_for_log(f"pid {pid}: no agent: {finding}")
        scene.wait_for_log(f"pid {honest.inner_pid}: the agent is running")
    assert not list(babbler.root.parent.glob("root-*/tmp/.weft-*"))
    assert {event.process.pid for event in scene.recorded.events("jdk.ObjectAllocationSample")} == {honest.inner_pid}


@pytest.mark.long
def test_sockets_that_never_answer_only_delay_the_others(scene):
    silent = [scene.impostor("keeps-silent") for _ in range(5)]
    honest = scene.host.start(*service("Cart"), ready="ready")
    with scene.recording("--verbose", "--alloc=64k"):
        scene.wait_for_log(f"pid {silent[0].inner_pid}: no agent: it does not answer")
        scene.wait_for_log(f"pid {honest.inner_pid}: the agent is running")


def test_escapes_in_names_stay_text_in_every_command(scene, tmp_path):
    impostor = scene.impostor("sound")
    daemon = Daemon(scene.host, tmp_path, "--verbose")
    with scene.recording("--verbose", "--wall", "--offcpu"):
        daemon.wait_for_samples(1)
    printed = [daemon.get("/metrics")]
    for command in (
        ("doctor", impostor.inner_pid),
        ("record", "-p", impostor.inner_pid, "-d", "0.1", "-o", tmp_path / "one.txt"),
        ("dump", "-o", tmp_path / "dump.jfr"),
        ("report", "--threads", "--idle", scene.output),
        ("report", "--threads", "--format=collapsed", scene.output),
        ("report", "--threads", "--format=html", scene.output),
        ("diff", "--threads", tmp_path / "dump.jfr", scene.output),
    ):
        result = scene.host.weft(*command, text=False, status=None if command[0] == "doctor" else 0)
        printed.append((result.stdout + result.stderr).decode())
    daemon.stop()
    printed += daemon.log, (tmp_path / "one.txt").read_bytes().decode()
    assert [text for text in printed if CONTROLS.search(text)] == []
    assert r"\x1b[2J" in printed[1] and r"Impostor\x1b]0;owned\x07" in printed[4]
