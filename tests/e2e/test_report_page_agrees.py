"""The page filters and adds up by itself, in JavaScript. For each kind of event under each filter, it must show what
the command in its footer prints."""

import itertools
import random
import re
import shlex
from collections import Counter

import pytest

from harness.browser import chromium, opened, visit
from harness.running import weft
from harness.scripted import MS, SECOND, line, scripted
from harness.tomcat import load_beside, tomcat

KINDS = ["cpu", "wall", "pinned", "alloc", "live", "safepoint", "lock", "condition", "offcpu", "page-faults"]
PLACES = [{}, {"pid": 2}, {"pod": "prod/shop-1"}]
THREADS = [{}, {"thread": "http-*"}, {"thread": "http-2"}, {"thread": "13"}]
RANGES = [{}, {"from": 2.25, "to": 7.5}, {"from": 5}, {"to": 3.0005}]
ENDPOINTS = ["GET /cart", "POST /pay", "GET /<b>"]
REQUESTS = [{"endpoint": ENDPOINTS[2]}, {"trace": f"{1:016x}{2201:016x}"}]
SWITCHES = [{}, {"idle": 1}, {"lines": 1}]
LOOP = "java/lang/Thread.run:840;java/util/concurrent/ThreadPoolExecutor.runWorker:1136"
IDLE = f"{LOOP};java/util/concurrent/ThreadPoolExecutor.getTask:1062"
PARK = "java/util/concurrent/locks/LockSupport.park:211;libc.so.6!futex;vmlinux!__schedule"

