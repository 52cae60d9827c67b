"""The examples, and the Python in the README and docs, run as written."""

import re
import runpy
import sys

import pytest

from fastcast.modelfile.registry import RECORD_TAGS, RECORD_TYPES
from scripts.pictures import DEMO_PICTURE, PAGES, ROOT, pictures_of, run_examples

WITH_CODE = [page for page in PAGES if "```python" in page.read_text("utf-8")]
INDEX = ROOT / "docs" / "README.md"
MOST_PICTURE_BYTES = 80_000

# What a page's text says of its example, as a check of the names that the example leaves.
CLAIMS = {
    "docs/control.md": "abs(np.mean(log[-50:], axis=0)[1] - setpoints[-1]) < 0.005",
    "docs/dirty-data.md": "list(findings['kind']) == ['code', 'stuck', 'drop']",
    "docs/forecasting.md": "result.metrics['mae'][0] < result.metrics['mae'][1] / 2",
    "docs/identification.md": "np.abs(run - level[2400:]).max() < 0.03",
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
@pytest.mark.parametrize("page", WITH_CODE, ids=name_of)
def test_the_code_of_a_page_runs_and_draws_its_pictures(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        run_examples(page, names := {})
    finally:
        # A record that a page defines is no part of the file format, which other tests list.
        for kind in [each for each in RECORD_TAGS if not each.__module__.startswith("fastcast.")]:
            del RECORD_TYPES[RECORD_TAGS.pop(kind)]
    shown = {picture.stem for picture in pictures_of(page) if picture != DEMO_PICTURE}
    assert shown <= {path.stem for path in tmp_path.iterdir() if path.suffix in (".png", ".html")}
    if claim := CLAIMS.get(name_of(page)):
        assert eval(claim, names)


def links(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_the_links_of_a_page_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_index_leads_to_every_page():
    assert set(PAGES) - {target for target, _ in links(INDEX)} == {INDEX}


def test_every_picture_is_shown_and_small():
    stored = set(DEMO_PICTURE.parent.iterdir())
    assert stored == {picture for page in PAGES for picture in pictures_of(page)}
    assert [each.name for each in stored if each.stat().st_size >= MOST_PICTURE_BYTES] == []


def test_lorenz(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["lorenz.py", str(tmp_path / "lorenz.png")])
    assert runpy.run_path(ROOT / "examples" / "lorenz.py")["valid"] > 3
    assert (tmp_path / "lorenz.png").exists()
