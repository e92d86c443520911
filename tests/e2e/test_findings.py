"""The findings, thread pools and idleness of `weft report`, on recordings of 10 s whose every event is known."""

import re
import shlex

import pytest

from harness.running import weft
from harness.scripted import MS, SECOND, every_kind, line, scripted

SLEEPING, DISK, PREEMPTED, THROTTLED = 1, 2, 3, 4
THREAD = "java/lang/Thread.run"
EXECUTOR = f"{THREAD};java/util/concurrent/ThreadPoolExecutor.runWorker"
PARK = "jdk/internal/misc/Unsafe.park;libjvm.so!Unsafe_Park;libc.so.6!pthread_cond_wait;vmlinux!futex_wait"
GET_TASK = f"{EXECUTOR};java/util/concurrent/ThreadPoolExecutor.getTask;{PARK}"
TAKE = f"java/util/concurrent/ArrayBlockingQueue.take;{PARK}"
SLEEP = "java/lang/Thread.sleep"
LOCK = f"java/util/concurrent/locks/ReentrantLock.lock;{PARK}"
REQUEST = f"{EXECUTOR};shop/Web.order:7"
FRAMEWORK = ";".join(f"org/apache/Filter{i}.doFilter" for i in range(20))
WORKERS = [f"{200 + i}:web-{i}" for i in range(4)]


def runs(stack, seconds, thread="101:main", **fields):
    return [line("cpu", stack, count=round(seconds * 100), thread=thread, **fields)]


def waits(stack, seconds, thread="101:main", **fields):
    return [line("offcpu", stack, duration=round(seconds * SECOND), thread=thread, **fields)]


def pool(*work, **fields):
    """Four threads that each run for 1 s, wait as `work` says in pairs of stack and seconds, and are otherwise idle."""
    lines = []
    for thread in WORKERS:
        lines += runs(REQUEST, 1, thread) + waits(GET_TASK, 9 - sum(seconds for _, seconds in work), thread)
        for stack, seconds in work:
            lines += waits(stack, seconds, thread, **fields)
    return lines


def report(directory, lines, *arguments):
    scripted(directory / "x.jfr", [*lines, line("flush", time=10 * SECOND)])
    return weft("report", "x.jfr", *arguments, cwd=directory).stdout


def titles(text):
    found = re.findall(r"^\d+\. (.*?):", text, re.MULTILINE)
    assert ("Nothing stands out." in text) == (not found), text
    return found


def spread(seconds):
    """CPU time without a hot method."""
    return [row for i in range(10) for row in runs(f"a/B.main;a/B.step{i}", seconds / 10)]


def leak(mebibytes):
    facts = {"type": "[B", "thread": "101:main"}
    return [
        line("site", "a/B.main;a/B.keep:3", time=t * SECOND, samples=t * 10, weight=int(t * mebibytes * 2**20), **facts)
        for t in range(1, 11)
    ]


def memory(heap, direct, limit=0):
    """The heap and the direct buffers each grow by so many MiB a second."""
    sizes = [{"heap_part": t * heap << 20, "direct_part": t * direct << 20, "limit": limit << 20} for t in range(11)]
    return spread(1) + [line("memory", time=t * SECOND, rss=1 << 30, **sizes[t]) for t in range(1, 11)]


def pauses(count, length):
    return spread(1) + [line("gc", time=i * 90 * MS, duration=length * MS, id=i) for i in range(count)]


FLUSH = f"{REQUEST};a/Log.sync:2;sun/nio/ch/UnixFileDispatcherImpl.force0"
ACQUIRE = f"java/util/concurrent/Semaphore.acquire;{PARK}"
LOAD_CLASS = "a/B.main;a/B.start:4;java/lang/ClassLoader.loadClass"
BORROW = f"{REQUEST};com/zaxxer/hikari/Bag.borrow:9;java/util/concurrent/SynchronousQueue.poll;{PARK}"
READ = f"{REQUEST};org/postgresql/Stream.read:5;java/net/Socket$SocketInputStream.read"