SHOWN = """() => {
    const all = (selector, within = document) => [...within.querySelectorAll(selector)];
    const texts = (nodes) => [...nodes].map((node) => node.textContent);
    const figures = (row) => texts(all("td:not(:last-child)", row).map((cell) => cell.firstChild));
    const lines = (card) => texts([...card.querySelector("h3").childNodes, ...all("p", card)]);
    return {
        status: all("#status")[0].textContent,
        command: all("#command")[0].textContent,
        omissions: texts(all("#omissions p")),
        rows: all("#details tbody tr").map((row) => [...figures(row), row.title]),
        cards: all("#details article").map(lines),
    };
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def events_of_a_jvm(chance, pid):
    place = {"pid": pid, "process": "Shop", "pod": f"shop-{pid}", "namespace": "prod"}
    threads = [f"{pid}1:http-1", f"{pid}2:http-2", f"{pid}3:batch"]

    def event(word, stack=None, **fields):
        timing = {"time": chance.randrange(9 * SECOND)}
        owner = {"thread": chance.choice(threads)} if stack else {}
        fields = {**timing, **owner, **place, **fields}
        if word in ("cpu", "wall", "offcpu", "monitor", "park", "alloc", "live") and "http" in fields["thread"]:
            number = int(fields["thread"][:2]) * 100 + fields["time"] // (2 * SECOND)
            fields |= {"trace_hi": 1, "trace_lo": number, "span": number, "labels": f"endpoint={ENDPOINTS[number % 3]}"}
        return line(word, stack, **fields)

    def work():
        outer, inner = chance.choice([10, 12]), chance.choice(["Cart.add:5", "Cart.add:6", "Pay.send:3"])
        return f"{LOOP};a/Shop.serve:{outer};a/{inner}"

    def length():
        return int(10 ** chance.uniform(5, 8.9))

    for i in range(60):
        yield event("cpu", work() + chance.choice(["", ";libc.so.6!write;vmlinux!write"]), count=chance.randint(1, 9))
        count = chance.randint(1, 20)
        yield event("wall", f"{chance.choice([work(), IDLE])};{PARK}", count=count, duration=(count - 1) * 50 * MS)
        yield event("alloc", work(), type=chance.choice(["[B", "a/Item"]), weight=chance.randrange(1, 2**22))
        yield event("perf", work(), name="page-faults", weight=chance.randint(1, 99))
        yield event("pinned", f"{work()};{PARK}", duration=length())
        yield event("park", f"{chance.choice([work(), IDLE])};{PARK}", type="a/Queue", duration=length())
        yield event("park", f"{work()};{PARK}", type="a/Gate", duration=length(), holder=chance.choice(threads))
        ns = length()
        socket = {"call": "read", "file": f"tcp 10.0.0.1:80 -> 10.0.0.{i % 2}:{4000 + i}"}
        wait = chance.choice([socket, {"call": "fsync", "file": "/j.log", "state": 2}, {**socket, "state": 3}])
        wait = {
            **wait,
            "weight": max(ns, chance.randrange(4 * MS, 6 * MS)),
            "queue": ns * chance.random(),
            "waker": chance.choice(threads),
        }
        yield event("offcpu", f"{chance.choice([work(), IDLE])};{PARK}", duration=ns, **wait)
    for i in range(18):
        waiter, holder = chance.sample(threads, 2)
        start, ns = i * 500 * MS, chance.randrange(100 * MS, 500 * MS)
        yield event("monitor", work(), type="a/Cart", thread=waiter, time=start, duration=ns, id=7, holds=True)
        yield event("hold", thread=holder, time=start, duration=ns * 0.8, id=7)
        yield event("cpu", f"{LOOP};a/Cart.total:{8 + i % 2}", thread=holder, time=start + 50 * MS, count=2 + i)
        stop = {"id": pid * 100 + i, "time": start + 240 * MS, "duration": length() // 10, "reach": 2 * MS}
        late, operation = f"{work()};libc.so.6!syscall", chance.choice(["G1CollectForAllocation", "Cleanup"])
        yield event("safepoint", late, operation=operation, **stop)
        yield event("gc", duration=length() // 10)
        yield event("memory", rss=chance.randrange(2**30), heap=chance.randrange(2**29))
    yield event("loss", name="samples dropped", count=pid * 5, time=pid * 2 * SECOND)
    yield event("gap", name=f"no parks in JVM {pid}", affects="lock", time=0)
    for stack, growth in (f"{LOOP};a/Cart.add:5", pid), (f"{LOOP};a/Pay.send:3", 0):
        for second in range(1, 11):
            samples = 5 + 9 * second * growth
            yield event(
                "site", stack, type="a/Item", time=second * SECOND, samples=samples, weight=samples << 16, thread=""
            )
        for i in range(samples):
            yield event("live", stack, type="a/Item", time=10 * SECOND, id=i + 1, weight=1 << 16, allocated=i * MS)


@pytest.fixture(scope="module")
def two_jvms(tmp_path_factory):
    """Ten seconds of two JVMs of one program."""
    directory, chance = tmp_path_factory.mktemp("jvms"), random.Random(1)
    lines = [each.replace("\tthread=\t", "\t") for pid in (1, 2) for each in events_of_a_jvm(chance, pid)]
    weft("report", scripted(directory / "x.jfr", lines), "-o", directory / "x.html")
    return directory / "x.html"


def shown(page, view, panel):
    visit(page, **view, panel=panel)
    return page.evaluate(SHOWN)


def section_of(text, kind):
    """-e lock prints the conditions too."""
    sections = re.split(r"^== ", text, flags=re.MULTILINE)[1:]
    return next((each for each in sections if each.startswith("Conditions") == (kind == "condition")), "")


def assert_shares(rows, section):
    """A tie may be rounded either way."""
    printed = re.findall(r"^ +([\d.]+)% +([\d.]+)%  (.*?)(?:  \[\w+\])?$", section, re.MULTILINE)
    rows = [(name, float(own[:-1]), float(total[:-1])) for own, total, name in rows if own != "0.0%"]
    printed = sorted((name, float(own), float(total)) for own, total, name in printed)
    assert printed and [name for name, *_ in sorted(rows)] == [name for name, *_ in printed]
    for row, other in zip(sorted(rows), printed, strict=True):
        assert row[1:] == pytest.approx(other[1:], abs=0.11), row


def printed_waits(section):
    quantity = r" +([\d.]+ \w+|\d+m\d+s)"
    row = rf"^{quantity} +([\d,]+){quantity * 3}  (.*?)  (\[.*)\n((?: {{14}}.*\n)*)"
    return sorted(
        [
            total,
            site,
            reason,
            f"{count} \u00d7 · p50 {p50} · p99 {p99} · slowest {slowest}",
            *map(str.strip, rest.splitlines()),
        ]
        for total, count, p50, p99, slowest, site, reason, rest in re.findall(row, section, re.MULTILINE)
    )


def assert_cards(cards, command, kind, check):
    """The text has all processes in one table, and the page keeps them apart."""
    by_process = {}
    for card in cards:
        pid = next((re.search(r"\((\d+)\)$", each)[1] for each in card if each.startswith("In ")), None)
        by_process.setdefault(pid, []).append([each for each in card if not each.startswith("In ")])
    assert by_process
    for pid, own in by_process.items():
        check(own, section_of(weft(*command, *(["-p", pid] if pid else [])).stdout, kind))


def assert_waits(cards, section):
    for card, row in zip(sorted(cards), printed_waits(section), strict=True):
        assert sorted(card) == sorted(row), (card, row)  # equal shares come in any order


def assert_suspects(cards, section, is_judged):
    pattern = r"^  \d+\. (.*?): (.*), ((?:up to )?[\d.]+ \w+ retained \(.*?\))(.*)$"
    printed = re.findall(pattern, section, re.MULTILINE)
    cards = [(trend, name, *re.match(r"(.*?\))(.*)", figures).groups()) for trend, name, figures, *_ in cards]
    if not is_judged:
        # Whether a size is only a bound depends on the kind of GC, which a filtered report may not have seen.
        cards, printed = (
            [(name, size.removeprefix("up to ")) for _, name, size, _ in each] for each in (cards, printed)
        )
    assert len(cards) == min(len(printed), 20) and Counter(cards) <= Counter(printed), (cards, printed)


def assert_agreement(page, view):
    kind, seen = view["kind"], shown(page, view, "methods")
    command = [*shlex.split(seen["command"])[1:], "--top=1000"]
    assert {f"--{name}".replace("endpoint", "label") for name in view if name != "kind"} <= set(command)
    result = weft(*command, status=None)
    section = section_of(result.stdout, kind)
    total, idle = re.match(r".*?: ([\d.,]+ \w+|\d+m\d+s)|", section)[1], re.search(r"folded away: (.*) \(", section)
    if not section or (idle and not re.search(r"%|slowest", section)):
        assert re.match(r"0 (samples|B|ns|events)\b", seen["status"]), result.stderr
        return
    assert ("without idle threads" in seen["status"]) == bool(idle)
    assert shown(page, {**view, "idle": 1}, "methods")["status"].startswith(total)
    if not {"thread", "endpoint", "trace"} & set(view):  # which on the page also leave out other processes' notes
        assert sorted(seen["omissions"]) == sorted(re.findall(r"^(?:Incomplete|Lost): .*", result.stdout, re.MULTILINE))

    if "call site and reason" in section:
        cards = shown(page, view, "waits")["cards"]
        assert_cards(cards, command, kind, assert_waits)
        assert {row[2].split(":")[0] for row in seen["rows"] if row[0] != "0.0%"} == {
            card[1].split(":")[0] for card in cards
        }
    elif "Leak suspects" in section:
        # A range has the verdicts of the whole recording, and says so.
        is_judged = not {"from", "to", "thread", "endpoint", "trace"} & set(view)
        cards = shown(page, view, "suspects")["cards"]
        assert_cards(cards, command, kind, lambda own, text: assert_suspects(own, text, is_judged))
    else:
        assert_shares(seen["rows"], section)


def assert_total(page, view):
    seen = shown(page, view, "methods")
    section = section_of(weft(*shlex.split(seen["command"])[1:], status=None).stdout, view["kind"])
    total = re.match(r".*?: ([\d.,]+ \w+|\d+m\d+s)|", section)[1]
    assert seen["status"].startswith(total or "0 "), (view, seen["status"], total)


def assert_notes(page, view):
    seen = shown(page, view, "notes")
    assert seen["cards"]
    for process, *lines in seen["cards"]:
        text = weft(*shlex.split(seen["command"])[1:], "-p", re.search(r"\((\d+)\)$", process)[1], "--top=1").stdout
        text = text.replace("Memory of one process:", "Memory:")
        assert lines == re.findall(
            r"^(?:Safepoints: .*reaching them|Collections: [^;\n]*|Memory: .*)", text, re.MULTILINE
        )


def assert_requests(page, view):
    def figures(line):
        return [each for each in re.findall(r"[\d.]+ [nµm]?s", line) if each != "0 ns"]

    endpoints, slowest = (shown(page, view, panel) for panel in ("endpoints", "requests"))
    command = [word for word in shlex.split(endpoints["command"])[1:] if word not in ("-e", view["kind"])]
    section = weft(*command, "--top=1000").stdout.split("== Requests")[1].split("\n==")[0]
    rows, requests = (
        part.strip().splitlines() for part in re.split(r".*\(requests seen\)|.*slowest requests.*", section)[1:]
    )
    assert len(rows) == len(ENDPOINTS) and len(requests) > 4
    for (total, name, parts, seen), row in zip(endpoints["cards"], rows, strict=True):
        assert [total, *figures(parts)] == figures(row) and row.endswith(f"  {name} ({seen.split()[0]})")
    for (duration, name, parts, where, *_), row in zip(slowest["cards"], requests, strict=True):
        assert [duration, *figures(parts)] == figures(row) and row.endswith(f"  {where[:32]}  {name}")


def assert_findings(page, text):
    printed = re.findall(r"^\d+\. (.*?): (.*(?:\n   [^$].*)*)", text.split("\n== ")[0], re.MULTILINE)
    cards = page.locator(".finding").all()
    for card, (title, lines) in zip(cards, printed, strict=True):
        assert card.locator(".figure .faint").text_content() == title
        assert " ".join(lines.split()).startswith(card.locator("h3").text_content())
    return len(cards)


def assert_changes(page, text):
    """Returns how many there are."""
    row = r"^  \S+ +([-+][\d.]+) +([\d.]+)% +([\d.]+)% +(new|gone|[-+]\d+%)  (.*?)(?:, mostly in .*)?$"
    printed = re.findall(row, text, re.MULTILINE)
    cards = [card.replace("\u2212", "-") for card in page.locator(".finding").all_inner_texts()]
    for card, (change, before, after, rate, name) in zip(cards, printed, strict=True):
        shown_change, _, shown_name, figures = filter(None, card.splitlines())
        *shares, shown_rate = re.match(r"([\d.]+)% → ([\d.]+)%, ([^ ,]+)", figures).groups()
        assert shown_name == name
        assert shown_rate == rate or abs(int(shown_rate[:-1]) - int(rate[:-1])) == 1  # a half is rounded either way
        assert [*map(float, [shown_change, *shares])] == pytest.approx([*map(float, [change, before, after])], abs=0.11)
    totals = re.findall(r"\w+ (only \w+|[-+]\d+%(?: a second)?)", re.search(r"In all: .*", text)[0])
    assert [tile.replace("\u2212", "-") for tile in page.locator(".tile b").all_text_contents()] == totals
    return len(cards)


def merged(*parts):
    return {name: value for part in parts for name, value in part.items()}


def test_each_kind_under_some_filters(browser, two_jvms):
    filters = itertools.cycle([{"pid": 2, **RANGES[1]}, {"thread": "http-*", **RANGES[2]}, {**PLACES[2], "lines": 1}])
    with opened(browser, two_jvms) as page:
        assert assert_findings(page, weft("report", two_jvms.with_suffix(".jfr")).stdout) > 1
        for kind in [*KINDS, "lock", "live", "offcpu"]:
            assert_agreement(page, {"kind": kind, **next(filters)})
        assert_agreement(page, {"kind": "offcpu", **REQUESTS[0]})
        assert_agreement(page, {"kind": "lock", **REQUESTS[1]})
        assert_notes(page, {"kind": "cpu", **RANGES[1]})
        assert_requests(page, {"kind": "cpu", "pid": 2})


def test_a_comparison_opens_on_the_changes_that_the_text_leads_with(browser, two_jvms, tmp_path):
    lines = [line("cpu", f"{LOOP};a/Shop.serve:10;a/Tax.round:2", count=400, pid=1, process="Shop")]
    lines += [each.replace("\tthread=\t", "\t") for each in events_of_a_jvm(random.Random(3), 1)]
    sides = two_jvms.with_suffix(".jfr"), scripted(tmp_path / "after.jfr", lines)
    weft("diff", *sides, "-o", tmp_path / "diff.html")
    with opened(browser, tmp_path / "diff.html") as page:
        assert assert_changes(page, weft("diff", *sides).stdout) > 1


def test_the_page_and_the_text_take_the_same_changes_for_chance(browser, tmp_path):
    for side in "before", "after":
        chance = random.Random(side)
        lines = [
            line("offcpu", f"a/B.m{i};{PARK}", thread=f"{1 + n % 3}:t", duration=chance.randrange(9 * MS, 12 * MS))
            for i in range(30)
            for n in range(60 + (side == "after") * i * (-1) ** i * 2)
        ]
        scripted(tmp_path / side, lines)
    text = weft("diff", "before", "after", "--top=100", cwd=tmp_path).stdout.split("with what it calls", 1)[1]
    printed = re.findall(r"^ +[-+][\d.]+ +([\d.]+%) +([\d.]+%)  (a/\S+)(  \(may be chance\))?", text, re.MULTILINE)
    weft("diff", "before", "after", "-o", "diff.html", cwd=tmp_path)
    with opened(browser, tmp_path / "diff.html", {"kind": "offcpu"}) as page:
        rows = {name: (before, after) for _, before, after, name in page.evaluate(SHOWN)["rows"]}
        marked = {row.get_attribute("title") for row in page.locator("tr", has_text="may be chance").all()}
    assert {name for *_, name, remark in printed if remark} == marked and 5 < len(marked) < 25
    for before, after, name, _ in printed:
        assert rows[name] == (before, after)


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_under_every_filter(browser, two_jvms, kind):
    with opened(browser, two_jvms) as page:
        for parts, switch in zip(itertools.product(PLACES, THREADS, RANGES), itertools.cycle(SWITCHES)):
            assert_agreement(page, merged({"kind": kind}, *parts, switch))
        for parts in itertools.product(REQUESTS, THREADS[:3:2], RANGES[:2]):
            assert_agreement(page, merged({"kind": kind}, *parts))


@pytest.mark.long
def test_the_notes_and_the_requests_under_every_filter(browser, two_jvms):
    with opened(browser, two_jvms) as page:
        for parts in itertools.product(PLACES, RANGES):
            assert_notes(page, merged({"kind": "cpu"}, *parts))
        for parts in itertools.product(PLACES, THREADS[:3]):
            assert_requests(page, merged({"kind": "cpu"}, *parts))


@pytest.mark.long
def test_a_real_recording(browser, tmp_path):
    with (
        tomcat(tmp_path, flags=["-Xmn8m"]) as server,
        load_beside(f"{server.examples}/servlets/servlet/SessionExample"),
    ):
        options = "--all", "--wall", "--offcpu", "--safepoints", "--lock=100us", "--nativemem"
        weft("record", "-p", server.pid, *options, "-d", 8, "-o", tmp_path / "x.jfr")
    weft("report", tmp_path / "x.jfr", "-o", tmp_path / "x.html")
    with opened(browser, tmp_path / "x.html") as page:
        assert_findings(page, weft("report", tmp_path / "x.jfr").stdout)
        kinds = [tab.get_attribute("data-key").split()[1] for tab in page.locator("#kinds button").all()[1:]]
        assert {"cpu", "wall", "alloc", "live", "offcpu", "safepoint", "nativemem"} <= set(kinds)
        for kind, threads, times in itertools.product(kinds, THREADS[:2], RANGES[:3]):
            # What was alive before the end, the page knows only from the sites' histories.
            if kind not in ("live", "nativeleak") or "to" not in times:
                view = merged({"kind": kind, "idle": 1}, threads, times)
                assert_total(page, view)


@pytest.mark.long
def test_more_events_than_the_page_has_rows_for(browser, tmp_path):
    chance = random.Random(2)
    lines = (
        line(
            "offcpu",
            f"a/B.m{i % 5};{PARK}",
            thread=f"{1 + i % 4}:t{i % 4}",
            time=i * 50_000,
            duration=chance.randrange(50_000),
        )
        for i in range(400_000)
    )
    weft("report", scripted(tmp_path / "x.jfr", lines), "-o", tmp_path / "x.html")
    assert (tmp_path / "x.html").stat().st_size < 8 << 20
    with opened(browser, tmp_path / "x.html") as page:
        for view in {"kind": "offcpu"}, {"kind": "offcpu", "thread": "t1"}, {"kind": "offcpu", **RANGES[1]}:
            assert_total(page, view)
        assert "the range is exact only to" in page.inner_text("#omissions")
