"""Starts weft and workloads, and ends them by pid."""

import contextlib
import os
import signal
import subprocess
import time

from harness.tools import WEFT


def weft(*arguments, status=0, timeout=120, prefix=(), **options):
    """Runs weft to its end, and checks its exit status unless that is None."""
    command = [str(word) for word in (*prefix, WEFT, *arguments)]
    options.setdefault("text", True)
    result = subprocess.run(command, capture_output=True, timeout=timeout, **options)
    assert status is None or result.returncode == status, f"{command} gave {result.returncode}:\n{result.stderr}"
    return result


@contextlib.contextmanager
def started(*command, ready=None, **options):
    """A process in a group of its own, killed on the way out. With `ready`, waits for a line that contains it."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen([str(word) for word in command], start_new_session=True, **options) as process:
        try:
            if ready:
                read_until(process.stdout, ready)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def recording(*arguments, prefix=()):
    """`weft record` for the length of a with block, which is entered once it samples. Its stderr is then in `.log`."""
    with started(*prefix, WEFT, "record", *arguments, stderr=subprocess.PIPE) as process:
        process.log = read_until(process.stderr, "weft: recording")
        yield process
        process.send_signal(signal.SIGINT)
        process.log += process.stderr.read()
        assert process.wait() == 0, process.log


def read_until(stream, text):
    """Returns all that was read, up to the end of the first line that contains `text`."""
    seen = ""
    for line in stream:
        seen += line
        if text in line:
            return seen
    raise AssertionError(f"the output ended without {text!r}:\n{seen}")


def wait_for(condition, what, timeout=60):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result
