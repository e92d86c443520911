"""Starts real applications from their packages, with every listener on loopback."""

import contextlib
import re
import socket
import subprocess
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.building import built, java_classes
from harness.running import read_until, started
from harness.tools import BUILD, TOOLS, WORKLOADS, jar, java


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextlib.contextmanager
def kafka_with_producers(*arguments, prefix=()):
    """Yields a broker to which tests/workloads/investigations/Orders.java sends, with these arguments."""
    kafka = *prefix, java(21), "-Xmx512m", "-cp", TOOLS / "kafka" / "*"
    clients, controller = free_address(), free_address()
    # The usual temporary directory may be in memory.
    with tempfile.TemporaryDirectory(dir=BUILD) as disk:
        settings = Path(disk) / "server.properties"
        settings.write_text(
            f"process.roles=broker,controller\nnode.id=1\nlog.dirs={disk}/logs\ncontroller.listener.names=CONTROLLER\n"
            f"controller.quorum.voters=1@{controller}\nlisteners=PLAINTEXT://{clients},CONTROLLER://{controller}\n"
        )
        subprocess.run([*kafka, "kafka.tools.StorageTool", "format", "-t", "weft", "-c", settings], check=True)
        with (
            started(*kafka, "kafka.Kafka", settings) as broker,
            started(*kafka, WORKLOADS / "investigations" / "Orders.java", clients, *arguments, ready="ready"),
        ):
            yield broker


def lucene_command(directory, *flags):
    lucene = jar("lucene-core")
    classes = java_classes("investigations/Indexer.java", release=17, classpath=[lucene])
    return [java(), "-XX:+UseParallelGC", *flags, "-cp", f"{classes}:{lucene}", "Indexer", directory]


def spring_boot_classpath(source):
    """Compiles a service of tests/workloads for JDK 21 and later."""
    pom = WORKLOADS / "investigations" / "orders" / "pom.xml"
    fetch = ["mvn", "--batch-mode", "--quiet", "--file", pom, "dependency:copy-dependencies"]
    jars = built("spring-boot", [pom], lambda out: subprocess.run([*fetch, f"-DoutputDirectory={out}"], check=True))
    jars = sorted(jars.glob("*.jar"))
    return ":".join(map(str, [java_classes(source, release=21, classpath=jars), *jars]))


def spring_boot_command(jdk, connections, *options):
    classpath = spring_boot_classpath("investigations/orders/Orders.java")
    options += "--server.address=127.0.0.1", "--server.port=0"
    options += (f"--spring.datasource.hikari.maximum-pool-size={connections}",)
    return [java(jdk), "-Xmx256m", "-cp", classpath, "orders.Orders", *options]


def keep_requesting(url, stop, pause):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while not stop.wait(pause):
        opener.open(url, timeout=60).read()


@contextlib.contextmanager
def spring_boot_under_load(command, routes, directory, pause=0):
    """Yields the JVM, with a client for each item of `routes` that waits `pause` seconds between requests."""
    stop = threading.Event()
    with started(*command, cwd=directory) as jvm, ThreadPoolExecutor(len(routes)) as clients:
        port = re.search(r"started on port (\d+)", read_until(jvm.stdout, "Started Orders"))[1]
        urls = [f"http://127.0.0.1:{port}/{route}" for route in routes]
        requests = [clients.submit(keep_requesting, url, stop, pause) for url in urls]
        try:
            read_until(jvm.stdout, "Start completed")
            yield jvm
        finally:
            stop.set()
        for request in requests:
            request.result()