# A title, a recording for some amount, an amount just below the threshold and one above it, and what is said then.
CASES = [
    (
        "Lock contention",
        lambda n: pool((f"{REQUEST};{LOCK}", n)),
        0.45,
        1,
        r"4 threads web-\* spend 50% .* \(0.40 at a time\), in Web.order:7",
    ),
    (
        "Disk",
        lambda n: pool((f"{REQUEST};a/Log.sync:2", n), state=DISK, call="fsync", file="/j"),
        0.45,
        1,
        r"50% .*\n.*fsync /j",
    ),
    (
        "File flushes",
        lambda n: pool((FLUSH, n), state=DISK, queue=400 * MS),
        0.45,
        1,
        r"50% .*\n.* disk 60%, run queue 40%",
    ),
    ("Starved pool", lambda n: pool((f"{REQUEST};{ACQUIRE}", n)), 0.45, 3, "75% .* in Web.order:7"),
    ("Starved pool", lambda n: pool((BORROW, n)), 0.45, 3, r"75% .* Bag.borrow:9\n.*\n   at shop/Web.order:7"),
    ("Blocked threads", lambda n: pool((READ, n)), 7.5, 9, r"all 4 threads web-\* .* 90% .* Stream.read:5"),
    ("CPU limit", lambda n: spread(9) + waits("a/B.main", n, state=THROTTLED), 0.8, 1, r"10% .*\n.* 0.90 cores"),
    ("Run queue", lambda n: spread(4) + waits("a/B.main", n, state=PREEMPTED), 4.5, 6, "6 s and run for 4 s, .* 60% "),
    ("JVM stops", lambda n: pauses(n, 10), 45, 100, "10% of the time, in 100 GC pauses of up to 10 ms"),
    ("JVM stops", lambda n: pauses(1, n), 450, 800, "in 1 GC pause of up to 800 ms"),
    ("Pinning", lambda n: [line("pinned", "a/B.rate:3", duration=int(n * SECOND))], 1.5, 4, r"4 s \(0.40 carriers"),
    ("Memory", lambda n: memory(100, n), 12, 20, '"direct buffers" grew by 100 MiB in the last 5 s, to 200 MiB'),
    ("Memory", lambda n: memory(n, 0, limit=1000), 89, 95, "95% of its cgroup's limit"),
    ("Leak", leak, 0.4, 2, r"byte\[\] .* \+2 MiB/s, with 20 MiB retained\n   at a/B.keep:3"),
    (
        "Hot code",
        lambda n: spread(9) + runs("a/B.main;a/B.hash;java/lang/String.hashCode", n),
        5.5,
        9,
        "B.hash takes 50%",
    ),
    ("Hot code", lambda n: runs("a/B.main;a/B.hash", n), 4.5, 6, r"100% of the CPU time \(0.60 cores"),
    ("Garbage collection", lambda n: spread(9) + runs("libjvm.so!scan", n, "7:GC Thread#0"), 2.5, 6, "40% "),
    ("JIT compilation", lambda n: spread(9) + runs("libjvm.so!parse", n, "7:C2 CompilerThread0"), 3.5, 6, "40% "),
    ("Class loading", lambda n: spread(6) + runs(LOAD_CLASS, n), 1.4, 2, r"25% .*\n   at a/B.start"),
]


@pytest.mark.parametrize(("title", "lines", "below", "above", "words"), CASES, ids=[case[0] for case in CASES])
def test_each_finding_has_a_threshold_a_figure_and_a_command_that_works(tmp_path, title, lines, below, above, words):
    assert titles(report(tmp_path, lines(below))) == []
    text = report(tmp_path, lines(above))
    assert titles(text) == [title]
    assert re.search(rf"^1\. {title}: .*{words}", text, re.MULTILINE), text
    command = shlex.split(re.search(r"^   \$ weft (.*)", text, re.MULTILINE)[1])
    assert "\n== " in weft(*command, cwd=tmp_path).stdout


def test_a_deadlock_comes_first_and_is_not_also_contention(tmp_path):
    cycle = {"type": "a/L", "duration": 9 * SECOND, "deadlocked": True, "unfinished": True}
    lines = [line("monitor", "a/B.pay:4", thread=f"{i}:t{i}", holder=f"{3 - i}:t{3 - i}", **cycle) for i in (1, 2)]
    text = report(tmp_path, lines + runs("a/B.hash", 9))
    assert titles(text) == ["Deadlock", "Hot code"] and "Deadlock of 2 threads" in text


def test_a_cause_that_slows_every_thread_comes_before_its_symptoms(tmp_path):
    lines = pool((f"{REQUEST};{LOCK}", 8)) + waits("a/B.main", 2, state=THROTTLED)
    assert titles(report(tmp_path, lines)) == ["CPU limit", "Lock contention"]


