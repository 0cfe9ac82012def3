"""A document as a Word file, whose tables are ruled as journals rule them."""

import os
import re
from itertools import zip_longest
from typing import Any

import numpy as np

try:
    import docx
except ImportError as error:
    raise ImportError('to_docx needs python-docx: pip install "ordreg[word]".') from error
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.report.document import Document, Indented, Table
from ordreg.report.render import Writer

# All in points.
_FONT_SIZE = 9
_CHARACTER = 5.0  # the width of a digit, with a little to spare
_MARGIN = 4.0  # on each side of a cell
_SPARE = 0.5  # in each cell, against rounding
_LONGEST_LABEL = 32  # characters; a longer one wraps
_SHORTEST_WRAPPED = 12  # the same, where the table would otherwise be split
_ROWS_ON_PAGE = 40
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_docx(document: Document, target: Any) -> None:
    """Add to `target` if it is a python-docx document; otherwise write a new file there."""
    if isinstance(target, docx.document.Document):
        Word(target).parts(document)
        return
    if not (isinstance(target, str | os.PathLike) or hasattr(target, "write")):
        raise OrdregError(f"to_docx takes a path such as 'table.docx', not {target!r}.")
    file = docx.Document()
    # The blank document names python-docx as its author.
    file.core_properties.author = file.core_properties.comments = ""
    file.styles["Normal"].font.name = "Times New Roman"
    file.sections[0].left_margin = file.sections[0].right_margin = Inches(1)
    Word(file).parts(document)
    file.save(os.fspath(target) if isinstance(target, os.PathLike) else target)


class Word(Writer[object]):
    """Each method adds to the end of a python-docx document.

    It uses no named style, since the caller's own template may lack any.
    """

    def __init__(self, file: Any) -> None:
        self.file = file

    def heading(self, text: str) -> object:
        paragraph = self.file.add_paragraph()
        paragraph.paragraph_format.keep_with_next = True
        _add_text(paragraph, text, size=None).bold = True
        return paragraph

    def paragraph(self, text: str) -> Any:
        paragraph = self.file.add_paragraph()
        _add_text(paragraph, text)
        return paragraph

    def code(self, text: str) -> object:
        paragraph = self.paragraph(text)
        paragraph.runs[0].font.name = "Courier New"
        return paragraph

    def items(self, items: tuple[str, ...]) -> object:
        return [self.paragraph(f"\N{BULLET} {item}") for item in items]

    def table(self, table: Table) -> object:
        """A wide table wraps its words. If that is not enough, it goes on in further tables."""
        section = self.file.sections[-1]
        line = (section.page_width - section.left_margin - section.right_margin) / Pt(1)
        margins = np.array([1 if j in table.marks else 2 for j in range(table.width)]) * _MARGIN
        least = _wrapped_lengths(table) * _CHARACTER + margins + _SPARE
        ample = np.minimum(table.lengths(), _LONGEST_LABEL) * _CHARACTER + margins + _MARGIN
        ample = np.maximum(ample, least)
        if table.labels == table.width:  # only words, whose last column takes the rest of the line
            ample[-1] = max(line - ample[:-1].sum(), ample[-1])
        grids = []
        for columns in table.split(least.tolist(), line):
            wanted, room = (ample - least)[columns], line - least[columns].sum()
            share = np.clip(room / max(wanted.sum(), 1), 0, 1)
            widths = least[columns] + share * wanted
            grids.append(self._grid(table.select(columns), widths.tolist()))
        return grids

    def _grid(self, table: Table, widths: list[float]) -> object:
        grid = self.file.add_table(0, table.width)
        grid.autofit = False
        for column, width in zip(grid.columns, widths, strict=True):
            column.width = Pt(width)
        for spans in table.spans():
            cells = _add_row(grid, in_header=True)
            for text, start, stop in spans:
                joined = cells[start].merge(cells[stop - 1])
                _fill(joined, text, WD_ALIGN_PARAGRAPH.CENTER)
        if any(table.header):
            cells = _add_row(grid, in_header=True)
            for cell in cells:
                _rule(cell._tc.get_or_add_tcPr(), "w:tcBorders", "bottom")
            _fill_row(table, cells, table.header)
        for row, following in zip_longest(table.rows, table.rows[1:]):
            cells = _add_row(grid)
            _fill_row(table, cells, row)
            if following and _belong_together(row, following):
                for cell in cells:
                    cell.paragraphs[0].paragraph_format.keep_with_next = True
        if len(table.rows) <= _ROWS_ON_PAGE:  # such a table is not broken across pages
            for paragraph in grid._tbl.iter(qn("w:p")):
                paragraph.get_or_add_pPr().keepNext_val = True
        if any(table.header):
            _rule(grid._tbl.tblPr, "w:tblBorders", "top", "bottom")
        # Word joins two tables that have no paragraph between them.
        gap = self.file.add_paragraph().paragraph_format
        gap.space_after, gap.line_spacing = 0, Pt(_FONT_SIZE)
        return grid


