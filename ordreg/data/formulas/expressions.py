"""One factor of a formula, such as `age` or `bs(age, df=4)`, and its evaluation.

Columns are bound to placeholders first. That keeps a column called `C` apart from the function,
and settles which names are data and which come from the caller.
"""

import ast
import builtins
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.utils.cast import as_columns

from ordreg.data.columns import Column
from ordreg.data.formulas.callers import Module, captured, released
from ordreg.data.formulas.transforms import FUNCTIONS, OTHER_SPELLINGS, keeps_state
from ordreg.data.frames import read_values, require_column
from ordreg.data.text import refuse_rounded_identifiers
from ordreg.errors import DataError, OrdregError, caller, in_formula, suggestion

_HIDDEN = re.compile(r"_quoted_([0-9a-f]*)_")


def hide_name(name: str) -> str:
    return f"_quoted_{name.encode().hex()}_"


def hide_quoted(text: str) -> str:
    """Turn each name in backticks into an identifier, leaving string literals alone.

    formulaic's own substitution garbles a name that begins another, and draws random suffixes.
    """
    return re.sub(
        r"""'[^']*'|"[^"]*"|`([^`]*)`""",
        lambda match: match[0] if match[1] is None else hide_name(match[1]),
        text,
    )


def show_quoted(text: str, quote: str = "`") -> str:
    """The inverse of `hide_quoted`."""
    return _HIDDEN.sub(lambda match: quote + bytes.fromhex(match[1]).decode() + quote, text)


@dataclass(frozen=True, eq=False)
class Value:
    """An evaluated expression: one column, or several numeric ones such as a spline's."""

    columns: tuple[Column, ...]
    spans_intercept: bool = False  # the numeric columns add up to a constant
    contrasts: Any = None  # from C(x, contrasts)
    levels: Sequence[Any] | None = None  # from C(x, levels=...)


def _mark_categorical(
    data: Any, contrasts: Any = None, *, levels: Any = None, contrast: Any = None
) -> Value:
    """`C`. patsy calls its second argument `contrast`, and formulaic `contrasts`."""
    contrasts = contrast if contrasts is None else contrasts
    column = data if isinstance(data, Column) else read_values(data, "C()")
    if levels is not None:
        levels = list(levels) if pd.api.types.is_list_like(levels, allow_sets=False) else []
        if not levels or len(set(levels)) < len(levels):
            raise DataError("In C(), levels= takes a list that names each level once.")
    refuse_rounded_identifiers(column)
    return Value((column.labelled(),), contrasts=contrasts, levels=levels)


def _truth(values: Any) -> Any:
    """Columns are floats, so an operand of & | ^ or ~ that is 0 or 1 must become boolean."""
    if getattr(values, "dtype", None) != np.float64:
        return values
    if not np.isin(values, (0, 1)).all():
        raise ValueError("& | ^ and ~ take booleans, 0/1 columns, or comparisons in brackets.")
    return values.astype(bool)


_FUNCTIONS = {**FUNCTIONS, "C": _mark_categorical, "factor": _mark_categorical}
_LOGICAL = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert)


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