def test_each_process_is_judged_by_itself_and_commands_keep_the_range(tmp_path):
    lines = spread(60) + runs("a/B.hash", 9, "301:main", pid=300, process="it's", time=2 * SECOND)
    text = report(tmp_path, lines, "--to", "9")
    assert titles(text) == ["Hot code"]
    assert "   at a/B.hash in it's (300)\n   $ weft report x.jfr -e cpu -p 300 --to 9s -I B.hash\n" in text
    assert titles(report(tmp_path, lines, "-p", 100)) == []


def test_no_verdict_is_given_on_a_part_of_a_process_or_on_what_was_not_recorded(tmp_path):
    lines = spread(20) + runs("a/B.hash", 6)
    assert "Not recorded, so not judged: waits, safepoints, live objects" in report(tmp_path, lines)
    for options in ("-I", "hash"), ("--thread", "main"), ("--to", "0.5"):
        text = report(tmp_path, lines, *options)
        assert "Hot code" not in text and "Nothing stands out" not in text
    weft("report", "x.jfr", "--thread", "main", "-o", "cut.jfr", cwd=tmp_path)
    assert "Findings need whole processes" in weft("report", tmp_path / "cut.jfr").stdout
    assert "Nothing stands out" not in weft("report", input="a;b 5\n").stdout


def test_the_default_text_fits_100_lines_and_its_findings_the_first_25(tmp_path):
    lines = every_kind() + [line("gap", name=f"gap {i}", affects="") for i in range(30)]
    for pid in range(1000, 1040):
        lines += runs(f"{FRAMEWORK};a/B.hash{pid}", 9, f"{pid}:main", pid=pid)
        lines += waits(f"{FRAMEWORK};a/B.read{pid}", 1, f"{pid}:main", pid=pid)
    lines += spread(6) + runs(LOAD_CLASS, 2)
    text = report(tmp_path, lines).splitlines()
    assert titles("\n".join(text))[:4] == ["Hot code", "Hot code", "Class loading", "Hot code"]
    assert len(text) <= 100 and "-e KIND shows more" in text[-1]
    assert any(re.match(r"3\d more, .*: Hot code$", row) for row in text[:25])
    assert len(titles(report(tmp_path, lines, "--top", 10))) == 41


def test_pools_by_name_with_their_busy_share(tmp_path):
    lines = pool((READ, 3))
    for i, name in enumerate(["pool-1-thread-1", "pool-1-thread-2", "pool-2-thread-1", "C1 Comp", "C2 Comp"]):
        lines += runs("a/B.work", 1, f"{300 + i}:{name}")
    for i in range(5):
        lines += runs("a/B.work", 1, f"{400 + i}:task {i} of stage {i}")
    text = report(tmp_path, lines, "--top", 10)
    assert re.search(r" 4 +40% +0.40  web-\* +network 75%, CPU 25%; 75% in Stream.read:5\n", text), text
    assert dict(row[::-1] for row in re.findall(r"^ +(\d+) +\d+% +[\d.]+  (.*?)  ", text, re.MULTILINE)) == {
        "web-*": "4",
        "pool-1-thread-*": "2",
        "pool-2-thread-1": "1",
        "C1 Comp": "1",
        "C2 Comp": "1",
        "task * of stage *": "5",
    }
    assert re.search(r" 4 +- +0.40  web-\*", report(tmp_path, [row for row in lines if row.startswith("cpu")]))


LOOP = f"{THREAD};a/Handler.run"
TASK = f"{EXECUTOR};a/Task.run"
LATCH = f"java/util/concurrent/CountDownLatch.await;{PARK}"
STDIN = "java/io/BufferedReader.readLine;java/io/FileInputStream.readBytes;libc.so.6!read"
JOIN = f"java/util/concurrent/CompletableFuture.join;{PARK}"


