"""A table of tests that prints whole, where pandas would hide columns and cut long names."""

import pandas as pd

from ordreg.report.document import Document, Items, frame_table
from ordreg.report.printable import Printable
from ordreg.report.render import Text

_LONG_NAME = 16


class WholeTable(Printable, pd.DataFrame):
    """A DataFrame like any other, but for how it prints. What is derived from it is a plain one."""

    def __repr__(self) -> str:
        frame, key = pd.DataFrame(self), []
        longest = max(map(len, map(str, frame.index)), default=0)
        if frame.index.nlevels == 1 and longest > _LONG_NAME:
            key = [f"({i}) {name}" for i, name in enumerate(frame.index, 1)]
            numbers = pd.Index([f"({i + 1})" for i in range(len(key))], name=frame.index.name)
            frame = frame.set_axis(numbers)
        text, notes = Text(), row_notes(frame)
        parts = [*key, text.table(frame_table(frame.drop(columns="note", errors="ignore")))]
        if notes:
            parts.append(text.items(notes))
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return pd.DataFrame(self)._repr_html_()

    def _document(self) -> Document:
        table = frame_table(self.drop(columns="note", errors="ignore"))
        return Document("", (table, Items("Notes", row_notes(self))))


def row_notes(frame: pd.DataFrame) -> tuple[str, ...]:
    """What the column `note` says, if there is one, each after the name of its row."""
    if "note" not in frame.columns:
        return ()
    return tuple(f"{name}: {note}" for name, note in frame["note"].items() if note)
