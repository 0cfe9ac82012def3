"""A document as LaTeX that needs no package, and fits the page of the standard article class."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from ordreg.report.document import Facts, Table
from ordreg.report.render import Renderer

_LINE = 345.0  # points
_CHARACTER = 4.4  # its average width in points, at \footnotesize
_GAP = 6.0  # between columns
_LONGEST_LABEL = 32  # characters; a longer one wraps
_ROWS_ON_PAGE = 48

_GREEK = dict(
    zip(
        "\u03b1\u03b2\u03b3\u03b4\u03b5\u03b6\u03b7\u03b8\u03b9\u03ba\u03bb\u03bc\u03bd\u03be\u03c0"
        "\u03c1\u03c3\u03c4\u03c5\u03c6\u03c7\u03c8\u03c9\u0393\u0394\u0398\u039b\u039e\u03a0\u03a3"
        "\u03a6\u03a8\u03a9",
        [
            "alpha",
            "beta",
            "gamma",
            "delta",
            "varepsilon",
            "zeta",
            "eta",
            "theta",
            "iota",
            "kappa",
            "lambda",
            "mu",
            "nu",
            "xi",
            "pi",
            "rho",
            "sigma",
            "tau",
            "upsilon",
            "varphi",
            "chi",
            "psi",
            "omega",
            "Gamma",
            "Delta",
            "Theta",
            "Lambda",
            "Xi",
            "Pi",
            "Sigma",
            "Phi",
            "Psi",
            "Omega",
        ],
        strict=True,
    )
)
_SYMBOLS = {
    **{letter: rf"$\{name}$" for letter, name in _GREEK.items()},
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{NOT EQUAL TO}": r"$\neq$",
    "\N{ALMOST EQUAL TO}": r"$\approx$",
    "\N{MINUS SIGN}": "$-$",
    "\N{INFINITY}": r"$\infty$",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{RIGHTWARDS ARROW}": r"$\rightarrow$",
}
# What pdfTeX's default fonts have beyond ASCII: some signs and letters, and most accents.
_KNOWN = (
    "\xa1\xa2\xa3\xa5\xa7\xa9\xae\xb0\xb1\xb2\xb3\xb7\xb9\xbc\xbd\xbe\xbf\xc6\xd7\xd8\xdf\xe6\xf7\xf8"
    "\u0131\u0141\u0142\u0152\u0153\u2013\u2014\u2018\u2019\u201c\u201d\u2026\u20ac"
)
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"


def _beyond_ascii(match: re.Match[str]) -> str:
    character = match[0]
    if character in _SYMBOLS or character.isspace():
        return _SYMBOLS.get(character, " ")
    parts = unicodedata.normalize("NFD", character)
    accented = ord(character) < 0x180 and len(parts) == 2 and parts[1] in _ACCENTS
    if accented or character in _KNOWN:
        return character
    # XeTeX and LuaTeX can set any character. pdfTeX would stop, so it shows the code point.
    return rf"{{\ifdefined\Umathcode {character}\else(U+{ord(character):04X})\fi}}"


class Latex(Renderer):
    _ESCAPES = str.maketrans(
        {
            **{char: "\\" + char for char in "&%$#_{}"},
            # A bracket or star that opens a row would be read as part of the \\ before it.
            **{char: "{" + char + "}" for char in "[]*`"},
            "\\": r"\textbackslash{}",
            "~": r"$\sim$",
            "^": r"\textasciicircum{}",
            "<": r"\textless{}",
            ">": r"\textgreater{}",
            "|": r"\textbar{}",
            "\n": " ",
        }
    )

    def escape(self, text: str) -> str:
        escaped = re.sub("-(?=-)", "-{}", text.translate(self._ESCAPES))
        escaped = re.sub(r"[\x00-\x1f\x7f]", " ", escaped)
        return re.sub(r"[^\x00-\x7f]", _beyond_ascii, escaped)

    def join(self, parts: list[str]) -> str:
        return "\n\n\\medskip\n".join(parts)

    def heading(self, text: str) -> str:
        return rf"\noindent\textbf{{{self.escape(text)}}}"

    def paragraph(self, text: str) -> str:
        return rf"{{\noindent\raggedright {self.escape(text)}\par}}"

    def code(self, text: str) -> str:
        return rf"\begin{{quote}}\ttfamily {self.escape(text)}\end{{quote}}"

    def items(self, items: tuple[str, ...]) -> str:
        lines = (rf"\item {self.escape(item)}" for item in items)
        return "\n".join([r"\begin{itemize}\raggedright", *lines, r"\end{itemize}"])

    def facts(self, facts: Facts) -> str:
        lines = [
            rf"{self.escape(name)} & \raggedright {self.escape(value)} \tabularnewline"
            for name, value in facts.pairs
        ]
        return self._tabular(r"@{}p{0.29\linewidth}p{0.67\linewidth}@{}", lines)

    def table(self, table: Table) -> str:
        """A wide or long table goes on in further ones, each with the header and the labels."""
        full = [row for row in (table.header, *table.rows) if len(row) == len(table.header)]
        lengths = [max(map(len, column)) for column in zip(*full, strict=True)]
        parts = []
        for shown in _column_groups(lengths, table.labels):
            columns = "".join(_alignment(lengths[j], j < table.labels) for j in shown)
            head, *body = (
                self._line(row if len(row) < len(lengths) else [row[j] for j in shown], len(shown))
                for row in (table.header, *table.rows)
            )
            for start in range(0, max(len(body), 1), _ROWS_ON_PAGE):
                lines = [
                    r"\hline",
                    head,
                    r"\hline",
                    *body[start : start + _ROWS_ON_PAGE],
                    r"\hline",
                ]
                parts.append(self._tabular(columns, lines))
        small = rf"\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}"
        return f"{{{small}\n{self.join(parts)}\\par}}"

    def _line(self, row: Sequence[str], width: int) -> str:
        if len(row) < width:
            return rf"\multicolumn{{{width}}}{{l}}{{\textit{{{self.escape(row[0])}}}}} \\"
        return " & ".join(map(self.escape, row)) + r" \\"

    def _tabular(self, columns: str, lines: list[str]) -> str:
        return "\n".join([rf"\noindent\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}"])


def _alignment(length: int, is_label: bool) -> str:
    if length > _LONGEST_LABEL:
        return f"p{{{_LONGEST_LABEL * _CHARACTER:.0f}pt}}"
    return "l" if is_label else "r"


def _column_groups(lengths: list[int], n_labels: int) -> Iterator[list[int]]:
    """Runs of columns that fit on a line beside the labels."""
    widths = [min(length, _LONGEST_LABEL) * _CHARACTER + _GAP for length in lengths]
    group = labels = list(range(n_labels))
    for j in range(n_labels, len(widths)):
        if len(group) > n_labels and sum(widths[i] for i in (*group, j)) > _LINE:
            yield group
            group = labels
        group = [*group, j]
    yield group