@pytest.mark.parametrize(
    ("wait", "other_work", "is_idle"),
    [
        (f"{LOOP};a/X.here;{TAKE}", f"{LOOP};a/Api.handle", True),
        (f"{LOOP};a/X.here;java/lang/Object.wait", f"{LOOP};a/Api.handle", True),
        (f"{TASK};a/X.here;{TAKE}", f"{TASK};a/X.here;a/Inbox.process", True),  # a task that never returns
        (f"a/Main.main;a/X.here;{LATCH}", None, True),
        (f"a/Main.main;a/X.here;{ACQUIRE}", None, True),
        (f"a/Main.main;a/X.here;{STDIN}", "a/Main.main;a/Main.start", True),
        (f"{LOOP};a/X.here;{STDIN}", None, True),
        (f"{LOOP};a/X.here;{STDIN}", f"{LOOP};a/Api.handle", False),
        (f"{TASK};a/X.here;{STDIN}", None, False),
        (f"a/Main.main;a/X.here;java/lang/ProcessImpl.waitFor;{PARK}", None, True),
        (f"a/Main.main;a/X.here;{JOIN}", None, True),
        (f"a/Main.main;a/X.here;{JOIN}", "a/Main.main;a/Main.merge", False),
        (f"{THREAD};a/X.here;{SLEEP}", None, True),
        (f"{LOOP};a/X.here;{SLEEP}", f"{LOOP};a/X.here", False),
        (f"{TASK};a/X.here;{SLEEP}", None, False),
        (f"{TASK};a/X.here;{LATCH}", None, False),
        (f"{TASK};a/X.here;{TAKE}", f"{EXECUTOR};a/Other.run", False),
        (f"{TASK};a/Pool.borrow;a/X.here;{TAKE}", None, False),
        (f"{LOOP};{FRAMEWORK};a/X.here;{TAKE}", None, False),
        (f"{LOOP};a/A.b;a/A.c;a/A.d;a/A.e;a/X.here;{TAKE}", f"{LOOP};a/Api.handle", False),
        (f"{LOOP};a/X.here;java/util/concurrent/CompletableFuture.get;{PARK}", None, False),
        (f"{LOOP};a/X.here;java/util/concurrent/ArrayBlockingQueue.put;{PARK}", None, False),
        (f"{LOOP};a/X.here;{LOCK}", None, False),
        (f"weft![truncated];a/X.here;{TAKE}", None, False),
    ],
)
def test_a_wait_is_idle_only_at_the_top_of_a_loop(tmp_path, wait, other_work, is_idle):
    lines = waits(wait, 8) + [line("wall", wait, count=160, duration=8 * SECOND)]
    lines += runs(other_work, 2) if other_work else []
    for options in ("-e", "offcpu"), ("-e", "wall"), ("-e", "offcpu", "-I", "here"):
        assert ("a/X.here" not in report(tmp_path, lines, *options)) == is_idle, options
    assert "a/X.here" in report(tmp_path, lines, "--idle")


@pytest.mark.parametrize(("gap", "is_idle"), [(0, True), (MS, False)])
def test_wall_clock_tells_one_long_sleep_from_many_short_ones(tmp_path, gap, is_idle):
    part = {"count": 10, "duration": 500 * MS - gap}
    lines = [line("wall", f"{THREAD};a/X.here;{SLEEP}", time=i * 500 * MS, **part) for i in range(20)]
    lines += [line("wall", f"{THREAD};a/X.here;{SLEEP}0", count=1, duration=50 * MS)]  # the end of an earlier one
    assert ("a/X.here" not in report(tmp_path, lines)) == is_idle


@pytest.mark.parametrize(("waker", "found"), [("300:network", []), (WORKERS[0], ["Starved pool"])])
def test_a_queue_that_only_its_own_waiters_fill_is_a_pool(tmp_path, waker, found):
    lines = []
    for thread in WORKERS:
        lines += runs(f"{TASK};a/Db.query", 1, thread) + waits(f"{TASK};a/Db.query:3;{TAKE}", 1, thread, waker=waker)
        lines += waits(f"{TASK};a/Db.query:3;{TAKE}", 1, thread, waker=WORKERS[1]) * 8
    text = report(tmp_path, lines)
    assert titles(text) == found and ("Db.query:3" in text) == bool(found)


def test_a_lock_is_not_hidden_with_a_wait_for_work_in_the_same_native_function(tmp_path):
    lines = waits("libx.so!work;libc.so.6!pthread_cond_wait", 10, "7:spare")
    assert "work" not in report(tmp_path, lines, "-e", "offcpu").partition("--idle")[2]
    lines += waits("libx.so!work;libc.so.6!pthread_mutex_lock", 5, "8:stuck")
    assert "work  [sleeping]" in report(tmp_path, lines, "-e", "offcpu")


