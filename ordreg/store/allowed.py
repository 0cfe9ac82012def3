"""The code that a stored formula may hold. It is checked on saving, and again on loading.

Evaluating an expression that passes can only do arithmetic on columns and call the functions
listed here, or those that the caller of `load` hands over by name.
"""

import ast
import builtins
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from ordreg.data.formulas.callers import released
from ordreg.data.formulas.expressions import Expression, hide_quoted, show_quoted
from ordreg.data.formulas.transforms import FUNCTIONS
from ordreg.errors import OrdregError, listing
from ordreg.store.values import Record, as_given

_OWN = (
    "I anchor bs cc center cr cs exp exp10 exp2 interval log log10 log2 ns poly rcs scale sqrt "
    "standardize Diff Helmert Poly Sum Treatment TRUE FALSE contr.SAS contr.custom contr.diff "
    "contr.helmert contr.poly contr.sum contr.treatment pd.cut abs bool float int round str"
)
_NUMPY = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip cos cosh "
    "digitize e exp exp2 expm1 floor fmax fmin hypot inf isin log log10 log1p log2 logical_and "
    "logical_not logical_or maximum minimum pi power reciprocal rint round sign sin sinh sqrt "
    "square tan tanh trunc where"
)
_METHODS = ("abs", "astype", "between", "clip", "isin", "map", "round")  # of a column
_MARKERS = ("C", "factor")  # which `Expression` itself supplies
_LARGEST_POWER = 100  # of a number; Python would compute 9**9**9 exactly, for hours


def _look_up(name: str, scope: Mapping[str, Any]) -> Any:
    first, *members = name.split(".")
    return reduce(getattr, members, released(scope[first]))


_DEFAULTS = {**vars(builtins), **FUNCTIONS}
KNOWN = {name: _look_up(name, _DEFAULTS) for name in _OWN.split()}
KNOWN |= {f"np.{name}": getattr(np, name) for name in _NUMPY.split()}


class NotAllowedError(OrdregError):
    """A stored formula's code is not allowed, or needs other functions than those given."""


def write_names(expression: Expression) -> Record:
    """What the names in an expression stand for, where they are neither columns nor `KNOWN`."""
    scope = {**_DEFAULTS, **expression.context}
    constants, aliases, functions = {}, {}, []
    for name in _checked(expression.text, expression.variables, None).names:
        if name in _MARKERS and name not in expression.context:
            continue
        value = _look_up(name, scope)
        known = [own for own, member in KNOWN.items() if member is value]
        if name in known:
            continue
        if not callable(value):
            constants[name] = as_given(value)
        elif known:
            aliases[name] = known[0]
        elif name.partition(".")[0] in expression.context and not name.startswith(("np.", "pd.")):
            functions.append(name)
        else:
            raise _not_allowed(expression.text, name)
    _checked(expression.text, expression.variables, constants)
    return {"constants": constants, "aliases": aliases, "functions": functions}


def read_scope(record: Record, functions: Mapping[str, Callable[..., Any]]) -> dict[str, Any]:
    """The variables in which to evaluate a stored expression, once its code has passed."""
    text = record["code"]
    used = _checked(text, list(record["variables"]), record["constants"]).names
    if lacking := [name for name in record["functions"] if name not in functions]:
        example = ", ".join(f"{name!r}: {name}" for name in lacking)
        raise NotAllowedError(
            f"The formula's term {text} calls {listing(lacking)}, which the file does not hold. "
            f"If you know and trust that, pass it: ordreg.load(path, functions={{{example}}})."
        )
    given = {name: KNOWN[known] for name, known in record["aliases"].items()}
    given |= record["constants"] | {name: functions[name] for name in record["functions"]}
    scope: dict[str, Any] = {}
    for name in used:
        if name not in given and name not in KNOWN and name not in _MARKERS:
            raise _not_allowed(text, name)
        if name in given or "." in name:
            # A module stands there as just the members that the expression may use.
            *owners, last = name.split(".")
            if any(other.startswith(f"{name}.") for other in used):
                raise _not_allowed(text, name)
            place = scope
            for owner in owners:
                place = vars(place.setdefault(owner, SimpleNamespace()))
            place[last] = given[name] if name in given else KNOWN[name]
    return scope


