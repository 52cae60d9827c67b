"""The examples, and the Python in the README and docs, run as written."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})


def test_lorenz(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["lorenz.py", str(tmp_path / "lorenz.png")])
    assert runpy.run_path(ROOT / "examples" / "lorenz.py")["valid"] > 3
    assert (tmp_path / "lorenz.png").exists()


def test_predictive_control():
    assert runpy.run_path(ROOT / "examples" / "predictive_control.py")["settled"] < 0.02
