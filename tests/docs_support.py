"""Run the manual's examples. As a script, rewrite the output and the pictures that they show.

    python tests/docs_support.py [PAGE ...]

An example is a `python` block. A `text` block right after it is what it prints, and a picture right
after either is the last figure that it draws. The examples of a page share their variables.
"""

import contextlib
import io
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib import pyplot
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
    r"(?:\n!\[[^\]]*\]\((?P<picture>[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


def run(page: Path) -> Iterator[tuple[re.Match, str]]:
    """Yield each example of a page with what it printed, while its figures are still open."""
    namespace = {"__name__": "manual"}
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        printed = io.StringIO()
        with (
            contextlib.redirect_stdout(printed),
            pd.option_context("display.width", 100, "display.max_columns", 20),
        ):
            exec(compile(example["code"], str(page), "exec"), namespace)
        yield example, "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        pyplot.close("all")


def save_picture(path: Path) -> None:
    """Save the current figure with 256 colours, which makes the file much smaller."""
    drawn = io.BytesIO()
    pyplot.gcf().savefig(drawn, dpi=100, bbox_inches="tight")
    picture = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(path, optimize=True)


def refresh(page: Path) -> None:
    text = page.read_text("utf-8")
    pieces, copied_to = [], 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example, printed in run(page):
            if example["output"] is not None:
                pieces += [text[copied_to : example.start("output")], printed]
                copied_to = example.end("output")
            if example["picture"]:
                save_picture(page.parent / example["picture"])
    page.write_text("".join([*pieces, text[copied_to:]]), "utf-8")


if __name__ == "__main__":
    pyplot.switch_backend("Agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
