"""lavaan's model syntax, read into statements. The text is parsed, and never run."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ordreg.errors import DataError, listing, suggestion

_NAME = r"`[^`]+`|(?:[^\W\d]|\.(?!\d))[\w.]*"
_NUMBER = r"[+-]?\s*(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_OPERATOR = re.compile(r"`[^`]*`|\"[^\"]*\"|(=~|~\*~|~~|:=|<~|\|~|==|<=?|>=?|~|\||%)")
_BLOCK = re.compile(r"(group|level|block|class)\s*:(?!=)", re.IGNORECASE)
_UNSUPPORTED = {
    "<~": "the operator <~ (a composite) is not supported. Regress a factor on its causes with ~.",
    "==": "the operator == (a constraint) is not supported. To make parameters equal, give them "
    "one label, as in f =~ a*q1 + a*q2.",
    **{
        sign: f"the operator {sign} (an inequality) is not supported. Fix the parameter at its "
        "bound instead, as in x ~~ 0*x."
        for sign in ("<", ">", "<=", ">=")
    },
    "%": "the operator % is not supported.",
    "|~": "the operator |~ (an instrument) is not supported.",
}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "abs": np.abs,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


class Line(NamedTuple):
    """Where a statement stands, for errors."""

    number: int
    text: str
    source: str = "the model"

    def error(self, problem: str) -> DataError:
        return DataError(f"In line {self.number} of {self.source}, {self.text!r}: {problem}")


class Modifier(NamedTuple):
    """What precedes a `*`, for one group. `NA` makes a parameter `free`."""

    fixed: float | None = None
    free: bool = False
    label: str = ""
    start: float | None = None


class Statement(NamedTuple):
    """One parameter. An intercept is `left ~ 1`, with an empty `right`."""

    left: str
    operator: str
    right: str
    modifiers: tuple[tuple[Modifier, ...], ...]  # each is for all groups, or has one for each
    line: Line


@dataclass(frozen=True, eq=False)
class Definition:
    """`name := expression`, in the labels of parameters and earlier definitions."""

    name: str
    tree: ast.expr
    labels: Mapping[str, str]  # by their placeholders in the tree
    line: Line

    def value(self, known: Mapping[str, float]) -> float:
        for label in self.labels.values():
            if label not in known:
                raise self.line.error(
                    f"no parameter has the label {label!r}.{suggestion(label, known)} Label one "
                    "as in mood ~ a*worry."
                )
        with np.errstate(all="ignore"):
            return float(self._evaluate(self.tree, known))

    def _evaluate(self, node: ast.expr, known: Mapping[str, float]) -> Any:
        match node:
            case ast.Name(id=name) if name in self.labels:
                return known[self.labels[name]]
            case ast.Constant(value=int(value) | float(value)):
                return float(value)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](self._evaluate(operand, known))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _ARITHMETIC:
                sides = self._evaluate(left, known), self._evaluate(right, known)
                return _ARITHMETIC[type(operator)](*sides)
            case ast.Call(func=ast.Name(id=name), args=[one], keywords=[]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._evaluate(one, known))
        raise self.line.error(
            f"a definition may use labels, numbers, + - * / ^ and {listing(_FUNCTIONS)} only."
        )


@dataclass(frozen=True, eq=False)
class Syntax:
    """A model's statements, and the parts that its names play."""

    statements: tuple[Statement, ...]
    definitions: tuple[Definition, ...] = ()

    def indicators(self, factor: str) -> list[str]:
        own = (s.right for s in self.statements if s.operator == "=~" and s.left == factor)
        return list(dict.fromkeys(own))

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(s.left for s in self.statements if s.operator == "=~"))

    @property
    def observed(self) -> dict[str, Line]:
        """The observed variables that the model explains, each with its first line."""
        found: dict[str, Line] = {}
        for s in self.statements:
            for name in (s.left,) if s.operator in ("~", "|") else (s.left, s.right):
                found.setdefault(name, s.line)
        factors = set(self.factors)
        return {name: line for name, line in found.items() if name not in factors}

    @property
    def covariates(self) -> dict[str, Line]:
        """The variables that only ever predict. The model is conditional on them."""
        others = {"", *self.factors, *self.observed}
        regressions = (s for s in self.statements if s.operator == "~")
        return {s.right: s.line for s in regressions if s.right not in others}


def parse_model(text: str, source: str = "the model") -> Syntax:
    """Statements end with the line or with `;`, unless a `+` continues them."""
    if not isinstance(text, str):
        raise DataError(
            f"The model must be a string, as in 'worry =~ q1 + q2 + q3', not a "
            f"{type(text).__name__}."
        )
    statements: list[Statement] = []
    definitions = []
    for line in _lines(text, source):
        if block := _BLOCK.match(line.text):
            remedy = "Pass group=, and write c(a, b)*q1 for what differs between groups."
            if block[1].lower() == "level":
                remedy = "To allow for clusters in the errors, pass cluster=."
            raise line.error(f"blocks that start with {block[0]} are not supported. {remedy}")
        operators = _operators(line.text)
        for found in operators:
            if found[1] in _UNSUPPORTED:
                raise line.error(_UNSUPPORTED[found[1]])
        if len(operators) != 1:
            raise line.error("a statement needs exactly one of =~, ~, ~~, |, ~*~ and :=.")
        [found] = operators
        left, right = line.text[: found.start()].strip(), line.text[found.end() :].strip()
        if found[1] == ":=":
            definitions.append(_definition(left, right, line))
        else:
            statements += _statements(left, found[1], right, line)
    if not statements:
        raise DataError(f"There is no statement in {source}, such as 'worry =~ q1 + q2 + q3'.")
    return Syntax(tuple(statements), tuple(definitions))


