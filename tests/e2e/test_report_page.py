"""The page, as a user works it in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from harness.browser import chromium, opened
from harness.running import weft
from harness.scripted import MS, SECOND, every_kind, line, scripted

ROW = 19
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
    return [row.split("\t") for row in page.locator("#details tbody tr").all_inner_texts()]


def test_hover_zoom_search_and_views(browser, shop):
    with opened(browser, shop) as page:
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
    with opened(browser, shop) as page:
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

        box = page.locator("#timeline").bounding_box()
        page.mouse.move(box["x"] + 0.15 * box["width"], box["y"] + 10)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 10)
        page.mouse.up()
        expect(status).to_contain_text("15 samples from 1.48 s to 5")
        page.click("#timeline")
        expect(status).to_have_text("100 samples")


def test_a_selection_has_its_part_of_a_long_wait(browser, tmp_path):
    lines = [line("wall", "a/Main.run:1", count=1000, time=0, duration=10 * SECOND)]
    with opened(browser, page_of(tmp_path, [*lines, line("gc", time=10 * SECOND)])) as page:
        box = page.locator("#timeline").bounding_box()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 10)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 10)
        page.mouse.up()
        expect(page.locator("#status")).to_contain_text(re.compile(r"^25\d samples from"))


def test_keys_and_themes(browser, shop):
    with opened(browser, shop, color_scheme="dark") as page:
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
    with opened(browser, page_of(tmp_path, [*every_kind(), hostile, *growth])) as page:
        assert methods(page)[0][2].startswith(HOSTILE[:-1])
        point(page, 0.5, 1)
        expect(page.locator("#tip b")).to_contain_text(HOSTILE[:-1])
        totals = ["100 samples", "4 samples", "512 KiB", "19 MiB", "50 ms", "10 ms", "39 ms", "100 events"]
        for tab, total in zip(page.locator("#kinds button").all(), totals, strict=True):
            tab.click()
            expect(page.locator("#status")).to_have_text(total)

        page.keyboard.press("4")
        suspect = page.locator("#details article").first
        expect(suspect).to_contain_text("19 MiB retained (171 samples, ±8%), +1 MiB/s")
        heights = [float(spot.split(",")[1]) for spot in suspect.locator("polyline").get_attribute("points").split()]
        assert heights == sorted(heights, reverse=True) and len(set(heights)) == 19
        page.keyboard.press("5")
        expect(page.locator("#details article").first).to_contain_text("part of the time, by holder")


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
        assert methods(page)[0] == ["+50.0", "+50.0", "parse"]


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
        expect(page.locator("#omissions")).to_be_hidden()
        page.keyboard.press("2")
        expect(page.locator("#omissions")).to_contain_text("Incomplete: Main (100): </script><img")


def test_counts_with_fractions(browser, tmp_path):
    weft("report", "-o", tmp_path / "x.html", input="main;parse 1.5\nmain;render 0.25\n")
    with opened(browser, tmp_path / "x.html") as page:
        expect(page.locator("#status")).to_contain_text("1.75 samples")
