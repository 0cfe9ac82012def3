"""The manual's examples run and print what the manual shows, and the quickstart runs."""

import subprocess
import sys

import pytest
from docs_support import PAGES, ROOT, run
from matplotlib import pyplot


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_shows_what_its_examples_give(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    remedy = f"If the change is meant, run: python tests/docs_support.py {page.relative_to(ROOT)}"
    for example, printed in run(page):
        if example["output"] is not None:
            assert printed.split() == example["output"].split(), remedy
        if example["picture"]:
            assert pyplot.get_fignums(), "The example above a picture must draw it."
            assert (page.parent / example["picture"]).exists(), remedy


def test_quickstart_says_that_its_data_are_simulated():
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples" / "quickstart.py"], text=True
    )
    assert "simulated" in output and "male[T.Women]" in output and "Probabilities" in output
