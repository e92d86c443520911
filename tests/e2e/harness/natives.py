"""Runs tests/workloads/memory/Natives.java, and adds up what reports say of its native memory."""

import os
import sysconfig
from collections import Counter

from harness.building import java_classes, native
from harness.running import read_until, weft
from harness.tools import java

MIB = 1 << 20
LIBRARIES = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def options(binding="lazy"):
    """For the JVM. The library's imports are bound lazily, or "now" and then made read-only."""
    flags = [f"-Wl,-z,relro,-z,{binding}", "-Wno-alloc-size-larger-than"]
    library = native("libnatives.so", "memory/natives.cpp", compiler="g++", flags=flags)
    return [
        f"-Djava.class.path={java_classes('memory/Natives.java')}",
        f"-Dlibrary={library}",
        "-XX:TieredStopAtLevel=1",
    ]


def command(*flags, jdk=17, binding="lazy"):
    return [java(jdk), *options(binding), *flags, "Natives"]


def environment(allocator="glibc"):
    preload = ALLOCATORS[allocator] and f"{LIBRARIES}/{ALLOCATORS[allocator]}"
    assert not preload or os.path.exists(preload)
    return {**os.environ, "LD_PRELOAD": preload, "PLUGIN": str(native("libplugin.so", "memory/plugin.c"))}


def ask(jvm, name, number=0):
    print(name, number, file=jvm.stdin, flush=True)
    return int(read_until(jvm.stdout, "done ").split()[-1])


def by_frame(collapsed):
    """MiB under each frame's name."""
    totals = Counter()
    for line in collapsed.splitlines():
        stack, value = line.rsplit(" ", 1)
        for name in set(stack.split(";")):
            totals[name] += int(value) / MIB
    return totals


def reported(path, kind, *arguments):
    return by_frame(weft("report", path, "-e", kind, "--format=collapsed", *arguments).stdout)
