"""Runs the commands of the manual's worked examples, and checks that they lead where it says."""

import re
import shlex
import tempfile

import pytest

from harness.applications import kafka_with_producers, lucene_command
from harness.building import java_classes
from harness.running import started, weft
from harness.tools import BUILD, ROOT, jar, java
from harness.waiting import cpu_limit

SQLITE = ["/usr/share/java/sqlite-jdbc.jar", "/usr/share/java/slf4j-api.jar"]


def service(name, *arguments, jars=()):
    classes = java_classes(f"investigations/{name}.java", classpath=jars)
    classpath = ":".join(map(str, [classes, *SQLITE, *jars]))
    return started(java(), "-cp", classpath, name, *arguments, ready="ready")


def follow(name, pid, directory, page="investigations.md", target=None):
    """Returns what each `weft report` of that program's section printed."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    commands = [shlex.split(line) for block in blocks if f"{name.lower()}.jfr" in block for line in block.splitlines()]
    outputs = [
        weft(*(pid if word == (target or name) else word for word in words[1:]), cwd=directory).stdout
        for words in commands
    ]
    return outputs[1:]


def test_commits_that_stall_in_fsync(tmp_path):
    # The usual temporary directory may be in memory.
    with tempfile.TemporaryDirectory(dir=BUILD) as disk, service("Ledger", f"{disk}/ledger.db") as jvm:
        waits, calls = follow("Ledger", jvm.pid, tmp_path)
    assert re.search(rf"NativeDB\.step +\[(run queue, after )?disk in f(data)?sync {re.escape(disk)}/ledger\.db", waits)
    assert "Ledger.book" in waits
    assert "SQLiteConnection.commit" in calls and "Ledger.book:11" in calls


@pytest.mark.long
def test_a_contended_lock_and_its_holder(tmp_path):
    with service("Rates") as jvm:
        (locks,) = follow("Rates", jvm.pid, tmp_path)
    assert re.search(r"Rates\.lookUp:9 +\[park\] java\.util\.concurrent\.locks\.ReentrantLock", locks)
    assert "held by refresher" in locks
    assert "the holder was in Rates.download" in locks and "the holder was in Rates.recompute" in locks


@pytest.mark.long
def test_a_contended_lock_in_kafka(tmp_path):
    with kafka_with_producers() as broker:
        (locks,) = follow("kafka", broker.pid, tmp_path, target="kafka.Kafka")
    assert re.search(r"UnifiedLog\.\w+:\d+ +\[monitor\].*\n.*\n +held by data-plane-kafka-request-handler-\d", locks), (
        locks
    )
    assert re.search(r"the holder was in .*[fF]lush.* > .*force0", locks), locks


@pytest.mark.long
def test_a_jvm_that_is_throttled(tmp_path):
    with cpu_limit(0.25) as members, service("Thumbnails") as jvm:
        members.write_text(str(jvm.pid))
        (waits,) = follow("Thumbnails", jvm.pid, tmp_path)
    assert re.search(r"Thumbnails\.scale:\d+ +\[throttled\]", waits)


@pytest.mark.long
def test_iterators_that_are_not_closed(tmp_path):
    with service("Catalog", tmp_path / "db", jars=[jar("rocksdbjni")]) as jvm:
        (leaks,) = follow("Catalog", jvm.pid, tmp_path, "native-memory.md")
    growing = [each for each in re.split(r"\n  \d\. ", leaks) if each.startswith("growing")]
    assert any("Catalog.browse" in each for each in growing) and any("memtables]" in each for each in growing), leaks
    assert not any("Catalog.find" in each or "Catalog.store" in each for each in growing), leaks
    assert "Growing: malloc and other anonymous memory" in leaks


@pytest.mark.long
def test_pooled_buffers_that_are_not_released(tmp_path):
    with service("Gateway", jars=[jar("netty-buffer"), jar("netty-common")]) as jvm:
        (leaks,) = follow("Gateway", jvm.pid, tmp_path, "native-memory.md")
    assert "1. growing: [Netty's buffer pool]" in leaks and "leakDetection" in leaks, leaks
    assert "Gateway.render" not in leaks and "Growing: direct buffers" in leaks, leaks


@pytest.mark.long
def test_a_jvm_that_stands_still(tmp_path):
    with started(*lucene_command(tmp_path / "index"), ready="ready") as jvm:
        safepoints, victims = follow("Indexer", jvm.pid, tmp_path)
    assert "waiting for Indexer.checksum" in safepoints
    assert re.search(r"Indexer\.checksum:\d+ +\[time to safepoint\]\n.* in verifier", safepoints)
    assert re.search(r"ThreadDump +\[at safepoint\]", safepoints)
    assert re.search(r"(org/apache/lucene/|Indexer\.main)\S+ +\[stopped at a safepoint\]", victims)
