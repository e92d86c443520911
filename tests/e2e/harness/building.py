"""Builds workloads on demand, once for each version of their sources, safely beside other test processes."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from harness.tools import BUILD, ROOT, TOOLS, WORKLOADS, jdk_home, jdk_tool


def built(name, sources, make, recipe=()):
    """Returns a directory that `make(directory)` has filled. `recipe` is whatever else the result depends on."""
    digest = hashlib.sha256(repr(recipe).encode())
    for source in sources:
        digest.update(Path(source).read_bytes())
    directory = BUILD / "workloads" / f"{name}-{digest.hexdigest()[:12]}"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".done").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            (directory / ".done").touch()
    return directory


def java_classes(*names, release=8, classpath=()):
    """Compiles files named from tests/workloads, and returns the directory for the class path."""
    sources = [WORKLOADS / name for name in names]
    command = [jdk_tool("javac", 17 if release <= 17 else 25), "-J-XX:TieredStopAtLevel=1", "-g", "-nowarn"]
    command += ["-encoding", "UTF-8", "--release", str(release)]
    if classpath:
        command += ["-cp", ":".join(map(str, classpath))]
    return built(
        sources[0].stem, sources, lambda out: subprocess.run([*command, "-d", out, *sources], check=True), command
    )


def native(output, *names, flags=(), compiler="gcc"):
    """Compiles C or C++ named from tests/workloads without frame pointers: a library if `output` ends in .so."""
    sources = [WORKLOADS / name for name in names]
    include = jdk_home(17) / "include"
    command = [compiler, "-O2", "-g", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
    command += ["-isystem", include, "-isystem", include / "linux", *sources, "-pthread", *flags]
    if output.endswith(".so"):
        command += ["-shared", "-fPIC"]
    directory = built(output, sources, lambda out: subprocess.run([*command, "-o", out / output], check=True), command)
    return directory / output


def go_program(name):
    """Builds the Go module tests/e2e/NAME."""
    sources = ROOT / "tests" / "e2e" / name

    def build(directory):
        command = [TOOLS / "go" / "bin" / "go", "build", "-buildvcs=false", "-o", directory / name]
        subprocess.run(command, cwd=sources, env={**os.environ, "CGO_ENABLED": "0"}, check=True)

    return built(name, sorted(sources.iterdir()), build) / name