@dataclass(frozen=True, eq=False)
class Expression:
    label: str
    text: str  # as a formula spells it
    code: str | None  # None for a plain column
    # Placeholder to column name. One in `factors` is given to C() as it is.
    series: Mapping[str, str]
    factors: Mapping[str, str] = field(default_factory=dict)
    context: Mapping[str, Any] = field(default_factory=dict)  # the caller's functions and constants

    @classmethod
    def of(
        cls,
        source: str,
        names: Sequence[str],
        *,
        is_code: bool,
        scope: Mapping[str, Any] | None = None,
    ) -> "Expression":
        """From a factor of a formula that went through `hide_quoted`.

        `scope` takes the place of the caller's variables.
        """
        label = show_quoted(source, "`" * is_code)
        if not is_code:
            require_column(label, names)
            return cls(label, in_formula(label), None, {label: label})
        tree = ast.parse(source, mode="eval")
        binder = _Binder(label, names, tree, scope)
        code = ast.unparse(binder.visit(tree))
        if not binder.series and not binder.factors:
            unknown = next(
                (
                    n
                    for n, v in binder.context.items()
                    if not callable(v) and not isinstance(v, Module)
                ),
                label,
            )
            raise DataError(
                f"{label} uses no column of the data, and row data never come from the caller's "
                f"variables.{suggestion(unknown, names)}"
            )
        return cls(label, label, code, binder.series, binder.factors, binder.context)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.series.values(), *self.factors.values()]))

    @property
    def plain_name(self) -> str:
        """The column's name for a factor such as `C(country, Sum)`; else the label."""
        return self.variables[0] if self.factors and not self.series else self.label

    def named_plainly(self) -> "Expression":
        return replace(self, label=self.plain_name)

    @property
    def state_keys(self) -> list[str]:
        """Where each distinct transform keeps what it learns, in the order of closing brackets."""
        keys = {}
        for node in ast.walk(ast.parse(self.code or "")):
            match node:
                case ast.Call(func=ast.Name(id="_state_of"), args=[ast.Constant(str(key)), _]):
                    keys[node.col_offset] = key
        return list(dict.fromkeys(keys[place] for place in sorted(keys)))

    @property
    def states_its_anchor(self) -> bool:
        return self.code is not None and self.code.startswith("anchor(")

    @cached_property
    def bounds(self) -> "tuple[Expression, Expression] | None":
        """The two arguments, if this is `interval(low, high)`."""
        if self.code is None or not self.code.startswith("interval(") or "interval" in self.context:
            return None
        match ast.parse(self.code, mode="eval").body:
            case ast.Call(func=ast.Name(), args=[low, high], keywords=[]):
                return self._part(low), self._part(high)
        return None

    def _part(self, node: ast.expr) -> "Expression":
        """A part of this expression's code, as an expression of its own."""
        code, names = ast.unparse(node), {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        if name := self.series.get(code):
            return Expression(name, in_formula(name), None, {name: name})
        series = {key: name for key, name in self.series.items() if key in names}
        label = re.sub(r"_series_\d+", lambda match: in_formula(series[match[0]]), code)
        if not series:
            raise DataError(
                f"In {self.label}, {label} uses no column of the data. Give both bounds as "
                "columns, with missing values where a side is open."
            )
        return Expression(label, label, code, series, context=self.context)

    def refuse_outside_rows(self, n_rows: int) -> None:
        """Refuse a variable of the caller's that has a value for each row."""
        for name, value in self.context.items():
            is_array = pd.api.types.is_list_like(value, allow_sets=False) and hasattr(
                value, "__len__"
            )
            if isinstance(value, pd.DataFrame) or (
                is_array and not isinstance(value, Mapping) and len(value) == n_rows
            ):
                raise DataError(
                    f"{self.label} takes row data from your variable {name!r}, which could not "
                    "follow dropped or new rows. Add it to the data as a column."
                )

    def evaluate(self, columns: Mapping[str, Column], state: dict[str, Any]) -> Value:
        """Evaluate on complete rows. Transforms such as `center` learn or reuse `state`."""
        if self.code is None:
            return Value((columns[self.label],))
        names = {**_FUNCTIONS, "_truth": _truth, "_state_of": state.setdefault}
        names |= {name: released(value) for name, value in self.context.items()}
        names |= {key: _as_series(columns[name]) for key, name in self.series.items()}
        names |= {key: columns[name] for key, name in self.factors.items()}
        try:
            with np.errstate(all="ignore"):
                value = self._as_value(eval(_compiled(self.code), names))
        except OrdregError:
            raise
        except Exception as error:
            raise DataError(f"Cannot evaluate {self.label}: {_reason(error, state)}") from error
        n_rows = len(columns[self.variables[0]])
        if not value.columns or any(len(column) != n_rows for column in value.columns):
            raise DataError(f"{self.label} does not give one value for each row.")
        return value

    def _as_value(self, result: Any) -> Value:
        if isinstance(result, Value):
            return result
        spans = isinstance(result, FactorValues) and result.__formulaic_metadata__.spans_intercept
        parts = as_columns(result)
        if isinstance(parts, dict):
            named = {
                f"{self.label}[{k}]": v for k, v in parts.items() if not str(k).startswith("__")
            }
        else:
            named, spans = {self.label: parts}, False
        plain = {name: getattr(part, "__wrapped__", part) for name, part in named.items()}
        return Value(
            tuple(read_values(part, name).named(name) for name, part in plain.items()), spans
        )


def _reason(error: Exception, state: Mapping[str, Any]) -> str:
    if "extend beyond" not in str(error):
        return str(error)
    spans = [
        f", {one['lower_bound']:.10g} to {one['upper_bound']:.10g}"
        for one in state.values()
        if isinstance(one, Mapping) and {"lower_bound", "upper_bound"} <= one.keys()
    ]
    return (
        f"a value lies outside the spline's range{spans[0] if len(spans) == 1 else ''}. Stay "
        "within it, or refit with wider lower_bound= and upper_bound=, or with "
        "extrapolation='clip' or 'extend'."
    )


def _as_series(column: Column) -> pd.Series:
    series = column.series()
    return series.astype(object) if column.kind == "text" else series.copy()


def _as_truth(node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("_truth", ast.Load()), [node], [])


def _as_count(node: ast.expr) -> ast.expr:
    """A truth value as 0 or 1, since NumPy's + of two booleans is their logical or."""
    logical = isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), _LOGICAL)
    return ast.BinOp(node, ast.Mult(), ast.Constant(1)) if logical else node


