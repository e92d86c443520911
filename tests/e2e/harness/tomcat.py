"""Debian's Tomcat with its example servlets, on loopback, and wrk to load it."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

from harness.running import started, wait_for
from harness.tools import jdk_home

HOME = Path("/usr/share/tomcat10")
SERVER_XML = """<Server port="-1">
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="0" protocol="HTTP/1.1" maxKeepAliveRequests="-1"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps" autoDeploy="false">
        <Context path="/examples" docBase="/usr/share/tomcat10-examples/examples">
          <JarScanner scanClassPath="false"/>
        </Context>
      </Host>
    </Engine>
  </Service>
</Server>
"""


@contextlib.contextmanager
def tomcat(directory, jdk=17, flags=(), prefix=()):
    """Yields `.pid`, `.process` and `.url`, of a servlet, once it serves. Tomcat 10 needs JDK 11 or later."""
    base = Path(directory) / "tomcat"
    shutil.rmtree(base, ignore_errors=True)
    shutil.copytree(HOME / "skel", base)
    for name in ("logs", "temp", "webapps"):
        (base / name).mkdir(exist_ok=True)
    (base / "conf" / "server.xml").write_text(SERVER_XML)
    environment = {
        **os.environ,
        "JAVA_HOME": str(jdk_home(jdk)),
        "CATALINA_HOME": str(HOME),
        "CATALINA_BASE": str(base),
        "CATALINA_OPTS": " ".join(["-Xmx256m", *map(str, flags)]),
    }
    log = base / "logs" / "console"
    with (
        log.open("w") as console,
        started(*prefix, HOME / "bin" / "catalina.sh", "run", env=environment, stdout=console, stderr=console) as run,
    ):
        wait_for(lambda: "Server startup in" in log.read_text() or run.poll() is not None, "Tomcat", timeout=180)
        port = re.search(r"http-nio-127\.0\.0\.1-auto-1-(\d+)", log.read_text())
        assert port, log.read_text()
        examples = f"http://127.0.0.1:{port[1]}/examples"
        url = f"{examples}/servlets/servlet/RequestInfoExample"
        yield SimpleNamespace(pid=run.pid, process=run, url=url, examples=examples)


def _wrk(url, seconds, connections):
    return ["wrk", "--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--latency", url]


def load_beside(url, seconds=120, connections=8):
    """Loads the server for the length of a with block, and at most `seconds`."""
    return started(*_wrk(url, seconds, connections))


def load_for(url, seconds, connections=8):
    """Returns requests a second, and the 99th percentile of latency in seconds."""
    output = subprocess.run(_wrk(url, seconds, connections), check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in output, output
    latency, unit = re.search(r"99%\s+([\d.]+)(\w+)", output).groups()
    return float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1]), float(latency) * {"us": 1e-6, "ms": 1e-3, "s": 1}[
        unit
    ]
