"""Builds for arm64, and runs shell commands in an arm64 guest."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from harness.building import native
from harness.tools import BUILD, ROOT, TOOLS

SYSROOT = TOOLS / "arm64" / "sysroot"


@functools.cache
def cross_build(*targets):
    subprocess.run([ROOT / "scripts" / "cross", "--silent", f"-j{os.cpu_count()}", *targets], check=True)


def cross_compile(output, *names, flags=(), compiler="aarch64-linux-gnu-gcc"):
    """Like building.native, for arm64 and with signed return addresses."""
    cross_build()
    flags = [f"--sysroot={SYSROOT}", "-mbranch-protection=standard", *flags]
    return native(output, *names, flags=flags, compiler=compiler)


def run_in_guest(script, *options):
    """Runs a script in an empty directory, with weft on its path, and returns the directory. It lasts until the
    next `make clean`, since a guest is slow to run again. `options` are those of scripts/guest."""
    cross_build()
    directory = Path(tempfile.mkdtemp(prefix="job.", dir=BUILD / "arm64"))
    command = ["env", "-C", directory, f"PATH={BUILD}/arm64:/usr/sbin:/usr/bin", "bash", "-euxc", script]
    subprocess.run([ROOT / "scripts" / "guest", "--arch", "arm64", *options, "--", *command], check=True)
    return directory
