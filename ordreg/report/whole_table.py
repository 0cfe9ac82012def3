"""A table of tests that prints whole, where pandas would hide columns and cut long names."""

import pandas as pd

from ordreg.report.document import frame_table
from ordreg.report.render import Text

_LONG_NAME = 16


class WholeTable(pd.DataFrame):
    """A DataFrame like any other, but for how it prints. What is derived from it is a plain one."""

    def __repr__(self) -> str:
        frame, key = pd.DataFrame(self), []
        if (
            frame.index.nlevels == 1
            and max(map(len, map(str, frame.index)), default=0) > _LONG_NAME
        ):
            key = [f"({i}) {name}" for i, name in enumerate(frame.index, 1)]
            numbers = pd.Index([f"({i + 1})" for i in range(len(key))], name=frame.index.name)
            frame = frame.set_axis(numbers)
        notes = frame.pop("note") if "note" in frame.columns else pd.Series()
        text = Text()
        parts = [*key, text.table(frame_table(frame))]
        if said := tuple(f"{name}: {note}" for name, note in notes.items() if note):
            parts.append(text.items(said))
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return pd.DataFrame(self)._repr_html_()
