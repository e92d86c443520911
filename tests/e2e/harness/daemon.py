"""Runs `weft daemon` in a sandbox, and reaches it over loopback."""

import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from harness.recording import load
from harness.running import wait_for
from harness.scripted import EPOCH, SECOND, line, scripted
from harness.tools import WEFT


def parse_metrics(text):
    """Values by name, or by (name, value of the one label)."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(each.name, *each.labels.values()) if each.labels else each.name: each.value for each in samples}


class Incident(NamedTuple):
    id: str
    time: str
    recorded: str
    cause: str
    jvm: str


def parse_incidents(text):
    return [Incident(*re.split("  +", row.strip())) for row in text.splitlines()[1:]]


class Daemon:
    """A daemon that has started sampling. By default its repository is the sandbox's /var/lib/weft."""

    def __init__(self, host, directory, *arguments, prefix=(), **options):
        self._host, self._directory = host, directory
        with tempfile.NamedTemporaryFile(dir=directory, prefix="daemon-", suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = host.start(*prefix, WEFT, "daemon", "--listen", "0", *arguments, stderr=log, **options)
        self.wait_for_log("weft: recording")
        self.url = re.search(r"http://[\d.:]+(?=/metrics)", self.log)[0]

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log or self.process.poll() is not None, repr(text))
        assert text in self.log, self.log

    def get(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path, timeout=30) as answer:
            return answer.read().decode()

    def metric(self, name, *label):
        return parse_metrics(self.get("/metrics")).get((name, *label) if label else name, 0)

    def wait_for_more(self, amount, name, *label):
        goal = wait_for(lambda: self.get("/metrics"), "metrics") and self.metric(name, *label) + amount
        wait_for(lambda: self.metric(name, *label) >= goal, f"{name}{label} to reach {goal}:\n{self.log}", timeout=120)

    def wait_for_samples(self, count, event="cpu"):
        """Waits until `count` more samples are in the repository."""
        self.wait_for_more(count, "weft_samples_total", event)
        self.wait_for_more(1, "weft_repository_bytes")

    def wait_for_a_flush(self):
        """A dump fails until some process's events are in the repository."""
        output = self._directory / "dump.jfr"
        wait_for(lambda: self._host.weft("dump", "-o", output, status=None).returncode == 0, "a first flush")

    def dump(self, *arguments):
        output = self._directory / "dump.jfr"
        self._host.weft("dump", *arguments, "-o", output)
        return load(output)

    def incidents(self, *arguments):
        return parse_incidents(self._host.weft("dump", "--incidents", *arguments).stdout)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(timeout=60) == 0, self.log


def make_certificate(directory, name):
    """Makes a self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -addext subjectAltName=IP:127.0.0.1"
    names = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    return certificate, key


def unsent_repository(directory, cursor_file, *chunks):
    """The options for a daemon that takes over these chunks, each a list of script lines. They are years old."""
    repository = directory / "repository"
    repository.mkdir(mode=0o700)
    lines = [each for i, chunk in enumerate(chunks) for each in (*chunk, line("chunk", time=(i + 1) * SECOND))]
    data = scripted(directory / "old.jfr", lines).read_bytes()
    for i in range(len(chunks)):
        size = int.from_bytes(data[8:16], "big")
        (repository / f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(EPOCH // SECOND + i))}.000000000Z.jfr").write_bytes(
            data[:size]
        )
        data = data[size:]
    (repository / cursor_file).write_text(f"{1:020} {2**64 - 1:020}\n")
    return "--repository", repository, "--max-age", "36500d"
