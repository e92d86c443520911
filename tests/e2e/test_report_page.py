"""The page, as a user works it in Chromium."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from harness.browser import chromium, opened, visit
from harness.running import weft
from harness.scripted import MS, SECOND, every_kind, line, scripted

ROW, LANE = 19, 16
CPU = {"kind": "cpu"}
RUNNING, SLEEPING, DISK = 0, 1, 2
HOSTILE = "</script><img src=x onerror=alert(1)><!--<script>\u2028"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as running:
        yield running


def page_of(directory, lines, *options):
    weft("report", scripted(directory / "x.jfr", lines), "-o", directory / "x.html", *options)
    return directory / "x.html"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """100 samples in ten seconds: 60 early ones in one pod, and 40 late ones in another."""
    early = {"pid": 1, "process": "Shop", "pod": "shop-1", "namespace": "prod", "thread": "11:http"}
    late = {"pid": 2, "process": "Pay", "pod": "pay-1", "namespace": "prod", "time": 10 * SECOND - MS}
    lines = [
        line("cpu", "a/Main.run:1;a/Cart.add:5", count=45, time=SECOND, **early),
        line("cpu", "a/Main.run:1;a/Cart.add:6", count=15, time=2 * SECOND, **early),
        line("cpu", "a/Main.run:1;a/Pay.send:3;vmlinux!tcp_sendmsg", count=30, thread="21:io", **late),
        line("cpu", "a/Main.run:1;a/Pay.send:3;a/Cart.add:5", count=10, thread="22:batch", **late),
    ]
    return page_of(tmp_path_factory.mktemp("shop"), lines)


def point(page, share, depth):
    """Moves the pointer over the graph, and returns the colour under it."""
    box = page.locator("#flame").bounding_box()
    x, y = share * box["width"], (depth + 0.1) * ROW
    page.mouse.move(box["x"] + x, box["y"] + y)
    read = "([x, y]) => [...document.getElementById('flame').getContext('2d').getImageData(x, y, 1, 1).data]"
    return tuple(page.evaluate(read, [x, y])[:3])


def methods(page):
    return [[cell.strip() for cell in row.split("\t")] for row in page.locator("#details tbody tr").all_inner_texts()]


def drag(page, canvas, start, end):
    box = page.locator(canvas).bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + 10)
    page.mouse.up()


def test_hover_zoom_search_and_views(browser, shop):
    with opened(browser, shop, CPU) as page:
        status = page.locator("#status")
        expect(status).to_have_text("100 samples")
        java = point(page, 0.3, 2)
        expect(page.locator("#tip")).to_contain_text("a/Cart.add60.0%, 60 samplesJavaline 5 75% · 6 25%")
        assert point(page, 0.9, 3) != java
        expect(status).to_have_text("tcp_sendmsg: 30.0%, 30 samples")
        assert page.locator("#legend > span").all_inner_texts() == ["Java", "kernel", "process or thread"]

        point(page, 0.8, 2)
        page.mouse.down()
        page.mouse.up()
        point(page, 0.3, 3)
        expect(status).to_have_text("tcp_sendmsg: 30.0%, 30 samples")
        page.keyboard.press("Escape")

        for text, matched in [
            ("cart|pay", "Matched: 100.0%, 100 samples"),
            ("add$", "70.0%"),
            ("(", "Not a regular"),
            ("[truncated]|tcp", "Matched: 30.0%"),
        ]:
            page.fill("#search", text)
            expect(page.locator("#matched")).to_contain_text(matched)
        assert point(page, 0.3, 2) != java
        page.click("#reset")

        page.check("#reversed")
        point(page, 0.3, 1)
        expect(status).to_have_text("a/Cart.add: 70.0%, 70 samples")
        page.check("#lines")
        point(page, 0.3, 1)
        expect(status).to_have_text("a/Cart.add:5: 55.0%, 55 samples")
        page.uncheck("#reversed")
        page.check("#threads")
        point(page, 0.05, 1)
        expect(status).to_have_text("[batch] (22): 10.0%, 10 samples")


def test_the_table_the_filters_and_the_timeline(browser, shop):
    with opened(browser, shop, CPU) as page:
        status = page.locator("#status")
        assert methods(page)[:2] == [["70.0%", "70.0%", "Cart.add a"], ["30.0%", "30.0%", "tcp_sendmsg"]]
        page.click("#sort-total")
        assert [row[1] for row in methods(page)] == ["100.0%", "70.0%", "40.0%", "30.0%"]
        page.click("#sort-total")
        assert methods(page)[0][2] == "tcp_sendmsg"

        page.select_option("#pod", "prod/pay-1")
        expect(status).to_have_text("40 samples")
        assert page.locator("#thread option").all_inner_texts() == ["All threads", "io", "batch"]
        page.select_option("#thread", "batch")
        expect(status).to_have_text("10 samples")
        page.click("#reset")
        page.select_option("#process", "prod/shop-1: Shop (1)")
        expect(status).to_have_text("60 samples")
        page.click("#reset")

        drag(page, "#timeline", 0.15, 0.5)
        expect(status).to_have_text("15 samples from 1.5 s to 5 s")
        page.click("#timeline")
        expect(status).to_have_text("100 samples")


def test_a_selection_has_its_part_of_a_long_wait(browser, tmp_path):
    lines = [line("wall", "a/Main.run:1", count=1000, time=0, duration=10 * SECOND)]
    with opened(browser, page_of(tmp_path, [*lines, line("gc", time=10 * SECOND)], "-e", "wall")) as page:
        drag(page, "#timeline", 0.5, 0.75)
        expect(page.locator("#status")).to_have_text("250 samples from 5 s to 7.5 s")


def test_keys_and_themes(browser, shop):
    with opened(browser, shop, CPU, color_scheme="dark") as page:
        status = page.locator("#status")
        dark = point(page, 0.3, 1)
        page.keyboard.press("d")
        assert sum(point(page, 0.3, 1)) > sum(dark)
        for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter", "ArrowDown"):
            page.keyboard.press(key)
        expect(status).to_have_text("tcp_sendmsg: 30.0%, 30 samples")
        page.keyboard.press("Escape")
        page.keyboard.type("/send\n")
        expect(status).to_have_text("a/Pay.send: 40.0%, 40 samples")
        page.click("#reset")
        page.focus("#timeline")
        for _ in range(8):
            page.keyboard.press("Shift+ArrowRight")
        expect(status).to_contain_text("45 samples from 0 s")


def test_every_kind_has_a_graph_and_names_stay_text(browser, tmp_path):
    hostile = line("cpu", f"lib.so!{HOSTILE}", count=95, thread=f"7:{HOSTILE}", process=HOSTILE, pid=7)
    growth = [
        line("site", "a/B.leak:4", type=HOSTILE, time=second * SECOND, samples=second * 9, weight=second << 20, pid=7)
        for second in range(1, 20)
    ]
    with opened(browser, page_of(tmp_path, [*every_kind(), hostile, *growth]), CPU) as page:
        assert methods(page)[0][2].startswith(HOSTILE[:-1])
        point(page, 0.5, 1)
        expect(page.locator("#tip b")).to_contain_text(HOSTILE[:-1])
        totals = ["100 samples", "4 samples", "512 KiB", "19 MiB", "50 ms", "10 ms", "39 ms", "100 events"]
        for tab, total in zip(page.locator("#kinds button").all()[1:], totals, strict=True):
            tab.click()
            expect(page.locator("#status")).to_have_text(total)

        page.keyboard.press("0")
        page.get_by_role("link", name="keeps growing").click()
        suspect = page.locator("#details article").first
        expect(suspect).to_contain_text("19 MiB retained (171 samples, ±8%), +1 MiB/s")
        heights = [float(spot.split(",")[1]) for spot in suspect.locator("polyline").get_attribute("points").split()]
        assert heights == sorted(heights, reverse=True) and len(set(heights)) == 19
        page.click("#reset")
        page.keyboard.press("5")
        expect(page.locator("#details article").first).to_contain_text("part of the time, by holder")

        page.keyboard.press("1")
        page.select_option("#thread", HOSTILE)
        page.fill("#search", HOSTILE)
        page.check("#lanes")
        assert re.fullmatch(r"[\w%=&#+*.-]+", page.evaluate("location.hash"), re.ASCII)
        page.reload()
        expect(page.locator("#matched")).to_have_text("Matched: 100.0%, 95 samples")
        assert shlex.split(page.text_content("#command"))[-2:] == ["--thread", HOSTILE]
        for name in "kind", "pod", "pid", "thread", "endpoint", "trace", "card", "zoom", "panel", "sort", "from":
            visit(page, **{**CPU, name: HOSTILE, "__proto__": "x"})
        assert page.locator("img").count() == 0


def test_a_deadlock_is_the_first_panel(browser, tmp_path):
    stuck = {"type": "a/Gate", "time": SECOND, "duration": SECOND, "unfinished": True, "deadlocked": True}
    lines = [
        line("cpu", "a/B.work", time=SECOND),
        line("monitor", "a/B.left:3", thread=f"7:{HOSTILE}", holder="8:right", **stuck),
        line("monitor", "a/B.right:4", thread="8:right", holder=f"7:{HOSTILE}", **stuck),
    ]
    with opened(browser, page_of(tmp_path, lines)) as page:
        (card,) = page.locator("#details article").all()
        for text in "Deadlock of 2 threads", f"held by {HOSTILE[:-1]}", "at a/B.left:3", "at a/B.right:4":
            expect(card).to_contain_text(text)
        assert page.locator("img").count() == 0


def test_a_differential_graph(browser, tmp_path):
    (tmp_path / "before").write_text("main;parse 10\nmain;render 30\n")
    (tmp_path / "after").write_text("main;parse 300\nmain;render 100\n")
    weft("diff", "before", "after", "-o", "diff.html", cwd=tmp_path)
    with opened(browser, tmp_path / "diff.html") as page:
        red, _, blue = point(page, 0.25, 2)
        expect(page.locator("#status")).to_have_text("parse: 25.0% → 75.0% (+50.0)")
        assert red > blue + 50
        red, _, blue = point(page, 0.75, 2)
        assert blue > red + 50
        assert sorted(methods(page)[:2]) == [
            ["+50.0", "25.0%", "75.0%", "parse"],
            ["\u221250.0", "75.0%", "25.0%", "render"],
        ]


@pytest.mark.long
def test_200000_distinct_frames_and_deep_stacks(browser, tmp_path):
    rows = [f"main;a/P{i % 40}.run;a/C{i % 5000}.call;a/L{i}.work 1\n" for i in range(200_000)]
    (tmp_path / "wide").write_text("".join(rows) + ";".join(f"deep{i}" for i in range(5000)) + " 50000\n")
    weft("report", tmp_path / "wide", "-o", tmp_path / "wide.html")
    with opened(browser, tmp_path / "wide.html") as page:
        expect(page.locator("#status")).to_have_text("250,000 samples")
        for name, amount in [("a/L199999.work", "0.00%, 1 sample"), ("deep4999", "20.0%, 50,000 samples")]:
            page.fill("#search", name)
            page.keyboard.press("Enter")
            expect(page.locator("#status")).to_have_text(f"{name}: {amount}")


def test_the_gaps_of_the_chosen_kind_are_above_the_graph(browser, tmp_path):
    lines = [*every_kind()[:-2], line("gap", name=HOSTILE, affects="wall")]
    with opened(browser, page_of(tmp_path, lines)) as page:
        page.keyboard.press("1")
        expect(page.locator("#omissions")).to_be_hidden()
        page.keyboard.press("2")
        expect(page.locator("#omissions")).to_contain_text("Incomplete: Main (100): </script><img")


def test_counts_with_fractions(browser, tmp_path):
    weft("report", "-o", tmp_path / "x.html", input="main;parse 1.5\nmain;render 0.25\n")
    with opened(browser, tmp_path / "x.html") as page:
        expect(page.locator("#status")).to_contain_text("1.75 samples")


def controls(page):
    """All that the controls and the figures show."""
    return page.evaluate("""() => [
        ...[...document.querySelectorAll("input, select")].map((each) => [each.value, each.checked]),
        ...[...document.querySelectorAll("#status, #matched, #chips, #details, [aria-pressed=true]")]
            .map((each) => each.textContent),
    ]""")


def test_a_reload_and_back_restore_each_view(browser, shop):
    steps = [
        lambda: page.click("#kinds >> text=CPU"),
        lambda: drag(page, "#timeline", 0.15, 1),
        lambda: page.select_option("#process", "2"),
        lambda: page.check("#lines"),
        lambda: page.locator("#search").press_sequentially("send"),
        lambda: page.keyboard.press("Enter"),
        lambda: page.select_option("#thread", "io"),
        lambda: page.click("#sort-total"),
    ]
    with opened(browser, shop) as page:
        views = []
        for step in steps:
            views.append((page.url, controls(page)))
            step()
        last = controls(page)
        page.reload()
        assert controls(page) == last
        expect(page.locator("#status")).to_have_text("Zoomed into a/Pay.send:3: 100.0%, 30 samples")
        assert len({url for url, _ in views}) == len(steps)
        for url, shown in reversed(views):
            page.go_back()
            assert page.url == url
            # Enter moved the keyboard onto a frame, which the status line named.
            assert [part for part in controls(page) if "a/Pay.send:3: " not in part] == [
                part for part in shown if "a/Pay.send:3: " not in part
            ]


def test_the_methods_follow_the_zoom_which_outlasts_the_switches(browser, shop):
    with opened(browser, shop, CPU) as page:
        page.fill("#search", "Pay.send")
        page.keyboard.press("Enter")
        page.fill("#search", "")
        assert methods(page)[:2] == [["75.0%", "75.0%", "tcp_sendmsg"], ["25.0%", "25.0%", "Cart.add a"]]
        for switch in "#lines", "#threads", "#lines":
            page.click(switch)
            expect(page.locator("#status")).to_have_text("Zoomed into a/Pay.send: 40.0%, 40 samples")
        point(page, 0.1, 3)
        expect(page.locator("#status")).to_have_text("[batch] (22): 10.0%, 10 samples")

        page.focus("#details tbody tr")
        page.keyboard.press("Enter")
        expect(page.locator("#matched")).to_have_text("Matched in the zoom: 75.0%, 30 samples")
        expect(page.locator("#details tbody tr").first).to_be_focused()
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        expect(page.locator("#matched")).to_have_text("Matched in the zoom: 25.0%, 10 samples")


def test_a_search_finds_whatever_is_printed_for_a_frame(browser, tmp_path):
    lines = [
        line("cpu", "a/b/Shop$Receipts.issue:75;libc.so.6!write", count=10),
        line("cpu", "a/b/Shop$Receipts.issue:750", count=30),
        line("cpu", "a/b/Shop.run:75", count=60),
    ]
    searches = {
        "Shop$Receipts.issue:75": 10,
        "a.b.Shop$Receipts.issue:750": 30,
        "  at a.b.Shop$Receipts.issue(Shop.java:75)": 10,
        "Shop$Receipts.issue a/b": 40,
        "write  [native]": 10,
        "(issue|run):75": 70,
        '"a/b/Shop.ru"': 0,
    }
    with opened(browser, page_of(tmp_path, lines), CPU) as page:
        for text, count in searches.items():
            page.fill("#search", text)
            assert page.inner_text("#matched").endswith(f", {count} samples"), text


def test_each_jvm_keeps_its_own_leak_suspects(browser, tmp_path):
    def site(pid, stack, rate):
        place = {"pid": pid, "process": "Shop", "type": "a/Item"}
        return [line("site", stack, time=s * SECOND, samples=s * 9, weight=s * rate, **place) for s in range(1, 11)]

    lines = [line("cpu", "a/B.work", pid=3, process="Calm", thread="31:calm")]
    lines += [each for i in range(25) for each in site(1, f"a/B.make:{i + 1}", (i + 2) << 20)]
    lines += site(2, "a/B.make:25", 1 << 20)
    with opened(browser, page_of(tmp_path, lines), {"kind": "live"}) as page:
        cards, status = page.locator("#details article"), page.locator("#status")
        expect(cards).to_have_count(21)
        expect(page.locator("#details")).to_contain_text("5 more, which retain 200 MiB")
        cards.first.click()
        expect(status).to_have_text("260 MiB")
        cards.last.click()
        expect(cards.last).to_contain_text("In Shop (2)")
        expect(status).to_have_text("10 MiB")

        page.click("#kinds >> text=CPU")
        page.select_option("#process", "3")
        page.click("#kinds >> text=Live objects")
        expect(page.locator("#process")).to_have_value("3")
        expect(page.locator("#nothing")).to_have_text("Live objects: nothing passes the filters.")
        expect(cards).to_have_count(0)


def test_a_page_made_with_filters_says_so(browser, tmp_path):
    options = "--thread", "ma*", "--from=100ms", "-X", "Cart copy"
    with opened(browser, page_of(tmp_path, every_kind(), *options)) as page:
        expect(page.locator("#omissions")).to_contain_text("filters: --thread 'ma*' --from 100ms --exclude 'Cart copy'")


def test_a_slow_request_can_be_seen_and_selected_in_its_lane(browser, tmp_path):
    loop, schedule = "java/util/concurrent/ThreadPoolExecutor.runWorker", "vmlinux!__schedule"
    idle = f"{loop};java/util/concurrent/ThreadPoolExecutor.getTask;{schedule}"

    def wait(stack, start, end, thread="2:exec-2", **fields):
        return line("offcpu", stack, thread=thread, time=start * MS, duration=(end - start) * MS, **fields)

    lines = [
        wait(idle, 0, 4000),
        wait(f"{loop};a/Journal.flush:9;{schedule}", 4000, 5000, state=DISK, call="fsync"),
        line("monitor", f"{loop};a/Cart.add:3", thread="2:exec-2", type="a/Cart", time=5 * SECOND, duration=SECOND),
        wait(f"{loop};a/Cart.add:3;{schedule}", 5000, 6000),
        wait(idle, 6000, 10_000),
        wait(f"{loop};a/Journal.flush:9;{schedule}", 4500, 4600, "1:exec-1", state=DISK, call="fsync"),
        wait(idle, 0, 10_000, "3:exec-3"),
        line("gc", time=8 * SECOND, duration=200 * MS),
        line("gc", time=10 * SECOND),
    ]
    with opened(browser, page_of(tmp_path, lines)) as page:
        names = page.locator("#lane-names button")
        assert names.all_inner_texts() == ["JVM stops", "exec-*", "exec-1", "exec-2"]
        box = page.locator("#tracks").bounding_box()

        def state_at(seconds, lane):
            x, y = box["width"] * seconds / 10, (lane + 0.5) * LANE
            page.mouse.move(box["x"] + x, box["y"] + y)
            read = """([x, y]) => {
                const color = `rgb(${tracks.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3).join(", ")})`;
                return [...document.querySelectorAll("#lane-legend > span")]
                    .find((entry) => getComputedStyle(entry.firstChild).backgroundColor === color)?.textContent;
            }"""
            return page.evaluate(read, [x, y])

        assert [state_at(8.1, 0), state_at(7, 0)] == ["stopped", None]
        assert [state_at(seconds, 3) for seconds in (2, 5.5, 7, 4.5)] == ["idle", "lock", "idle", "disk"]
        expect(page.locator("#tip")).to_contain_text("exec-2disk for 1 s at 4 sa/Journal.flush:9[disk in fsync]")
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#thread")).to_have_value("exec-2")
        expect(page.locator("#status")).to_contain_text("2 s from 4 s to 6 s")
        page.click("#panels >> text=Methods")
        assert sorted(row[2] for row in methods(page) if row[0] != "0.0%") == ["Cart.add a", "Journal.flush a"]


def test_a_phone_has_every_tab_and_control_on_its_screen(browser, tmp_path):
    outside = """() => [...document.querySelectorAll("button, select, input, canvas, article, a")]
        .filter((each) => each.getBoundingClientRect().right > 375).map((each) => each.outerHTML)"""
    with opened(browser, page_of(tmp_path, every_kind()), viewport={"width": 375, "height": 667}) as page:
        for view in {}, {"kind": "lock", "lanes": 1, "from": 0.1}:
            visit(page, **view)
            assert page.evaluate(outside) == []
            assert page.evaluate("document.documentElement.scrollWidth") == 375
            expect(page.locator("#kinds button").last).to_be_in_viewport(ratio=1)


def test_a_comparison_of_one_process_among_several(browser, tmp_path):
    for name, pid, seconds, counts in ("before", 10, 10, (600, 300, 100)), ("after", 20, 20, (300, 596, 104)):
        lines = [
            line("cpu", f"a/Main.run;a/Shop.{method}", count=count, weight=count * 10 * MS, pid=pid, process="Shop")
            for method, count in zip(("parse", "render", "log"), counts, strict=True)
        ]
        lines += [line("cpu", "a/Pay.send", pid=pid + 1, process="Pay", time=seconds * SECOND, count=pid * 100)]
        scripted(tmp_path / name, lines)
    weft("diff", "before", "after", "-o", "diff.html", cwd=tmp_path)
    with opened(browser, tmp_path / "diff.html") as page:
        page.select_option("#process", "Shop")
        parse = page.locator(".finding", has_text="a/Shop.parse")
        expect(page.locator(".finding h3")).to_have_text(["a/Shop.parse", "a/Shop.render"])
        expect(parse).to_contain_text("60.0% → 30.0%, \u221275% a second")
        parse.click()
        expect(page.locator("#matched")).to_have_text("Matched: 60.0% → 30.0% (\u221230.0)")
        page.fill("#search", "")
        expect(page.locator("#status")).to_contain_text("1,000 samples (1.00 cores) before, 1,000 samples (0.50 cores)")
        assert [" ".join(row.split()) for row in page.locator("#details tbody tr").all_inner_texts()[:3]] == [
            "\u221230.0 60.0% 0.60 cores 30.0% 0.15 cores Shop.parse a",
            "+29.6 30.0% 0.30 cores 59.6% 0.30 cores Shop.render a",
            "+0.4 10.0% 0.10 cores 10.4% 0.052 cores Shop.log a may be chance",
        ]
        red, _, blue = point(page, 0.03, 2)
        assert abs(red - blue) < 20
        assert page.text_content("#command") == "weft diff before after -e cpu --pid 10,20"


def test_an_endpoint_and_a_slow_request_are_filters(browser, tmp_path):
    def event(word, number, endpoint, stack, time, **fields):
        context = {
            "trace_lo": number,
            "span": number,
            "labels": f"endpoint={endpoint}",
            "thread": f"{number}:exec-{number}",
        }
        return line(word, stack, time=time * MS, **context, **fields)

    lines = [
        event("cpu", 1, "GET", "a/Router.match", 1000, count=2),  # before the server knows the route
        event("offcpu", 1, HOSTILE, "a/Db.query:4", 1100, duration=800 * MS, state=DISK, call="read"),
        event("cpu", 1, HOSTILE, "a/Cart.render", 2000, count=5),
        event("cpu", 2, HOSTILE, "a/Cart.render", 3000, count=10),
        event("cpu", 3, "GET /ping", "a/Ping.answer", 4000, count=3),
    ]
    with opened(browser, page_of(tmp_path, lines)) as page:
        status, cards = page.locator("#status"), page.locator("#details article")
        expect(cards.first).to_contain_text("CPU 170 msI/O 800 ms2 requests seen")
        page.keyboard.press("1")
        page.click("#panels >> text=Endpoints")
        cards.first.click()
        expect(status).to_have_text("17 samples")
        page.click("#panels >> text=Slowest")
        cards.first.click()
        expect(status).to_have_text("7 samples")
        assert page.locator("#lane-names button").all_inner_texts() == ["exec-1"]

        page.click("#reset")
        page.fill("#search", f"traceparent: 00-{3:032x}-{3:016x}-01")
        expect(status).to_have_text("3 samples")
        assert page.text_content("#command").endswith(f"--trace {3:032x}")
