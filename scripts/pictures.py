"""Remakes the manual's pictures and printed results, by running the code of its pages.

    python scripts/pictures.py [PAGE ...]

A page that shows `images/x.png` saves `x.png`, or `x.html`, of which Chromium takes a picture.
A `text` block right after a `python` block holds what that block prints.
"""

import io
import re
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The README shows the plot of `fastcast demo`, and not one of its own code.
DEMO_PICTURE = ROOT / "docs" / "images" / "demo.png"
# Enough for the smooth edges of a chart, and much smaller than full colour.
COLOURS = 64

_EXAMPLE = re.compile(r"```python\n(?P<code>.*?)```(?P<printed>\n\n```text\n.*?```)?", re.DOTALL)


def run_examples(page: Path, names: dict[str, object]) -> str:
    """Runs a page's Python in `names`, and returns the page with what that printed."""

    def run(example: re.Match[str]) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            exec(example["code"], names)
        shown = f"\n\n```text\n{printed.getvalue()}```" if example["printed"] else ""
        return f"```python\n{example['code']}```{shown}"

    with pd.option_context("display.width", 100, "display.max_columns", None):
        return _EXAMPLE.sub(run, page.read_text("utf-8"))


def pictures_of(page: Path) -> list[Path]:
    links = re.findall(r"!\[[^]]*\]\((.*?)\)", page.read_text("utf-8"))
    return [(page.parent / link).resolve() for link in links]


def remake(picture: Path) -> None:
    """Takes the picture from what its page left in the current folder."""
    web_page = Path(picture.stem + ".html").resolve()
    if picture == DEMO_PICTURE:
        demo = [sys.executable, "-m", "fastcast", "demo", "--plot", picture.name]
        subprocess.run(demo, check=True, capture_output=True)
    elif web_page.exists():
        # Chromium does not start as root with its sandbox.
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
        browser += ["--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=profile"]
        view = ["--window-size=1100,1200", "--hide-scrollbars", "--virtual-time-budget=5000"]
        shot = [f"--screenshot={picture.name}", web_page.as_uri()]
        subprocess.run([*browser, *view, *shot], check=True, capture_output=True)
    image = Image.open(picture.name).convert("RGB")
    image.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(picture, optimize=True)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if pictures_of(page) or "```text" in page.read_text("utf-8"):
            with TemporaryDirectory() as folder, chdir(folder):
                page.write_text(run_examples(page, {}), "utf-8")
                for picture in pictures_of(page):
                    remake(picture)
            print(page.relative_to(ROOT))
