"""A command that cannot write all of its output leaves the old file as it was."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.recording import load
from harness.running import weft
from harness.tools import WEFT

OLD = Path(__file__).with_name("formats") / "1"
RECORDING = OLD / "recording.jfr"
COMMANDS = {
    "report": (["report", RECORDING], "a.html"),
    "diff": (["diff", RECORDING, RECORDING], "a.html"),
    "dump": (["dump", "--repository", OLD / "repository"], "a.jfr"),
    "dump to a report": (["dump", "--repository", OLD / "repository"], "a.html"),
    "record": (["record", "-p", os.getpid(), "-d", 0.1], "a.jfr"),
    "record to a report": (["record", "-F", 999, "--wall", "-p", os.getpid(), "-d", 0.2], "a.html"),
}


def in_own_mounts(directory, script, arguments):
    """Runs a script in which "$@" is weft with those arguments."""
    command = ["unshare", "--mount", "sh", "-ec", script, "-", WEFT, *map(str, arguments)]
    return subprocess.run(
        command, cwd=directory, capture_output=True, text=True, env={**os.environ, "TMPDIR": directory}
    )


@pytest.mark.parametrize("old", ["plain", "hard link", "none"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk(tmp_path, command, old):
    arguments, name = COMMANDS[command]
    make = {"plain": f"echo precious >{name}", "hard link": f"echo precious >b; ln b {name}", "none": ":"}[old]
    room = 0 if command == "record" else 4096  # a short recording would fit into that and the old file's page
    script = f"""mkdir disk; mount -t tmpfs -o size=16k none disk; cd disk; {make}
        cat /dev/zero >filler || truncate -s -{room} filler
        "$@" -o {name} || cp -r . ../after"""
    assert "No space left on device" in in_own_mounts(tmp_path, script, arguments).stderr.splitlines()[-1]
    left = {path.name: path.read_text() for path in (tmp_path / "after").iterdir() if path.name not in ("filler", "b")}
    assert left == ({} if old == "none" else {name: "precious\n"})


@pytest.mark.parametrize("old_size", [10, 10**6])
@pytest.mark.parametrize("make", ["ln -s real", "ln real", "touch a.jfr; mount --bind real"])
def test_the_file_behind_a_link_or_a_mount_gets_the_content_and_keeps_its_owner(tmp_path, make, old_size):
    real = tmp_path / "real"
    real.write_bytes(b"x" * old_size)
    os.chown(real, 4242, 4343)
    result = in_own_mounts(tmp_path, f'{make} a.jfr; "$@" -o a.jfr', COMMANDS["record"][0])
    assert result.returncode == 0, result.stderr
    assert load(real).settings["cpu interval"] and "Incomplete" not in weft("report", real).stdout
    assert (real.stat().st_uid, real.stat().st_gid, real.stat().st_mode & 0o777) == (4242, 4343, 0o600)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jfr", "real"]