def _belong_together(row: tuple[str, ...], following: tuple[str, ...]) -> bool:
    """A page does not end after a heading, or between estimates and the errors below them."""
    return not any(row[1:]) or not following[0]


def _wrapped_lengths(table: Table) -> Floats:
    """The characters that each column needs if words wrap. Figures and intervals never do."""

    def length(text: str) -> float:
        return len(text) - 0.45 * sum(map(text.count, " .,()-"))  # these are narrow

    def longest_word(text: str) -> float:
        widths = (len(w) + 0.6 * (w.count("m") + w.count("w")) for w in re.split("[ -]", text))
        return 0.9 * max(widths) + 0.7  # small letters, and a capital

    def needs(text: str) -> float:
        if not any(map(str.isalpha, text)):
            return length(text)
        wrapped = max(longest_word(text), min(len(text), _SHORTEST_WRAPPED))
        return min(wrapped + 2 * isinstance(text, Indented), _LONGEST_LABEL)

    body = [row for row in table.rows if not table.is_subheading(row)]
    lengths = np.array(
        [
            max([longest_word(heading), *map(needs, cells)])
            for heading, *cells in zip(table.header, *body, strict=True)
        ],
        dtype=float,
    )
    for spans in table.spans():
        for text, start, stop in spans:
            lengths[start] += max(longest_word(text) - lengths[start:stop].sum(), 0)
    return lengths


def _add_row(grid: Any, in_header: bool = False) -> Any:
    """The cells of a new row. Word repeats the header's rows on each page."""
    row = grid.add_row()
    if in_header:
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    return row.cells


def _fill_row(table: Table, cells: Any, row: tuple[str, ...]) -> None:
    if table.is_subheading(row):
        paragraph = _fill(cells[0].merge(cells[-1]), row[0], WD_ALIGN_PARAGRAPH.LEFT)
        paragraph.runs[0].italic = True
        _set_margins(cells[0], left=True)
        return
    for j, (cell, text) in enumerate(zip(cells, row, strict=True)):
        left = table.is_aligned_left(j)
        paragraph = _fill(cell, text, WD_ALIGN_PARAGRAPH.LEFT if left else WD_ALIGN_PARAGRAPH.RIGHT)
        if isinstance(text, Indented):
            paragraph.paragraph_format.left_indent = Pt(2 * _CHARACTER)
        _set_margins(cell, left=j not in table.marks, right=j + 1 not in table.marks)


def _set_margins(cell: Any, **has_margin: bool) -> None:
    """python-docx has no call for these."""
    margins = OxmlElement("w:tcMar")
    for side, is_open in has_margin.items():
        twips = str(Pt(_MARGIN).twips if is_open else 0)
        margins.append(OxmlElement(f"w:{side}", {qn("w:w"): twips, qn("w:type"): "dxa"}))
    cell._tc.get_or_add_tcPr().append(margins)


def _fill(cell: Any, text: str, alignment: WD_ALIGN_PARAGRAPH) -> Any:
    [paragraph] = cell.paragraphs
    layout = paragraph.paragraph_format
    layout.alignment, layout.space_after = alignment, 0
    layout.line_spacing = Pt(_FONT_SIZE + 4)  # exact, or an empty cell would be the tallest
    _add_text(paragraph, text)
    return paragraph


def _add_text(paragraph: Any, text: str, size: int | None = _FONT_SIZE) -> Any:
    run = paragraph.add_run(_NOT_IN_XML.sub(" ", text))
    if size is not None:
        run.font.size = Pt(size)
    return run


def _rule(properties: Any, tag: str, *sides: str) -> None:
    """python-docx has no call for borders. The schema wants them before a table's layout."""
    borders = OxmlElement(tag)
    for side in sides:
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))
    properties.insert_element_before(borders, "w:tblLayout")
