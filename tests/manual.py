"""The README and the pages of docs/ are inputs to tests."""

import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, page):
    return re.findall(rf"(?s)```(?:{language})\n(.*?)```", (ROOT / page).read_text())


def commands(page):
    """Yield each command of the page's shell blocks, with the output that the page shows for it, if any."""
    for block in blocks("sh|console", page):
        if block.startswith("$ "):
            command, _, shown = block.removeprefix("$ ").partition("\n")
            yield command, shown
        else:
            yield from ((re.sub(r" +# .*", "", line), None) for line in block.replace("\\\n", "").splitlines())


def spans(pattern):
    """Return the inline code in the prose and the tables that matches the pattern."""
    prose = (re.sub(r"(?s)```.*?```", "", page.read_text()) for page in PAGES)
    return sorted({span for text in prose for span in re.findall(r"`([^`]+)`", text) if re.fullmatch(pattern, span)})
