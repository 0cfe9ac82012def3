"""A document as terminal text, HTML or Markdown."""

import html
import re
import textwrap
from abc import ABC, abstractmethod

from ordreg.report.document import Code, Document, Facts, Items, Table

_WIDTH = 88


class Renderer(ABC):
    """One output format. Each method escapes the text that it is given."""

    def render(self, document: Document) -> str:
        parts = [self.title(document.title)]
        for block in document.blocks:
            if isinstance(block, Table):
                parts += [self.heading(block.title)] if block.title else []
                parts.append(self.table(block))
            elif isinstance(block, Facts):
                parts.append(self.facts(block))
            elif isinstance(block, Items):
                parts += [self.heading(block.title), self.items(block.items)] if block.items else []
            elif isinstance(block, Code):
                parts.append(self.code(block.text))
            elif block:
                parts.append(self.paragraph(block))
        return self.join(parts)

    def join(self, parts: list[str]) -> str:
        return "\n\n".join(parts)

    def title(self, text: str) -> str:
        return self.heading(text)

    def facts(self, facts: Facts) -> str:
        return self.table(Table(("", ""), facts.pairs, labels=2))

    def code(self, text: str) -> str:
        return textwrap.indent(text, "    ")

    @abstractmethod
    def heading(self, text: str) -> str: ...

    @abstractmethod
    def paragraph(self, text: str) -> str: ...

    @abstractmethod
    def items(self, items: tuple[str, ...]) -> str: ...

    @abstractmethod
    def table(self, table: Table) -> str: ...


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
        full = [row for row in (table.header, *table.rows) if len(row) == len(table.header)]
        widths = [max(map(len, column)) for column in zip(*full, strict=True)]
        rule = "-" * (sum(widths) + 2 * len(widths) - 2)

        def line(row: tuple[str, ...]) -> str:
            if len(row) < len(widths):
                return f"-- {row[0]} ".ljust(len(rule), "-")
            cells = (
                text.ljust(width) if i < table.labels else text.rjust(width)
                for i, (text, width) in enumerate(zip(row, widths, strict=True))
            )
            return "  ".join(cells).rstrip()

        ruled = bool(table.rows) and len(table.rows[0]) < len(widths)
        return "\n".join([line(table.header), *([] if ruled else [rule]), *map(line, table.rows)])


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
        def line(row: tuple[str, ...], tag: str) -> str:
            if len(row) < len(table.header):
                span = f'colspan="{len(table.header)}" style="text-align:left"'
                return f"<tr><td {span}><em>{self.escape(row[0])}</em></td></tr>"
            rule = ";border-bottom:1px solid" if tag == "th" else ""
            cells = (
                f'<{tag} style="padding:.15em .6em;vertical-align:top;text-align:'
                f'{"left" if i < table.labels else "right"}{rule}">{self.escape(text)}</{tag}>'
                for i, text in enumerate(row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<thead>{line(table.header, 'th')}</thead>" if any(table.header) else ""
        body = "\n".join(line(row, "td") for row in table.rows)
        style = "margin:.6em 0;border-collapse:collapse;table-layout:auto"
        return f'<table style="{style}">{head}<tbody>\n{body}\n</tbody></table>'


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
        width = len(table.header)
        rule = [":--" if i < table.labels else "--:" for i in range(width)]
        head, *body = (
            [*map(self.escape, row)]
            if len(row) == width
            else [f"*{self.escape(row[0])}*", *[""] * (width - 1)]
            for row in (table.header, *table.rows)
        )
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))