SELECT = "sun/nio/ch/SelectorImpl.select;sun/nio/ch/SelectorImpl.lockAndDoSelect;libc.so.6!epoll_wait"


def test_a_selector_is_idle_in_an_event_loop_but_not_inside_a_read(tmp_path):
    assert titles(report(tmp_path, pool((f"{REQUEST};a/Loop.poll;{SELECT}", 9)))) == []
    text = report(tmp_path, pool((f"{REQUEST};hdfs/Stream.read;hdfs/Io.doIO;hdfs/Pool.select:4;{SELECT}", 9)))
    assert titles(text) == ["Blocked threads"] and "network 90%" in text


@pytest.mark.parametrize(
    ("socket", "call", "found"),
    [
        ("a:80 -> b:500{}", "read", []),
        ("a:80 -> b:500{}", "write", ["Blocked threads"]),
        ("a:500{} -> b:80", "read", ["Blocked threads"]),
    ],
)
def test_threads_that_wait_for_their_clients_requests_are_not_blocked(tmp_path, socket, call, found):
    lines = []
    for i, thread in enumerate(WORKERS):
        stack = f"{TASK};java/net/Socket$SocketInputStream.{call}"
        lines += waits(stack, 10, thread, call="poll", file="tcp " + socket.format(i))
    assert titles(report(tmp_path, lines)) == found


@pytest.mark.parametrize(
    ("calls", "found"),
    [
        ("a/Client.serve;a/Protocol.readMessage;a/Protocol.readInt;java/io/DataInputStream.readInt", []),
        ("a/Client.serve;java/util/Scanner.nextLine", []),
        ("a/Client.serve;java/io/DataOutputStream.write", ["Blocked threads"]),
        ("a/Dao.find;db/Query.run;db/Link.call;db/Link.receive;java/io/DataInputStream.read", ["Blocked threads"]),
    ],
)
def test_wall_clock_alone_tells_a_wait_for_a_request_by_its_place(tmp_path, calls, found):
    stack = f"{TASK};{calls};sun/nio/ch/NioSocketImpl.park"
    lines = [line("wall", stack, count=200, duration=10 * SECOND, thread=thread) for thread in WORKERS]
    assert titles(report(tmp_path, lines)) == found


def test_only_a_long_wait_for_input_is_idle(tmp_path):
    for stack in f"a/Main.main;a/X.here;{STDIN}", "cat!here;libc.so.6!read;vmlinux!pipe_read":
        short = [row for i in range(40) for row in waits(stack, 0.2, time=i * 250 * MS)]
        assert "here" in report(tmp_path, short) and "here" not in report(tmp_path, waits(stack, 10))


def test_the_pause_for_a_final_snapshot_is_no_finding(tmp_path):
    assert titles(report(tmp_path, [*spread(1), line("gc", time=9 * SECOND, duration=SECOND)])) == ["JVM stops"]
    with open(tmp_path / "x.jfr", "r+b") as file:
        file.seek(40)  # the chunk's duration
        file.write((8 * SECOND).to_bytes(8, "big"))
    assert titles(weft("report", tmp_path / "x.jfr").stdout) == []


def test_flushes_are_told_from_other_time_at_their_call_site_and_shown_together(tmp_path):
    put, sync = f"{REQUEST};a/Db.put:1", "libdb.so!sync;libc.so.6!fdatasync"
    join = f"{put};libdb.so!join;libc.so.6!pthread_cond_wait"
    lines = pool((f"{put};{sync}", 1), (join, 2), (f"{REQUEST};{sync}", 1))
    assert re.search(r"File flushes: .* spend 40% .*\n(.*\n){2}.* -I fdatasync\n", report(tmp_path, lines))
    assert "== Off CPU: 8 s" in report(tmp_path, lines, "-e", "offcpu", "-I", "fdatasync")


@pytest.mark.parametrize(
    ("second", "words"),
    [(FLUSH.replace("Log.sync", "Index.sync"), "flushing files (90%)"), (READ, "in Log.sync:2 > Unix")],
)
def test_contention_says_what_the_holder_did(tmp_path, second, words):
    lines = [line("monitor", "a/B.enter:3", duration=10 * SECOND, type="a/Gate", holds=True)]
    lines += [line("hold", duration=9 * SECOND, thread="102:slow"), *waits(f"a/B.enter:3;{LOCK}", 10)]
    lines += waits(FLUSH, 5, "102:slow") + waits(second, 4, "102:slow", time=5 * SECOND)
    assert f"   [monitor] a.Gate; the holder was {words}" in report(tmp_path, lines)


