"""A terminal for a command: tmux, on a socket of its own, so that its screen is read by a program that is not ours."""

import contextlib
import os
import re
import shlex
import subprocess

from harness.running import started, wait_for


class Terminal:
    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def expect(self, pattern):
        """Waits until the screen matches, and returns the match."""
        try:
            return wait_for(lambda: re.search(pattern, self.screen(), re.MULTILINE), repr(pattern))
        except AssertionError as failure:
            raise AssertionError(f"{failure}:\n{self.screen()}") from None

    def row_of(self, pattern):
        """The number of the line on which the screen matches."""
        match = self.expect(pattern)
        return match.string.count("\n", 0, match.start())


@contextlib.contextmanager
def terminal(directory, *command, size=(100, 40), start=started):
    """Runs the command in `directory`. Then the screen shows its status, and if the terminal's modes are back."""
    script = f'modes=$(stty -g); trap : INT; {shlex.join(map(str, command))}; echo "status $?"'
    script += '; [ "$(stty -g)" = "$modes" ] && echo "modes restored"; read -r _'
    session = Terminal(directory / "tmux.socket")
    environment = {**os.environ, "SHELL": "/bin/sh", "LC_ALL": "C.UTF-8"}
    with contextlib.ExitStack() as stack:
        server = start("tmux", "-u", "-D", "-f", "/dev/null", "-S", directory / "tmux.socket", env=environment)
        if start is started:
            stack.enter_context(server)
        wait_for((directory / "tmux.socket").exists, "tmux to start")
        session.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "-c", directory, script)
        yield session