def _operators(text: str) -> list[re.Match[str]]:
    return [found for found in _OPERATOR.finditer(text) if found[1]]


def _lines(text: str, source: str) -> list[Line]:
    lines: list[Line] = []
    plain = text.replace("\u02dc", "~").replace("\u223c", "~")  # as copied from a PDF file
    for number, whole in enumerate(plain.splitlines(), start=1):
        code = re.sub(r"(`[^`]*`)|[#!].*", lambda found: found[1] or "", whole)
        for part in filter(None, map(str.strip, _split(code, ";"))):
            is_open = lines and lines[-1].text.endswith(("+", "~", "=", "*", ",", "-", "/", "|"))
            if lines and not _operators(part) and (is_open or part[0] in "+-*/)"):
                lines[-1] = lines[-1]._replace(text=f"{lines[-1].text} {part}")
            else:
                lines.append(Line(number, part, source))
    return lines


def _split(text: str, separator: str) -> list[str]:
    """At the separators outside parentheses, backticks and the exponents of numbers."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(r"`[^`]*`|(?<![\w.])[\d.]+[eE][+-]\d+|.", text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == separator and depth <= 0:
            parts.append(text[start : token.start()])
            start = token.end()
    return [*parts, text[start:]]


def _statements(left: str, operator: str, right: str, line: Line) -> Iterator[Statement]:
    for target in _split(left, "+"):
        *before, name = _split(target, "*")
        if before:
            what = before[0].strip()
            remedy = "Use ordreg.efa." if what.startswith("efa") else "Put it on the right."
            raise line.error(f"a modifier on the left, {what}, is not supported. {remedy}")
        for term in _split(right, "+"):
            *given, variable = (part.strip() for part in _split(term, "*"))
            if operator == "~" and variable == "0" and not given:
                given, variable = ["0"], "1"
            is_intercept = operator == "~" and variable == "1"
            other = "" if is_intercept else _name(variable, line)
            modifiers = tuple(_modifiers(one, line) for one in given)
            yield Statement(_name(name, line), operator, other, modifiers, line)


def _name(text: str, line: Line) -> str:
    text = text.strip()
    if re.fullmatch(_NAME, text):
        return text.strip("`")
    if not text:
        raise line.error("a name is missing before or after an operator.")
    if ":" in text:
        raise line.error(f"the interaction {text} is not supported. Store it in a column first.")
    if "?" in text:
        raise line.error("the modifier ? is not supported. Write start(0.5)*q1.")
    raise line.error(
        f"{text!r} is not a name. Join names with +, and put a name with spaces or signs in "
        "backticks. A transformed variable must be stored in a column first."
    )


def _modifiers(text: str, line: Line) -> tuple[Modifier, ...]:
    call = re.fullmatch(r"(\w*)\s*\((.*)\)", text)
    if call is None:
        return (_modifier(text, line),)
    if call[1] not in ("", "c", "start", "label"):
        raise line.error(
            f"the modifier {call[1]}() is not supported. Use a number, NA, a label, c() or start()."
        )
    each = tuple(one for part in _split(call[2], ",") for one in _modifiers(part.strip(), line))
    if call[1] == "start":
        return tuple(Modifier(start=one.fixed) for one in each)
    if any(one.fixed is not None for one in each):  # in c(1, a), the second is free
        return tuple(one._replace(free=one.fixed is None) for one in each)
    return each


def _modifier(text: str, line: Line) -> Modifier:
    if text == "NA":
        return Modifier(free=True)
    if re.fullmatch(_NUMBER, text) and np.isfinite(value := float("".join(text.split()))):
        return Modifier(fixed=value)
    label = text.strip("\"'")
    if text and (not label or re.fullmatch(_NAME, label)):
        return Modifier(label=label.strip("`"))
    raise line.error(f"{text!r} before * is neither a number, NA nor a label.")


def _definition(left: str, right: str, line: Line) -> Definition:
    labels: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        if not found[1] or found[2]:  # a number or a function
            return found[0]
        labels[f"_{len(labels)}"] = found[1].strip("`")
        return f"_{len(labels) - 1}"

    pattern = rf"[\d.]*\d\.?(?:[eE][+-]?\d+)?|({_NAME})(\s*\()?"
    try:
        code = re.sub(pattern, placeholder, right).replace("^", "**")
        return Definition(_name(left, line), ast.parse(code, mode="eval").body, labels, line)
    except (SyntaxError, RecursionError):
        raise line.error("the right side is not arithmetic, such as a*b.") from None
