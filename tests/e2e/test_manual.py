"""The man page and bash completion have all that --help has, and the docs no link or option that does not exist."""

import os
import re
import shlex
import subprocess

import pytest

from harness.running import weft
from harness.tools import ROOT, WEFT

COMMANDS = ["record", "top", "report", "diff", "doctor", "daemon", "dump"]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    stage = tmp_path_factory.mktemp("install")
    # Other tests are running the executable, so it must not be linked again.
    make = ["make", "--silent", "--old-file=build/weft", "install-manual", f"DESTDIR={stage}", "PREFIX=/usr"]
    subprocess.run(make, cwd=ROOT, check=True)
    return stage / "usr" / "share"


def help_of(command):
    return weft(command, "--help", env={**os.environ, "ARGP_HELP_FMT": "rmargin=2000"}).stdout


def options_of(command):
    return re.findall(r"^(?:  -., |      )(--[a-z-]+)", help_of(command), re.MULTILINE)


def complete(share, typed, cwd=None):
    words = re.findall(r"=|[^ =]+", typed) + [""] * typed.endswith(" ")
    script = f"""
        . /usr/share/bash-completion/bash_completion; . {share}/bash-completion/completions/weft
        COMP_LINE={shlex.quote(typed)} COMP_POINT={len(typed)} COMP_CWORD={len(words) - 1}
        COMP_WORDS=({shlex.join(words)})
        _weft {WEFT}
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    return sorted(subprocess.run(["bash", "-c", script], capture_output=True, text=True, cwd=cwd).stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command(share, command):
    assert re.search(r"^  (weft|-)", help_of(command), re.MULTILINE)[1] == "weft", "examples come first"
    assert complete(share, f"weft {command} --") == sorted(options_of(command))

    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", share / "man" / "man1" / "weft.1"]
    page = subprocess.run(groff, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    section = re.search(rf"^WEFT {command.upper()}$(.*?)^\S", page.stdout, re.MULTILINE | re.DOTALL)[1]
    for line in help_of(command).removeprefix("Usage:").splitlines():
        if not line.startswith("Mandatory"):
            assert " ".join(line.split()).removesuffix(":") in " ".join(section.split())


def test_completion_of_commands_values_and_files(share, tmp_path):
    for name in ("a.jfr", "a.java"):
        (tmp_path / name).touch()
    assert complete(share, "weft ") == sorted([*COMMANDS, "--help", "--version"])
    assert complete(share, "weft report a", tmp_path) == ["a.jfr"]
    assert complete(share, "weft report -e l") == ["live", "lock"]
    assert complete(share, "weft report --format=c") == ["collapsed"]
    assert complete(share, "weft record --java-stacks ") == ["agent", "bpf"]
    assert str(os.getpid()) in complete(share, "weft record -p ")
    assert complete(share, "weft record --alloc --liv") == ["--live", "--live-gc", "--live-objects", "--live-roots"]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves_and_the_readme_leads_to_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{page.name}: {path}#{anchor}"
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []


def test_the_examples_of_the_docs_use_options_that_exist():
    options = {command: re.findall(r"(?<= )--?[\w-]+", help_of(command)) for command in COMMANDS}
    for page in PAGES:
        for command, rest in re.findall(rf"\bweft ({'|'.join(COMMANDS)})( [^`#|\n]*)", page.read_text()):
            used = re.findall(r"(?<= )--?[a-zA-Z][\w-]*", rest.partition(" -- ")[0])
            assert set(used) <= set(options[command]), f"{page.name}: weft {command}{rest}"


def test_the_manual_lists_every_loss_with_its_unit():
    source = (ROOT / "user/model/losses.c").read_text()
    defined = re.findall(r'\[LOSS_\w+\] = {\s*"(\w+)",\s*"(\w+)"', source)
    assert len(defined) == len(re.findall(r"^ +\[LOSS_", source, re.MULTILINE)) > 0

    section = (ROOT / "docs/troubleshooting.md").read_text().split("\n## Losses\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (\w+) \|", section, re.MULTILINE)
    assert sorted((code, unit) for codes, unit in rows for code in re.findall(r"`(\w+)`", codes)) == sorted(defined)


def test_the_files_that_the_pages_name_exist():
    for page in PAGES:
        paths = re.findall(r"`((?:agent|bpf|deploy|docs|scripts|tests|user)/[\w./-]*)[` ]", page.read_text())
        assert [path for path in paths if not (ROOT / path).exists()] == [], page.name
