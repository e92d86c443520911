"""Recordings whose every event a test chooses, written by weft's writer. See tests/tools/write_recording.c."""

import fcntl
import functools
import subprocess

from harness.tools import BUILD, ROOT

MS = 10**6
SECOND = 10**9
EPOCH = 1_700_000_000 * SECOND  # when each of them starts


@functools.cache
def tool(name):
    """Builds a program of tests/tools."""
    BUILD.mkdir(exist_ok=True)
    with open(BUILD / "tools.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "--silent", f"build/tools/{name}"], cwd=ROOT, check=True)
    return BUILD / "tools" / name


def line(word, stack=None, **fields):
    """A script line: one event, or a flush or rotation. A stack is on thread 101, "main", by default."""
    if stack:
        fields = {"stack": stack, "thread": "101:main", **fields}
    values = {name: int(value) if isinstance(value, float | bool) else value for name, value in fields.items()}
    return "\t".join([word, *(f"{name}={value}" for name, value in values.items())]) + "\n"


INTERVALS = [line("setting", name="cpu interval", value=10 * MS), line("setting", name="wall interval", value=50 * MS)]


def scripted(path, lines, *options):
    subprocess.run([tool("write_recording"), path, *options], input="".join([*INTERVALS, *lines]).encode(), check=True)
    return path


def every_kind(start=0):
    """A second's worth, with each kind of event and of frame."""
    run = "java/lang/Thread.run:840;shop/Server.handle:20:0"
    write = f"{run};shop/Journal.append:7:6;java/io/FileOutputStream.writeBytes:0:3;libc.so.6!write;vmlinux!vfs_write"
    make = f"{run};shop/Cart.add:31;shop/Cart.copy:44:2"
    path = "shop/Item;[I:elementData;java/util/ArrayList:items;shop/Cart"
    place = {"pod": "shop-1", "namespace": "prod", "container": "app", "pid": 200, "process": "Shop"}
    worker = {"thread": "201:wörker 🧵", **place}
    live = {"type": "shop/Item", "size": 24, "weight": 4096, "allocated": 5, "collections": 3, "heap": 2**20}
    events = [
        ("cpu", write, {"count": 3}),
        ("cpu", "libc.so.6!start_thread;libjvm.so!G1::collect;[vdso]!clock_gettime", worker),
        ("cpu", "weft![truncated];shop/Cart.total:9", {}),
        ("wall", write, {"count": 4, "duration": 150 * MS, "state": 2}),
        ("alloc", make, {"type": "[B", "weight": 2**19}),
        ("live", make, {"id": 7, "path": path, "root": "Class Loader Data", **live}),
        ("live", make, {"id": 8, "length": 12, "last": True, **live}),
        ("site", make, {"type": "shop/Item", "weight": 8192, "samples": 2, "objects": 340, "dead": 1, "lifetime": MS}),
        ("monitor", make, {"type": "shop/Cart", "duration": 30 * MS, "holder": "102:holder", "id": 9}),
        ("park", run, {"type": "shop/Gate", "duration": 20 * MS, "holder": "102:holder", "timeout": SECOND}),
        ("park", run, {"duration": 10 * MS}),
        ("offcpu", write, {"duration": 12 * MS, "weight": 24 * MS, "queue": MS, "call": "write", "file": "/j.log"}),
        ("offcpu", run, {"duration": 15 * MS, "state": 3, "waker": "102:holder", "unfinished": True}),
        ("perf", write, {"name": "page-faults", "weight": 100}),
        ("gc", None, {"duration": 4 * MS, "id": 17}),
        ("memory", None, {"rss": 2**27, "heap": 2**26}),
        ("loss", None, {"name": "samples dropped: the ring was full", "count": 5}),
        ("gap", None, {"name": "no parks: the JVM refused", "affects": "lock"}),
    ]
    return [
        line(word, stack, time=start + (i + 1) * 50 * MS, **fields) for i, (word, stack, fields) in enumerate(events)
    ]
