"""`weft doctor`, with and without privilege, on JVMs that are well and unwell."""

import errno
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.building import java_classes, native
from harness.running import started, weft
from harness.tools import JDK_VERSIONS, ROOT, WEFT, java

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
AGENT = "--alloc and --live"


def findings(text):
    """The verdict and the explanation by subject."""
    lines = re.findall(r"^  (yes|partly|no|unknown) +(.{1,27}) ?(.*)$", text, re.MULTILINE)
    return {subject.strip(): (verdict, said) for verdict, subject, said in lines}


def doctor(*arguments, status=0):
    result = weft("doctor", *arguments, status=status)
    assert result.stderr == ""
    return findings(result.stdout)


def jvm(*flags, version=17, prefix=(), classes=None):
    classes = classes or java_classes("OnRequest.java")
    return started(*prefix, java(version), *flags, "-cp", classes, "OnRequest", ready="ready", cwd="/")


def test_the_host():
    found = doctor()
    assert {found[subject][0] for subject in ("privilege", "BPF", "perf events", "kernel symbols")} == {"yes"}
    assert (found["kprobes"][0] == "yes") == Path("/sys/bus/event_source/devices/kprobe").exists()
    assert all(";" in said for verdict, said in found.values() if verdict != "yes"), "each must say what to do"


@pytest.mark.parametrize(("answer", "advice"), [(errno.ENOSYS, "both PERFMON and SYS_ADMIN"), (errno.EPERM, "allow")])
def test_a_seccomp_filter_that_refuses_perf_events_is_named(tmp_path, answer, advice):
    filtered = native("refusing_perf", "refusing_perf.c"), answer
    found = findings(weft("doctor", prefix=filtered, status=1).stdout)
    verdict, said = found["perf events"]
    assert verdict == "no" and "seccomp filter" in said and advice in said and "weft doctor" not in said
    assert found["BPF"][0] == "yes" and found["hardware counters"][0] == "unknown"
    assert advice in weft("record", "-o", tmp_path / "r.jfr", "--", "true", prefix=filtered, status=1).stderr


@pytest.mark.parametrize(
    "version", [v if v in (8, 25) else pytest.param(v, marks=pytest.mark.long) for v in JDK_VERSIONS]
)
def test_a_jvm_is_recognised_and_left_alone(version):
    with jvm(version=version) as process:
        found = doctor(process.pid)
        assert re.match(rf"HotSpot (1\.)?{version}\b", found["Java frames"][1])
        assert found["access"][0] == found["Java frames"][0] == found[AGENT][0] == "yes"
        assert "-XX:+DebugNonSafepoints" in found["inlined top frames"][1]
        assert not Path(f"/tmp/.java_pid{process.pid}").exists()
        assert process.communicate("")[0] == "", "a signal would have made it print its threads"


def test_flags_are_read_from_the_jvm():
    with jvm("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "-XX:+DisableAttachMechanism") as process:
        found = doctor("-p", process.pid)
    assert found["inlined top frames"][0] == found["Java frames"][0] == "yes"
    assert found[AGENT][0] == "no" and "-agentpath" in found[AGENT][1]


def test_a_jvm_whose_frames_cannot_be_read_is_not_blamed_for_its_version():
    with jvm("-zero") as process:
        verdict, said = doctor(process.pid, status=1)["Java frames"]
    assert verdict == "no" and "VMStructs" in said and "native and kernel frames" in said
    assert not re.search(r"version|upgrade|17", said)


def test_a_libjvm_without_vmstructs_is_reported_as_that():
    impostor = {**os.environ, "LD_PRELOAD": str(native("libjvm.so", "native_plugin.c"))}
    with started("sh", "-c", "echo ready; read line", ready="ready", env=impostor) as process:
        verdict, said = doctor(process.pid, status=1)["Java frames"]
    assert verdict == "no" and "exports no VMStructs" in said


def test_what_is_not_a_jvm(tmp_path):
    program = shutil.copy("/bin/sh", tmp_path / "sh\033[2J")
    with started(program, "-c", "echo ready; read line", ready="ready") as process:
        shown = weft("doctor", process.pid).stdout
        assert "not a JVM" in findings(shown)["Java frames"][1] and "\033" not in shown
    assert "no such process" in doctor(2**31 - 1, status=1)["access"][1]
    with jvm() as process:
        thread = max(os.listdir(f"/proc/{process.pid}/task"), key=lambda tid: tid != str(process.pid))
        assert str(process.pid) in doctor(thread, status=1)["access"][1]
    assert "one process" in weft("doctor", 1, 2, status=2).stderr


def test_without_privilege():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        program = shutil.copy(WEFT, directory)
        classes = shutil.copytree(java_classes("OnRequest.java"), f"{directory}/classes")

        def ask(process):
            result = subprocess.run([*NOBODY, program, "doctor", str(process.pid)], capture_output=True, text=True)
            assert (result.returncode, result.stderr) == (1, "")
            return findings(result.stdout)

        with jvm(classes=classes) as roots, jvm("-XX:-UsePerfData", prefix=NOBODY, classes=classes) as own:
            of_roots, of_own = ask(roots), ask(own)
    assert of_own["privilege"][0] == "no" and "sudo" in of_own["privilege"][1]
    assert of_own["BPF"] == ("unknown", "cannot be tried without privilege")
    assert of_own["Java frames"][0] == ("yes" if of_own["access"][0] == "yes" else "unknown")
    assert of_own[AGENT][0] == "yes"
    assert of_roots["access"][0] == "no" and "as root" in of_roots["access"][1] and "Java frames" not in of_roots


def test_the_manual_quotes_messages_as_they_are():
    source = "".join(path.read_text() for path in sorted((ROOT / "user").glob("*/*.[ch]")))
    source = re.sub(r'"[\s\\]+"', "", source).replace('MARKER_BROKEN("', "[broken: ").replace('")', "]")
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "troubleshooting.md").read_text(), re.MULTILINE)
    quoted = [text for row in rows for text in re.findall("`(.*?)`", row)]
    assert len(quoted) > 50
    assert [text for text in quoted if text not in source] == []
