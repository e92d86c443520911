"""Jobs from tests/e2e/guest_jobs, on one of Debian's kernels in QEMU."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from harness.tools import BUILD, ROOT, WEFT


@contextlib.contextmanager
def shared_directory():
    """A directory that a guest can write to."""
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        yield Path(directory)


def in_guest(job, *arguments, kernel="6.1", options=()):
    """The job's first argument is weft. `options` are those of scripts/guest."""
    command = [ROOT / "scripts" / "guest", "--kernel", kernel, *options, "--"]
    command += [ROOT / "tests" / "e2e" / "guest_jobs" / job, WEFT, *arguments]
    subprocess.run([str(word) for word in command], check=True)
