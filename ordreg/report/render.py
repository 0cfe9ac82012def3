"""A document as terminal text, HTML or Markdown."""

import html
import re
import textwrap
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from ordreg.report.document import Code, Document, Facts, Indented, Items, Span, Table

_WIDTH = 88

Part = TypeVar("Part")


class Writer(ABC, Generic[Part]):
    """One output format. Each method escapes the text that it is given."""

    def parts(self, document: Document) -> list[Part]:
        parts = [self.title(document.title)] if document.title else []
        for block in document.blocks:
            if isinstance(block, Table):
                if block.title:
                    parts.append(self.heading(block.title))
                parts.append(self.table(block))
            elif isinstance(block, Facts):
                if block.pairs:
                    parts.append(self.facts(block))
            elif isinstance(block, Items):
                if block.items:
                    parts += [self.heading(block.title), self.items(block.items)]
            elif isinstance(block, Code):
                parts.append(self.code(block.text))
            elif block:
                parts.append(self.paragraph(block))
        return parts

    def title(self, text: str) -> Part:
        return self.heading(text)

    def facts(self, facts: Facts) -> Part:
        return self.table(Table(("", ""), facts.pairs, labels=2))

    @abstractmethod
    def code(self, text: str) -> Part: ...

    @abstractmethod
    def heading(self, text: str) -> Part: ...

    @abstractmethod
    def paragraph(self, text: str) -> Part: ...

    @abstractmethod
    def items(self, items: tuple[str, ...]) -> Part: ...

    @abstractmethod
    def table(self, table: Table) -> Part: ...


class Renderer(Writer[str]):
    """A format that is text."""

    def render(self, document: Document) -> str:
        return self.join(self.parts(document))

    def join(self, parts: list[str]) -> str:
        return "\n\n".join(parts)

    def code(self, text: str) -> str:
        return textwrap.indent(text, "    ")


def _fill(text: str, first: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


class Text(Renderer):
    def title(self, text: str) -> str:
        return f"{text}\n{'=' * min(len(text), _WIDTH)}"

    def heading(self, text: str) -> str:
        return text

    def paragraph(self, text: str) -> str:
        return _fill(text)

    def items(self, items: tuple[str, ...]) -> str:
        return "\n".join(_fill(item, "- ") for item in items)

    def facts(self, facts: Facts) -> str:
        width = max(len(name) for name, _ in facts.pairs) + 2
        return "\n".join(_fill(value, name.ljust(width)) for name, value in facts.pairs)

    def table(self, table: Table) -> str:
        lengths = table.lengths()
        gaps = [0 if j == 0 or j in table.marks else 2 for j in range(table.width)]
        rule = "-" * (sum(lengths) + sum(gaps))

        def line(row: tuple[str, ...]) -> str:
            if table.is_subheading(row):
                return f"-- {row[0]} ".ljust(len(rule), "-")
            cells = []
            for j, text in enumerate(row):
                text = f"  {text}" if isinstance(text, Indented) else text
                align = str.ljust if table.is_aligned_left(j) else str.rjust
                cells.append(" " * gaps[j] + align(text, lengths[j]))
            return "".join(cells).rstrip()

        def centred(span: Span) -> str:
            room = sum(lengths[span.start : span.stop]) + sum(gaps[span.start + 1 : span.stop])
            return " " * gaps[span.start] + span.text.center(room)

        head = ["".join(map(centred, spans)).rstrip() for spans in table.spans()]
        head.append(line(table.header))
        if not (table.rows and table.is_subheading(table.rows[0])):
            head.append(rule)
        return "\n".join([*head, *map(line, table.rows)])


def _indent(text: str) -> str:
    """For HTML and Markdown. It is a character, since viewers of notebooks drop styles."""
    return "&emsp;" if isinstance(text, Indented) else ""


class Html(Renderer):
    @staticmethod
    def escape(text: str) -> str:
        # A dollar alone in its element cannot pair with another to open MathJax's math mode.
        return html.escape(text, quote=False).replace("$", "<span>$</span>")

    def join(self, parts: list[str]) -> str:
        opening = '<div class="ordreg tex2jax_ignore mathjax_ignore" style="max-width:52em">'
        return "\n".join([opening, *parts, "</div>"])

    def heading(self, text: str) -> str:
        return f"<p><strong>{self.escape(text)}</strong></p>"

    def paragraph(self, text: str) -> str:
        return f"<p>{self.escape(text)}</p>"

    def code(self, text: str) -> str:
        return f'<pre style="margin-left:2em;white-space:pre-wrap">{self.escape(text)}</pre>'

    def items(self, items: tuple[str, ...]) -> str:
        return f"<ul>{''.join(f'<li>{self.escape(item)}</li>' for item in items)}</ul>"

    def table(self, table: Table) -> str:
        head = [f"<tr>{''.join(map(self._span, spans))}</tr>" for spans in table.spans()]
        if any(table.header):
            head.append(self._row(table, table.header, "th"))
        header = f"<thead>{''.join(head)}</thead>" if head else ""
        body = "\n".join(self._row(table, row, "td") for row in table.rows)
        style = "margin:.6em 0;border-collapse:collapse;table-layout:auto"
        return f'<table style="{style}">{header}<tbody>\n{body}\n</tbody></table>'

    def _span(self, span: Span) -> str:
        attributes = f'colspan="{span.stop - span.start}" style="text-align:center"'
        return f"<th {attributes}>{self.escape(span.text)}</th>"

    def _row(self, table: Table, row: tuple[str, ...], tag: str) -> str:
        if table.is_subheading(row):
            attributes = f'colspan="{table.width}" style="text-align:left"'
            return f"<tr><td {attributes}><em>{self.escape(row[0])}</em></td></tr>"
        cells = []
        for j, text in enumerate(row):
            left = "0" if j in table.marks else ".6em"
            right = "0" if j + 1 in table.marks else ".6em"
            style = f"padding:.15em {right} .15em {left};vertical-align:top;text-align:"
            style += "left" if table.is_aligned_left(j) else "right;white-space:nowrap"
            if tag == "th":
                style += ";border-bottom:1px solid"
            cells.append(f'<{tag} style="{style}">{_indent(text)}{self.escape(text)}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"


class Markdown(Renderer):
    @staticmethod
    def escape(text: str) -> str:
        marked = re.sub(r"([\\`*_\[\]|$~])", r"\\\1", text.replace("\n", " "))
        return html.escape(marked, quote=False)

    def heading(self, text: str) -> str:
        return f"**{self.escape(text)}**"

    def paragraph(self, text: str) -> str:
        return self.escape(text)

    def items(self, items: tuple[str, ...]) -> str:
        return "\n".join(f"- {self.escape(item)}" for item in items)

    def facts(self, facts: Facts) -> str:
        return self.items(tuple(f"{name}: {value}" for name, value in facts.pairs))

    def table(self, table: Table) -> str:
        table = table.flattened(brief=True)
        rule = [":--" if table.is_aligned_left(j) else "--:" for j in range(table.width)]
        head, *body = (self._cells(table, row) for row in (table.header, *table.rows))
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))

    def _cells(self, table: Table, row: tuple[str, ...]) -> list[str]:
        if table.is_subheading(row):
            return [f"*{self.escape(row[0])}*", *[""] * (table.width - 1)]
        return [_indent(x) + self.escape(x) for x in row]