def _not_allowed(text: str, part: str) -> NotAllowedError:
    return NotAllowedError(
        f"A saved formula cannot hold {part}, which is in {text}. It may use columns, numbers, "
        "arithmetic, comparisons, ordreg's transforms and elementwise NumPy functions. Make the "
        "term a column of the data, or put it in a function of your own, and fit again."
    )


def _checked(text: str, columns: Collection[str], constants: Record | None) -> "_Checker":
    checker = _Checker(text, columns, constants)
    checker.check(ast.parse(hide_quoted(text), mode="eval").body)
    return checker


@dataclass
class _Checker:
    """Refuses all syntax that is not listed in `check`, and collects the names from outside."""

    text: str
    columns: Collection[str]
    constants: Record | None  # None while it is not yet known what the names stand for
    names: dict[str, None] = field(default_factory=dict)

    def check(self, node: ast.expr) -> None:
        parts: list[ast.expr] = []
        match node:
            case ast.Constant(value=None | int() | float() | str()):
                pass
            case _ if self._is_column(node):
                pass
            case ast.Name() | ast.Attribute():
                self._note_name(node)
            case ast.UnaryOp():
                parts = [node.operand]
            case ast.BinOp() if self._is_arithmetic(node):
                parts = [node.left, node.right]
            case ast.Compare():
                parts = [node.left, *node.comparators]
            case ast.List() | ast.Tuple():
                parts = node.elts
            case ast.Dict() if None not in node.keys:
                parts = [*filter(None, node.keys), *node.values]
            case ast.Call() if not any((k.arg or "_").startswith("_") for k in node.keywords):
                parts = [*node.args, *(keyword.value for keyword in node.keywords)]
                if not (isinstance(node.func, ast.Attribute) and self._has_column(node.func)):
                    self._note_name(node.func)
                elif node.func.attr in _METHODS:
                    parts.append(node.func.value)
                else:
                    raise self._error(node.func)
            case _:
                raise self._error(node)
        for part in parts:
            self.check(part)

    def _note_name(self, node: ast.expr) -> None:
        name = ast.unparse(node)
        parts = name.split(".")
        is_plain = all(part.isidentifier() and not part.startswith("_") for part in parts)
        if not is_plain or (len(parts) > 1 and parts[0] in self.columns):
            raise self._error(node)
        self.names[name] = None

    def _is_column(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name):
                return show_quoted(name, "") in self.columns
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)], keywords=[]):
                return str(name) in self.columns
        return False

    def _has_column(self, node: ast.expr) -> bool:
        return any(map(self._is_column, ast.walk(node)))

    def _is_arithmetic(self, node: ast.BinOp) -> bool:
        """Not `[0] * 10**9`, a shift or a tower of powers, which a short text could make huge."""
        sides = node.left, node.right
        if isinstance(node.op, ast.LShift | ast.RShift | ast.MatMult):
            return False
        if any(isinstance(side, ast.List | ast.Tuple) for side in sides):
            return False
        if not all(self._has_column(side) or self._is_number(side) for side in sides):
            return False
        if not isinstance(node.op, ast.Pow) or self._has_column(node):
            return True
        power = node.right.operand if isinstance(node.right, ast.UnaryOp) else node.right
        size = power.value if isinstance(power, ast.Constant) else None
        is_small = isinstance(size, int | float) and size <= _LARGEST_POWER
        return is_small and not any(isinstance(part, ast.Pow) for part in ast.walk(node.left))

    def _is_number(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant():
                return isinstance(node.value, Real)
            case ast.Name() | ast.Attribute():
                return isinstance((self.constants or {}).get(ast.unparse(node), 0), Real)
            case ast.Call():
                return ast.unparse(node.func) != "str"
        return isinstance(node, ast.UnaryOp | ast.BinOp)

    def _error(self, node: ast.expr) -> NotAllowedError:
        return _not_allowed(self.text, show_quoted(ast.unparse(node)))
