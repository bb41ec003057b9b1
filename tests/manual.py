"""The README and the pages of docs/ are inputs to tests."""

import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, page):
    return re.findall(rf"(?s)```(?:{language})\n(.*?)```", (ROOT / page).read_text())


def commands(page):
    """Yield each command of the page's shell blocks, with the output that the page shows for it, if any.

    A command whose comment says that it fails is negated.
    """
    for block in blocks("sh|console", page):
        if block.startswith("$ "):
            command, _, shown = block.removeprefix("$ ").partition("\n")
            yield command, shown
        else:
            lines = (re.sub(r"(.*?) +# this fails$", r"! \1", line) for line in block.replace("\\\n", "").splitlines())
            yield from ((re.sub(r" +# .*", "", line), None) for line in lines)


def saved_files(page):
    """Return the files that the page has its reader save."""
    return dict(re.findall(r"(?s)Save this as `([^`]+)`:\n\n```\w+\n(.*?)```", (ROOT / page).read_text()))


def spans(pattern):
    """Return the inline code in the prose and the tables that matches the pattern."""
    prose = (re.sub(r"(?s)```.*?```", "", page.read_text()) for page in PAGES)
    return sorted({span for text in prose for span in re.findall(r"`([^`]+)`", text) if re.fullmatch(pattern, span)})
