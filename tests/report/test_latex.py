"""LaTeX output compiles under pdfTeX, within the page. The tests skip where it is absent."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import ordreg

DATA = ordreg.datasets.simulate_warm(600)
LABELS = ["≥ 65 μg/m²", "≤ 5 € für Ørsted", "Łódź ą þ «x»", "中 \U0001f600"]
DATA["dose"] = np.resize(LABELS, 600)
FIT = ordreg.fit("warm ~ male + dose + age", DATA)
RESULTS = {
    "summary": lambda: FIT,
    "long labels": lambda: ordreg.fit("warm ~ C(male, Treatment('Women')) * C(white, Sum)", DATA),
    "comparison": lambda: FIT.compare_multinomial(3),
    "brant": FIT.brant,
    "table": lambda: ordreg.table([FIT] * 9, {"age": "50% & $_{ \\"}, True, stars=True),
    "shares": lambda: ordreg.shares(DATA, "warm", ["dose", "male"]),
    "matrix": lambda: ordreg.correlations(ordreg.datasets.load("anes96")),
}


def test_symbols_become_commands():
    text = FIT.as_latex()
    assert r"$\geq$ 65 $\mu$g" in text and r"$\leq$" in text


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="pdflatex is not installed")
@pytest.mark.parametrize("result", RESULTS)
def test_compiles_within_the_page(result, tmp_path):
    body = RESULTS[result]().as_latex()
    page = f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}"
    (tmp_path / "page.tex").write_text(page, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-600:]
    assert not re.findall(r"Overfull \\[hv]box.*", done.stdout)
