"""A table of tests that prints whole, where pandas would hide columns and cut long names."""

import pandas as pd

from ordreg.report.document import Document, Items, frame_table
from ordreg.report.printable import Printable
from ordreg.report.render import Text

_LONG_NAME = 16


class WholeTable(Printable, pd.DataFrame):
    """A DataFrame like any other, but for how it prints. What is derived from it is a plain one."""

    def __repr__(self) -> str:
        frame, key = with_short_names(pd.DataFrame(self))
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


def with_short_names(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Rows with long names get numbers instead. The list says what each number stands for."""
    longest = max(map(len, map(str, frame.index)), default=0)
    if frame.index.nlevels > 1 or longest <= _LONG_NAME:
        return frame, []
    numbers = pd.Index([f"({i + 1})" for i in range(len(frame))], name=frame.index.name)
    key = [f"{number} {name}" for number, name in zip(numbers, frame.index, strict=True)]
    return frame.set_axis(numbers), key


def row_notes(frame: pd.DataFrame) -> tuple[str, ...]:
    """What the column `note` says, if there is one, each after the name of its row."""
    if "note" not in frame.columns:
        return ()
    return tuple(f"{name}: {note}" for name, note in frame["note"].items() if note)
