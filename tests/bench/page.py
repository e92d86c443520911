"""How long the page takes to answer in Chromium with 200,000 distinct frames, beside a page of 2,000: page.py"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness.browser import chromium, opened  # noqa: E402
from harness.running import weft  # noqa: E402
from tables import interleaved, show  # noqa: E402

THIRD_ROW = "{clientX: 200, clientY: flame.getBoundingClientRect().top + 2.5 * ROW}"
ACTIONS = {
    "hover": f"flame.dispatchEvent(new PointerEvent('pointermove', {THIRD_ROW}))",
    "zoom": f"flame.dispatchEvent(new MouseEvent('click', {THIRD_ROW}))",
    "undo zoom": "document.querySelector('.chip').click()",
    "search": "search.value = 'L1.*7'; search.dispatchEvent(new Event('input'))",
    "reverse": "reversed.click()",
}


def make_page(directory, frames):
    rows = (f"main;a/P{i % 40}.run;a/C{i % 5000}.call;a/L{i}.work {1 + i % 7}\n" for i in range(frames))
    weft("report", "-", "-o", directory / f"{frames}.html", input="".join(rows))
    return directory / f"{frames}.html"


def main():
    with tempfile.TemporaryDirectory() as name, chromium() as browser:

        def measure(path):
            with opened(browser, path) as page:
                figures = {"load, ms": page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")}
                for action, script in ACTIONS.items():
                    timed = f"() => {{ const start = performance.now(); {script}; return performance.now() - start; }}"
                    figures[f"{action}, ms"] = page.evaluate(timed)
                return figures

        pages = {f"{frames:,} frames": make_page(Path(name), frames) for frames in (200_000, 2_000)}
        show(interleaved(3, pages, measure), ours="200,000 frames")


if __name__ == "__main__":
    main()
