"""Word files hold what the terminal prints."""

import io
import sys
import zipfile

import docx
import numpy as np
import pytest

import ordreg

DATA = ordreg.datasets.simulate_warm(300)
FIT = ordreg.fit("warm ~ male + age", DATA)
RESULTS = {
    "fit": lambda: FIT,
    "summary": lambda: FIT.summary(0.1),
    "test": lambda: FIT.wald_test("age"),
    "brant": FIT.brant,
    "anova": FIT.anova,
    "diagnosis": FIT.diagnose,
    "correlations": lambda: ordreg.correlations(DATA[["warm", "yr89", "age"]]),
}


def written(result):
    stream = io.BytesIO()
    result.to_docx(stream)
    return stream


def words_of(file):
    return " ".join(text.text or "" for text in file.element.xpath("//w:t")).split()


@pytest.mark.parametrize("name", RESULTS)
def test_word_has_the_printed_words_in_order(name):
    result = RESULTS[name]()
    printed = [word for word in str(result).split() if word.strip("-=")]
    found = words_of(docx.Document(written(result)))
    assert [word for word in found if word.strip("-=\N{BULLET}")] == printed


def test_figures_stand_in_their_cells(tmp_path):
    FIT.to_docx(tmp_path / "fit.docx")
    _, estimates = docx.Document(tmp_path / "fit.docx").tables
    rows = {row.cells[0].text: [cell.text for cell in row.cells[1:]] for row in estimates.rows}
    assert rows[""][:2] == ["estimate", "std. error"]
    shown = list(map(float, rows["male[T.Women]"][:2]))
    assert shown == pytest.approx(FIT.tidy().iloc[0, :2].tolist(), abs=5e-4)


def test_users_text_stays_text():
    labels = ["a", '</w:t><w:fldSimple w:instr="DATE"/>', "b &amp; \x07c \U0001f600"]
    m = ordreg.fit("warm ~ g", DATA.assign(g=np.resize(labels, 300)))
    stream = written(m)
    assert b"<w:fldSimple" not in zipfile.ZipFile(stream).read("word/document.xml")
    text = " ".join(words_of(docx.Document(stream)))
    assert labels[1] in text and "b &amp; c \U0001f600" in text


def test_results_add_to_an_open_document():
    file = docx.Document()
    file.add_paragraph("Results")
    FIT.to_docx(file)
    FIT.anova().to_docx(file)
    assert file.paragraphs[0].text == "Results" and len(file.tables) == 3
    with pytest.raises(ordreg.OrdregError, match="takes a path"):
        FIT.to_docx(None)


def test_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)
    monkeypatch.delitem(sys.modules, "ordreg.report.word", raising=False)
    with pytest.raises(ImportError, match=r"ordreg\[word\]"):
        written(FIT)


def test_a_scan_writes_its_summary():
    scan = ordreg.scan("warm ~ male", DATA, ["age", "ed"])
    assert words_of(docx.Document(written(scan))) == words_of(
        docx.Document(written(scan.summary()))
    )


def test_a_long_table_is_not_broken_between_an_estimate_and_its_error():
    data = DATA.assign(site=np.arange(len(DATA)) % 24)
    table = ordreg.table(ordreg.fit("warm ~ age + C(site)", data), below=True)
    [grid] = docx.Document(written(table)).tables
    labels = [row.cells[0].text for row in grid.rows]
    kept = [bool(row.cells[0].paragraphs[0].paragraph_format.keep_with_next) for row in grid.rows]
    age = labels.index("age")
    assert labels[age : age + 3] == ["age", "", "site"]
    assert kept[age : age + 3] == [True, False, True]
