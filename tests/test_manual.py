"""The examples, and the Python in the README and docs, run as written."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from fastcast.modelfile.registry import RECORD_TAGS, RECORD_TYPES

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if "```python" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    try:
        exec("\n".join(code), {})
    finally:
        # A record that a page defines is no part of the file format, which other tests list.
        for kind in [each for each in RECORD_TAGS if not each.__module__.startswith("fastcast.")]:
            del RECORD_TYPES[RECORD_TAGS.pop(kind)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_lorenz(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["lorenz.py", str(tmp_path / "lorenz.png")])
    assert runpy.run_path(ROOT / "examples" / "lorenz.py")["valid"] > 3
    assert (tmp_path / "lorenz.png").exists()


def test_predictive_control(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["predictive_control.py", str(tmp_path / "loop.png")])
    assert abs(runpy.run_path(ROOT / "examples" / "predictive_control.py")["offset"]) < 0.005
    assert (tmp_path / "loop.png").exists()
