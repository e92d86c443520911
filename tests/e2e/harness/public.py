"""For running weft and a JVM as a user without privilege, to whom the checkout may be closed."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.puppet import puppet_classes
from harness.tools import WEFT, java

NOBODY = "setpriv", "--reuid=54321", "--regid=54322", "--clear-groups"


@contextlib.contextmanager
def public_directory():
    """A directory that any user can use, with weft and the puppet's classes in it."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory = Path(name)
        shutil.copytree(puppet_classes(), directory / "classes")
        shutil.copy(WEFT, directory / "weft")
        subprocess.run(["chmod", "-R", "a+rX", directory], check=True)
        directory.chmod(0o777)
        yield directory


def public_command(directory, *flags):
    return [java(), "-XX:TieredStopAtLevel=1", *flags, "-cp", directory / "classes", "Puppet"]
