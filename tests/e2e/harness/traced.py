"""JVMs under OpenTelemetry's SDK or its stock agent. Neither exports anything, nor asks a cloud who it is."""

import contextlib
import re
import secrets
import urllib.request
from types import SimpleNamespace

from harness.applications import spring_boot_classpath
from harness.building import java_classes
from harness.running import read_until, started
from harness.tools import jar, java


def ids_of(event):
    """Trace, span and local root, as hexadecimal digits; or None."""
    hi, lo, span, root = (
        each % 2**64 for each in (event.traceIdHi, event.traceIdLo, event.spanId, event.localRootSpanId)
    )
    return (f"{hi:016x}{lo:016x}", f"{span:016x}", f"{root:016x}" if root else None) if hi or lo or span else None


def labels_of(event):
    return dict(label.split("=", 1) for label in (event.labels or "").splitlines())


def sdk_jars():
    return [jar(f"opentelemetry-{name}") for name in ("api", "common", "context", "sdk-common", "sdk-trace")]


def agent_flags():
    """The agent is installed by `scripts/setup long`."""
    settings = [f"{signal}.exporter=none" for signal in ("traces", "metrics", "logs")]
    settings += [f"resource.providers.{cloud}.enabled=false" for cloud in ("aws", "azure", "cloudfoundry", "gcp")]
    settings += ["java.enabled.resource.providers=io.opentelemetry.sdk.autoconfigure.EnvironmentResourceProvider"]
    return [f"-javaagent:{jar('opentelemetry-javaagent')}", *(f"-Dotel.{setting}" for setting in settings)]


def traced_command(table, jdk=17, flags=(), source="sdk", threads="platform", first=()):
    """For spans/Traced.java, which prints "ready". `first` goes at the start of the class path."""
    classes = java_classes("spans/Traced.java", classpath=sdk_jars())
    classpath = ":".join(map(str, [*first, classes, *sdk_jars()]))
    flags = [*flags, *(agent_flags() if source == "agent" else ())]
    return [java(jdk), "-Xmx96m", *flags, "-cp", classpath, "Traced", source, threads, table]


@contextlib.contextmanager
def spring_boot(jdk=21, flags=(), start=started):
    """spans/Checkout.java under the agent, on loopback. `start` is such as a sandbox's.

    Yields `.process`, `.pid`, `.url`, `.get(path)`, which makes a request in a new trace and returns that trace's id,
    and `.check_out()`, which requests /slow without a traceparent, and returns the trace and span id that it logged.
    """
    options = [
        "--server.address=127.0.0.1",
        "--server.port=0",
        "--logging.pattern.console=%X{trace_id} %X{span_id} %m%n",
    ]
    classpath = spring_boot_classpath("spans/Checkout.java")
    command = [java(jdk), "-Xmx256m", "-XX:TieredStopAtLevel=1", *flags, *agent_flags(), "-cp", classpath]
    with contextlib.ExitStack() as stack:
        process = start(*command, "checkout.Checkout", *options)
        process = stack.enter_context(process) if start is started else process
        url = "http://127.0.0.1:" + re.search(r"on port (\d+)", read_until(process.stdout, "Started Checkout"))[1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(path):
            trace = secrets.token_hex(16)
            headers = {"traceparent": f"00-{trace}-{secrets.token_hex(8)}-01"}
            opener.open(urllib.request.Request(url + path, headers=headers), timeout=120).read()
            if path == "/slow":
                assert trace in read_until(process.stdout, "checking out")
            return trace

        def check_out():
            opener.open(url + "/slow", timeout=120).read()
            return re.search(r"(\w{32}) (\w{16}) checking out", read_until(process.stdout, "checking out")).groups()

        yield SimpleNamespace(process=process, pid=process.pid, url=url, get=get, check_out=check_out)
