"""Linear hypotheses such as `age = ed`. The text is parsed as arithmetic, and never run."""

import ast
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from ordreg.errors import OrdregError, listing, suggestion
from ordreg.numerics.arrays import Floats, Ints

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def _any_of(labels: Sequence[str], text: str) -> str:
    """A pattern for the labels that occur in the text, which tries the longest first."""
    present = sorted((label for label in labels if label in text), key=len, reverse=True)
    return "|".join(map(re.escape, present)) or "(?!)"


def split_equations(text: str, labels: Sequence[str]) -> list[str]:
    """The parts between commas, but for commas within a label. A lone label loses its backticks."""
    commas = [m.start() for m in re.finditer(f"{_any_of(labels, text)}|(,)", text) if m[1]]
    parts = [text[a + 1 : b].strip() for a, b in pairwise([-1, *commas, len(text)])]
    return [part.strip("`") if part.strip("`") in labels else part for part in parts]


def is_equation(text: str, labels: Sequence[str]) -> bool:
    """Whether there is an equals sign, other than within a label such as `worry =~ q1`."""
    return "=" in re.sub(_any_of(labels, text), "", text)


def parse_equation(
    text: str, names: Sequence[str], terms: Mapping[str, Ints]
) -> tuple[Floats, Floats]:
    """R and q of R @ params = q. Labels are written as they print, with or without backticks.

    One of `terms`, equal to 0, stands for all its parameters. A label that spells a number is
    that number unless it is in backticks.
    """
    known = [*names, *terms]
    labels, whole_terms = _any_of(known, text), list[str]()
    pattern = re.compile(rf"`?({labels})`?(?![\w\[|.])|({_NUMBER})(?![\w|])|([^\s=,+\-*/()]+)")

    def placeholder(match: re.Match[str]) -> str:
        if match[3]:
            raise OrdregError(
                f"Unknown parameter {match[3]!r} in the hypothesis.{suggestion(match[3], known)} "
                f"The parameters are {listing(names, 20)}."
            )
        if re.fullmatch(_NUMBER, match[0]):
            return repr(float(match[0]))
        if match[1] not in names and len(terms[match[1]]) == 1:  # `male` for `male[T.Women]`
            return f"b{terms[match[1]][0]}"
        if match[1] not in names:
            whole_terms.append(match[1])
        return f"b{known.index(match[1])}"

    equation = pattern.sub(placeholder, text).replace("==", "=")
    whole = re.fullmatch(r"\s*b(\d+)\s*=\s*0\.0\s*", equation)
    if whole and int(whole[1]) >= len(names):
        indices = terms[known[int(whole[1])]]
        return 1.0 * (indices[:, None] == np.arange(len(names))), np.zeros(len(indices))
    if whole_terms:
        own = [names[i] for i in terms[whole_terms[0]]]
        raise OrdregError(
            f"{whole_terms[0]!r} has several coefficients, and can only be tested against 0 as a "
            f"whole. In {text!r}, name one of them in its place: {listing(own, 20)}."
        )
    sides = (equation if "=" in equation else f"{equation} = 0").split("=")
    try:
        values = [_linear(ast.parse(side.strip(), mode="eval").body, len(names)) for side in sides]
    except SyntaxError:
        raise OrdregError(
            f"Cannot read {text!r} as linear equations, such as 'age = ed' or 'age = 0, ed = 0'."
        ) from None
    rows = -np.diff(values, axis=0)
    return rows[:, :-1], -rows[:, -1]


def _linear(node: ast.expr, size: int) -> Floats:
    """An expression's coefficient on each parameter, and then its constant."""
    unit = np.arange(size + 1)
    match node:
        case ast.Name(id=name) if name[1:].isdigit() and int(name[1:]) < size:
            return 1.0 * (unit == int(name[1:]))
        case ast.Constant(value=int(value) | float(value)):
            return float(value) * (unit == size)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _linear(operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=operator, right=right):
            a, b = _linear(left, size), _linear(right, size)
            match operator:
                case ast.Add():
                    return a + b
                case ast.Sub():
                    return a - b
                case ast.Mult() if not (a[:-1].any() and b[:-1].any()):
                    return a * b[-1] if a[:-1].any() else b * a[-1]
                case ast.Div() if b[-1] and not b[:-1].any():
                    return a / b[-1]
    raise SyntaxError("not linear")
