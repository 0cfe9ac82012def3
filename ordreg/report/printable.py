"""The base of every result that prints."""

from abc import ABC, abstractmethod
from typing import Any

from ordreg.pickles import Stamped
from ordreg.report.document import Document
from ordreg.report.latex import Latex
from ordreg.report.render import Html, Markdown, Text


class Printable(Stamped, ABC):
    """A result that shows itself in every format. A dataclass needs `repr=False` to keep this."""

    @abstractmethod
    def _document(self) -> Document: ...

    def __repr__(self) -> str:
        return Text().render(self._document())

    def _repr_html_(self) -> str:
        return self.as_html()

    def as_html(self) -> str:
        """The result as an HTML fragment."""
        return Html().render(self._document())

    def as_latex(self) -> str:
        """The result as LaTeX, which needs no package."""
        return Latex().render(self._document())

    def as_markdown(self) -> str:
        """The result as Markdown with pipe tables."""
        return Markdown().render(self._document())

    def to_docx(self, path: Any) -> None:
        """Write the result for Word. This needs python-docx: `pip install "ordreg[word]"`.

        Args:
            path: The file to write, or a binary stream; or a `docx.Document` to add the result to.
        """
        from ordreg.report.word import write_docx

        write_docx(self._document(), path)
