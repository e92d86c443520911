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
def public_folder():
    """A folder that any user can use, with weft and the puppet's classes in it."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        shutil.copytree(puppet_classes(), folder / "classes")
        shutil.copy(WEFT, folder / "weft")
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        folder.chmod(0o777)
        yield folder


def public_command(folder, *flags):
    return [java(), "-XX:TieredStopAtLevel=1", *flags, "-cp", folder / "classes", "Puppet"]