class _Binder(ast.NodeTransformer):
    """Replace columns by placeholders, and collect what the other names stand for."""

    def __init__(
        self, label: str, names: Sequence[str], tree: ast.AST, scope: Mapping[str, Any] | None
    ) -> None:
        self.label, self.names, self.scope = label, names, scope
        self.series: dict[str, str] = {}
        self.factors: dict[str, str] = {}
        self.context: dict[str, Any] = {}
        nodes = list(ast.walk(tree))
        self.bound = {n.arg for n in nodes if isinstance(n, ast.arg)}
        self.bound |= {
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if (
            isinstance(node.op, ast.BitXor)
            and any(isinstance(n, ast.Constant) for n in ast.walk(node.right))
            and not isinstance(node.right, ast.Compare)
        ):
            raise DataError(
                f"In {self.label}, ^ is Python's exclusive or. Write a power with **, as in "
                f"{self.label.replace(' ^ ', '**')}."
            )
        self.generic_visit(node)
        if isinstance(node.op, _LOGICAL):
            node.left, node.right = _as_truth(node.left), _as_truth(node.right)
        elif isinstance(node.op, ast.Add | ast.Sub):
            node.left, node.right = _as_count(node.left), _as_count(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Invert):
            node.operand = _as_truth(node.operand)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (column := self._column(node)) is not None:
            return self._placeholder(column, self.series)
        function = node.func.id if isinstance(node.func, ast.Name) else None
        if function is None:
            node.func = self.visit(node.func)
        else:
            self._capture(function, node)
        marks = function in ("C", "factor") and function not in self.context
        factor = self._column(node.args[0]) if marks and node.args else None
        first = [] if factor is None else [self._placeholder(factor, self.factors)]
        node.args = [*first, *map(self.visit, node.args[len(first) :])]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        called = self.context.get(function or "", _FUNCTIONS.get(function or ""))
        if isinstance(called, FunctionType) and keeps_state(called):
            # Each distinct call has its own place in the expression's state.
            place = ast.parse(f"_state_of({ast.unparse(node)!r}, {{}})", mode="eval").body
            node.keywords.append(ast.keyword("_state", place))
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if (column := self._column(node)) is not None:
            return self._placeholder(column, self.series)
        self._capture(node.id, None)
        return node

    def _column(self, node: ast.AST) -> str | None:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                return str(name)
            case ast.Name(id=name) if _HIDDEN.fullmatch(name):
                return show_quoted(name, "")
            case ast.Name(id=name) if name in self.names and name not in self.bound:
                return name
        return None

    def _placeholder(self, column: str, table: dict[str, str]) -> ast.Name:
        require_column(column, self.names)
        key = f"_{'series' if table is self.series else 'factor'}_{self.names.index(column)}"
        table[key] = column
        return ast.Name(key, ast.Load())

    def _capture(self, name: str, call: ast.Call | None) -> None:
        if (scope := self.scope) is None:
            frame = caller()[0]
            scope = frame.f_locals if name in frame.f_locals else frame.f_globals
        value = scope.get(name)
        # patsy's and formulaic's own versions of these functions would not keep their state here.
        foreign = str(getattr(value, "__module__", "")).startswith(("patsy", "formulaic"))
        shadows = name in _FUNCTIONS and (
            foreign or name in ("C", "I") or (call is not None and not callable(value))
        )
        if name in scope and name not in self.bound and not shadows:
            self.context[name] = captured(value)
        elif name in _FUNCTIONS or name in self.bound or hasattr(builtins, name):
            return
        elif call is not None:
            hint = _other_spelling(name, call) or suggestion(name, _FUNCTIONS)
            raise DataError(f"Unknown function {name!r} in {self.label}.{hint}")
        else:
            require_column(name, self.names)


def _other_spelling(name: str, call: ast.Call) -> str:
    """A sentence on what to write for one of R's functions; or nothing."""
    if name not in OTHER_SPELLINGS:
        return ""
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    match arguments:
        case [ast.Call(func=ast.Name(id="factor"), args=[inner]), *rest]:
            arguments = [inner, *rest]
    quote = "" if name == "offset" else "`"
    texts = [show_quoted(ast.unparse(argument), quote) for argument in arguments]
    return " " + OTHER_SPELLINGS[name].format(*texts, "x", "'level'")
