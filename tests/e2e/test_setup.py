"""The installer of the tests' tools, with a stand-in for its library."""

import os
import subprocess
import sys

import pytest

from harness.tools import ROOT

# The real one crashes at shutdown only now and then, when one of its threads is late.
RATTLER = """
import atexit, os

class VirtualPackage:
    detect = list

async def solve(channels, specs, **options):
    if specs == ["unknown"]:
        raise LookupError("no such package")

async def install(records, **options):
    atexit.register(os.abort)
"""


@pytest.mark.parametrize(("spec", "status"), [("openjdk=8", 0), ("unknown", 1)])
def test_the_status_is_that_of_the_install_and_not_of_pythons_shutdown(tmp_path, spec, status):
    (tmp_path / "rattler.py").write_text(RATTLER)
    command = [sys.executable, ROOT / "scripts/conda_install.py", tmp_path / "prefix", spec]
    assert subprocess.run(command, env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=False).returncode == status