def test_the_command_for_compilation_shows_both_compilers(tmp_path):
    lines = spread(4) + runs("libjvm.so!a", 2, "7:C1 CompilerThread0") + runs("libjvm.so!b", 4, "8:C2 CompilerThre")
    command = shlex.split(re.search(r"\$ weft (.*)", report(tmp_path, lines))[1])
    assert "== CPU: 600 samples" in weft(*command, cwd=tmp_path).stdout


def test_a_wait_for_a_promise_is_not_contention(tmp_path):
    latch = "java/util/concurrent/locks/AbstractQueuedSynchronizer.acquireSharedInterruptibly"
    assert titles(report(tmp_path, pool((f"{REQUEST};scala/Promise.await;{latch};{PARK}", 5)))) == []


def test_a_wait_that_was_mostly_run_queue_time_is_headed_and_judged_as_that(tmp_path):
    lines = pool(("a/Log.sync:2", 8), state=DISK, call="fsync", file="/j", queue=7800 * MS)
    text = report(tmp_path, lines)
    assert titles(text) == ["Run queue"] and "a/Log.sync:2  [run queue, after disk in fsync /j]" in text


def test_one_call_site_is_one_row_whatever_the_peer(tmp_path):
    lines = []
    for i in range(3):
        lines += waits("a/B.serve:1", 1, call="read", file=f"tcp 10.0.0.1:8080 -> 10.0.1.{i}:5000{i}")
        lines += waits("a/B.ask:2", 1, call="poll", file=f"tcp [::1]:4000{i} -> [::1]:5432")
        lines += waits("a/B.pipe:3", 1, call="read", file=f"pipe:[{i}]")
        lines += waits("a/B.reply:4", 1, state=PREEMPTED, call="write", file=f"tcp [::1]:80 -> [::1]:5000{i}")
    assert sorted(re.findall(r" 3 s +3 .*  (a/B.*  .*)", report(tmp_path, lines, "-e", "offcpu"))) == [
        "a/B.ask:2  [sleeping in poll tcp [::1]:* -> [::1]:5432]",
        "a/B.pipe:3  [sleeping in read pipe:*]",
        "a/B.reply:4  [preempted in write tcp [::1]:80 -> [::1]:*]",
        "a/B.serve:1  [sleeping in read tcp 10.0.0.1:8080 -> *:*]",
    ]


def test_a_pools_name_selects_it_though_it_has_brackets(tmp_path):
    lines = [row for i in (1, 2) for row in runs("a/B.search", 1, f"20{i}:es[node][T#{i}]")] + runs("a/B.other", 1)
    assert "  es[node][T#*]  " in report(tmp_path, lines)
    assert "CPU: 200 samples" in report(tmp_path, lines, "--thread", "es[node][T#*]")


def test_wefts_own_workers_are_idle_while_they_sleep(tmp_path):
    work = "weft!work"
    lines = runs(work, 1, "201:weft-loader") + waits(f"{work};libc.so.6!pthread_cond_wait", 9, "201:weft-loader")
    assert re.search(r" 1 +10% .* weft-loader", report(tmp_path, lines + runs("a/B.main", 1)))


def test_a_short_stack_keeps_the_application_and_drops_the_glue(tmp_path):
    reflection = (
        "java/lang/reflect/Method.invoke;jdk/internal/reflect/Accessor.invoke;java/lang/invoke/LambdaForm$MH.invoke"
    )
    lambda_ = "shop/Web$$Lambda$14/0x00007f0000001234.run"
    lines = waits(f"{THREAD};shop/Web.route;{reflection};{lambda_};shop/Web.order;{FRAMEWORK};{LOCK}", 5)
    stack = report(tmp_path, lines, "-e", "offcpu").partition("innermost first")[2]
    assert re.search(
        r"%  jdk/internal/misc/Unsafe.park\n.*more\n +shop/Web.order\n +shop/Web.route\n", stack, re.DOTALL
    )
    assert not re.search("futex|pthread|Unsafe_Park|reflect|Lambda", stack)
    text = report(tmp_path, runs(lambda_, 1), "-I", "Web$$Lambda.run")
    assert "shop/Web$$Lambda.run" in text and "0x" not in text
