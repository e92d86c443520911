"""--tree, --callers, --by and --signatures, and the head of weft diff, on recordings whose every event is known."""

import random
import re

import pytest

from harness.running import weft
from harness.scripted import MS, SECOND, line, scripted

MAIN = "java/lang/Thread.run;shop/Server.handle"
GET = "java/util/HashMap.get;java/util/HashMap.getNode"
STACKS = {
    f"{MAIN};shop/Cart.total:9;{GET}": 400,
    f"{MAIN};shop/Cart.total:12": 100,
    f"{MAIN};shop/db/Table.walk;shop/db/Table.walk;{GET}": 200,
    f"{MAIN};shop/Journal.append;libc.so.6!write;vmlinux!write;vmlinux!vfs_write": 270,
    **{f"{MAIN};shop/Small.m{n}": 10 for n in range(3)},
}


def cpu(stacks):
    return [line("cpu", stack, count=count) for stack, count in stacks.items()]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    made = line("alloc", f"{MAIN};shop/Cart.copy", type="[B", weight=4096)
    return scripted(tmp_path_factory.mktemp("views") / "a.jfr", [*cpu(STACKS), made])


def rows(*arguments):
    return [row[2:] for row in weft("report", *arguments).stdout.splitlines() if re.match(r" +[\d.]+%", row)]


def test_the_tree_indents_at_branches_and_adds_up_what_is_small(path):
    assert rows(path, "--tree") == [
        " 100.0%          java/lang/Thread.run",
        " 100.0%          shop/Server.handle",
        "  50.0%   10.0%  |- shop/Cart.total",
        "  40.0%          |  java/util/HashMap.get",
        "  40.0%   40.0%  |  java/util/HashMap.getNode",
        "  27.0%          |- shop/Journal.append",
        "  27.0%          |  write  [native]",
        "  27.0%          |  write  [kernel]",
        "  27.0%   27.0%  |  vfs_write  [kernel]",
        "  20.0%          |- shop/db/Table.walk",
        "  20.0%          |  shop/db/Table.walk",
        "  20.0%          |  java/util/HashMap.get",
        "  20.0%   20.0%  |  java/util/HashMap.getNode",
        "   3.0%          `- (3 smaller ones)",
    ]
    assert sum("shop/Small" in row for row in rows(path, "--tree", "--min-share", "0.5%")) == 3
    assert rows(path, "--tree", "-e", "alloc")[-1] == " 100.0%  100.0%  byte[]"


@pytest.mark.parametrize(
    "name",
    [
        "get",
        "HashMap.get",
        "java/util/HashMap.get",
        "java.util.HashMap#get",
        "HashMap::get",
        " HashMap.get() ",
        "\tat java.base/java.util.HashMap.get(HashMap.java:556)",
    ],
)
def test_callers_however_the_method_is_written(path, name):
    assert rows(path, "--callers", name)[:6] == [
        "  60.0%  100.0%  java/util/HashMap.get",
        "  40.0%   66.7%  |- shop/Cart.total",
        "  40.0%   66.7%  |  shop/Server.handle",
        "  40.0%   66.7%  |  java/lang/Thread.run",
        "  20.0%   33.3%  `- shop/db/Table.walk",
        "  20.0%   33.3%     shop/db/Table.walk",
    ]


def test_callers_of_a_recursion_a_line_and_another_kind(path):
    assert rows(path, "--callers", "walk")[:2] == [
        "  20.0%  100.0%  shop/db/Table.walk",
        "  20.0%  100.0%  shop/Server.handle",
    ]
    assert rows(path, "--callers", "Cart.total:12")[0] == "  10.0%  100.0%  shop/Cart.total"
    assert "== Allocations" in weft("report", path, "--callers", "Cart.copy").stdout


def test_by_package_and_class(path):
    by_itself = rows(path, "--by", "package")[:3]
    assert by_itself == ["  60.0%   60.0%  java/util.*", "  27.0%   27.0%  [kernel]", "  13.0%  100.0%  shop.*"]
    assert "  10.0%   50.0%  shop/Cart.*" in rows(path, "--by=class")
    assert weft("report", path, "--by=package", "--format=collapsed").stdout.splitlines() == [
        "java/lang.*;shop.* 130",
        "java/lang.*;shop.*;java/util.* 400",
        "java/lang.*;shop.*;libc.so.6;[kernel] 270",
        "java/lang.*;shop.*;shop/db.*;java/util.* 200",
    ]


