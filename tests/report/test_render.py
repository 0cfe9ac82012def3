"""Edge cases of the writers and the diagrams."""

import pytest
from matplotlib.figure import Figure

from ordreg.report.document import Document, Facts
from ordreg.report.latex import Latex
from ordreg.report.plots.path_diagram import Diagram
from ordreg.report.render import Html, Markdown, Text


@pytest.mark.parametrize("renderer", [Text(), Html(), Markdown(), Latex()])
def test_no_facts_print_nothing(renderer):
    with_empty = Document("Title", (Facts(()), "A sentence."))
    assert renderer.render(with_empty) == renderer.render(Document("Title", ("A sentence.",)))


def test_a_dollar_in_a_path_diagram_is_escaped_once():
    diagram = Diagram()
    diagram.box("in $", 0, 0)
    assert [text.get_text() for text in diagram.draw(Figure().subplots()).texts] == [r"in \$"]
