"""A document as LaTeX that needs no package, and fits the page of the standard article class."""

import re
import unicodedata

from ordreg.report.document import Facts, Indented, Span, Table
from ordreg.report.render import Renderer

_LINE = 345.0  # points
_CHARACTER = 4.4  # its average width in points, at \footnotesize
_GAP = 6.0  # between columns
_LONGEST_LABEL = 32  # characters; a longer one wraps
_ROWS_ON_PAGE = 48
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")

# The Greek letters that have a command, by Unicode's name for them.
_SMALL_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lamda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITAL_GREEK = "Gamma Delta Theta Lamda Xi Pi Sigma Phi Psi Omega"
_COMMANDS = {"epsilon": "varepsilon", "phi": "varphi", "lamda": "lambda", "Lamda": "Lambda"}
_GREEK = {
    unicodedata.lookup(f"GREEK {case} LETTER {name}"): _COMMANDS.get(name, name)
    for case, names in (("SMALL", _SMALL_GREEK), ("CAPITAL", _CAPITAL_GREEK))
    for name in names.split()
}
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
        return _NOT_ASCII.sub(_beyond_ascii, escaped)

    def join(self, parts: list[str]) -> str:
        return "\n\n\\medskip\n".join(parts)

    def heading(self, text: str) -> str:
        return rf"\noindent\textbf{{{self.escape(text)}}}\par\nobreak"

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
        widths = [
            min(length, _LONGEST_LABEL) * _CHARACTER + (0 if j in table.marks else _GAP)
            for j, length in enumerate(table.lengths(_length))
        ]
        parts = []
        for columns in table.split(widths, _LINE):
            parts += self._pages(table.select(columns))
        small = rf"\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}"
        return f"{{{small}\n{self.join(parts)}\\par}}"

    def _pages(self, table: Table) -> list[str]:
        lengths = table.lengths(_length)
        columns = "".join(_alignment(table, j, length) for j, length in enumerate(lengths))
        head = [*map(self._spans, table.spans()), self._line(table, table.header)]
        body = [self._line(table, row) for row in table.rows]
        pages = [body[i : i + _ROWS_ON_PAGE] for i in range(0, len(body), _ROWS_ON_PAGE)] or [[]]
        rule = r"\hline"
        return [self._tabular(columns, [rule, *head, rule, *page, rule]) for page in pages]

    def _spans(self, spans: list[Span]) -> str:
        cells = (rf"\multicolumn{{{b - a}}}{{c}}{{{self.escape(text)}}}" for text, a, b in spans)
        return " & ".join(cells) + r" \\"

    def _line(self, table: Table, row: tuple[str, ...]) -> str:
        if table.is_subheading(row):
            return rf"\multicolumn{{{table.width}}}{{l}}{{\textit{{{self.escape(row[0])}}}}} \\"
        cells = []
        for j, text in enumerate(row):
            escaped = self.escape(text)
            if isinstance(text, Indented):
                escaped = rf"\hspace*{{1em}}{escaped}"
            elif j >= table.labels:  # in math mode a hyphen is a minus sign
                escaped = re.sub(r"(?<![^ (])-\d+(\.\d+)?", r"$\g<0>$", escaped)
            cells.append(escaped)
        return " & ".join(cells) + r" \\"

    def _tabular(self, columns: str, lines: list[str]) -> str:
        return "\n".join([rf"\noindent\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}"])


def _length(text: str) -> int:
    """In characters of average width. Points and brackets are narrow, and minus signs wide."""
    narrow, wide = (sum(map(text.count, marks)) for marks in (" .,()", "-<%"))
    spelt_out = _NOT_ASCII.sub(_beyond_ascii, text).count(r"\Umathcode")  # as (U+4E2D)
    return round(len(text) - 0.35 * narrow + 0.5 * wide + 9 * spelt_out)


def _alignment(table: Table, column: int, length: int) -> str:
    if column in table.marks:
        return "@{}l"
    if length > _LONGEST_LABEL:
        return f"p{{{_LONGEST_LABEL * _CHARACTER:.0f}pt}}"
    return "l" if column < table.labels else "r"