def test_signatures_tell_overloads_apart(tmp_path):
    overloads = {"a/B.put(I[[J)V": 3, "a/B.put(Ljava/lang/String|Ljava/sql/Date|)Z": 2, "a/B.put(Lbroken)V": 1}
    path = scripted(tmp_path / "a.jfr", cpu(overloads))
    assert weft("report", path, "--format=collapsed").stdout == "a/B.put 6\n"
    text = weft("report", path, "--format=collapsed", "--signatures").stdout
    assert text == "a/B.put 1\na/B.put(String, java.sql.Date) 2\na/B.put(int, long[][]) 3\n"
    assert rows(path, "--signatures", "--callers", "put(int, long[][])") == ["  50.0%  100.0%  a/B.put(int, long[][])"]
    assert len(rows(path, "--signatures", "--callers", "put")) == 3
    assert "a/B.put(int, long[][])" in weft("report", path, "--signatures", "-e", "cpu").stdout
    weft("report", path, "--signatures", "-o", tmp_path / "a.html")
    assert "a/B.put(int, long[][])" in (tmp_path / "a.html").read_text()
    assert "only names" in weft("report", "-", "--signatures", input=text, status=1).stderr


def test_names_stay_text(tmp_path):
    path = scripted(tmp_path / "a.jfr", cpu({"a/\033c/B.\033cwork": 1}))
    for view in "--tree", "--by=package", "--callers=\033cwork":
        text = weft("report", path, view).stdout
        assert "\\x1bc" in text and "\033" not in text


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--callers Map.getnode", 1, "there is java/util/HashMap.getNode"),
        ("--callers hashmap.getnode", 1, "there is java/util/HashMap.getNode\n"),
        ("--tree --top 5", 2, "--min-share"),
        ("--callers copy -e cpu", 1, "no stack of -e cpu has 'copy'"),
        ("--tree -o a.html", 2, "are text"),
        ("--tree --callers get", 2, "choose one"),
        ("--by thread", 2, "--threads"),
        ("--tree --min-share much", 2, "not a percentage"),
    ],
)
def test_mistakes(path, tmp_path, options, status, message):
    assert message in weft("report", path, *options.split(), status=status, cwd=tmp_path).stderr


def leading(directory, before, after, *options):
    sides = [
        scripted(directory / name, [*lines, line("flush", time=10 * SECOND)])
        for name, lines in (("a.jfr", before), ("b.jfr", after))
    ]
    head = weft("diff", *sides, *options).stdout.split("\n== ")[1]
    assert head.startswith("Significant changes")
    return [" ".join(row.split()) for row in head.splitlines()[1:] if "method" not in row]


def test_a_diff_leads_with_the_method_behind_a_change_that_is_flat_in_self_time(tmp_path):
    rest = {f"{MAIN};shop/Page.draw;shop/Part{n}.draw": 30 for n in range(30)}
    check = f"{MAIN};shop/Filter.apply;shop/Rules.check"

    def side(each):
        return cpu(
            {**rest, **{f"{check};java/util/regex/Pattern.compile;java/util/regex/P.m{n}": each for n in range(100)}}
        )

    assert leading(tmp_path, side(1), side(6)) == [
        "cpu +30.0 10.0% 40.0% +500% shop/Rules.check, mostly in java/util/regex/Pattern.compile",
        "cpu -30.0 90.0% 60.0% +0% shop/Page.draw",
        "In all: cpu +50% a second.",
    ]
    assert leading(tmp_path, side(6), side(1))[0].startswith("cpu -30.0 40.0% 10.0% -83% shop/Rules.check")


def test_two_samples_of_one_profile_have_no_significant_change(tmp_path):
    chance = random.Random(1)
    stacks = [f"{MAIN};a/B.outer{n % 40};a/B.inner{n}" for n in range(1000)]
    for _ in range(5):
        sides = [[line("cpu", stack) for stack in chance.choices(stacks, range(1000), k=2000)] for _ in range(2)]
        assert leading(tmp_path, *sides)[0].startswith("None")


def test_one_long_wait_among_many_short_ones_is_one_sample(tmp_path):
    def waits(method, count, each):
        return [line("offcpu", f"{MAIN};a/B.{method}", state=2, duration=each, weight=each)] * count

    usual = waits("read", 500, 10 * MS)
    assert leading(tmp_path, usual, [*usual, *waits("sync", 1, 5 * SECOND)])[0].startswith("None")
    assert "new a/B.sync" in leading(tmp_path, usual, [*usual, *waits("sync", 500, 10 * MS)])[0]


@pytest.mark.parametrize("file", ["tcp 10.0.0.1:80 -> 10.0.0.2:5000{}", "pipe:[{}]", "/data/0000{}.log"])
def test_another_port_or_segment_is_no_change(tmp_path, file):
    def writes(run):
        wait = {"call": "write", "file": file.format(run), "duration": SECOND // 100}
        return [line("offcpu", "a/B.reply", time=n * SECOND // 50, **wait) for n in range(400)]

    assert leading(tmp_path, writes(1), writes(2))[0].startswith("None")


def test_collapsed_bytes_do_not_pass_for_samples(tmp_path):
    (tmp_path / "a").write_text("a;b 1048576\na;c 524288\n")
    (tmp_path / "b").write_text("a;b 524288\na;c 1048576\n")
    assert "Unknown for alloc" in weft("diff", "a", "b", "-e", "alloc", cwd=tmp_path).stdout
