"""Formula text to terms, by formulaic's parser, with the checks that it leaves out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from math import comb, prod
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Token

from ordreg.data.formulas.expressions import Expression, hide_name, hide_quoted, show_quoted
from ordreg.data.frames import require_column
from ordreg.errors import DataError, in_formula

MAX_TERMS = 2_000
MAX_INTERACTION = 8
_MAX_PRODUCTS = 20_000  # formulaic forms all n**k products of a power before it drops repeats

_PARSER = DefaultFormulaParser(include_intercept=False)
_AS_FACTOR = re.compile(r"(C|factor)\(([\w.]+|`[^`]*`)\)")
_EXAMPLE = "as in 'warm ~ male + age'"


@dataclass(frozen=True, eq=False)
class Term:
    """A main effect or an interaction."""

    factors: tuple[Expression, ...]

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors)

    @property
    def key(self) -> frozenset[str]:
        """Equal for `a:b` and `b:a`, and a subset of that of any interaction containing it."""
        return frozenset(factor.label for factor in self.factors)

    @property
    def text(self) -> str:
        """The term as a formula spells it."""
        return ":".join(factor.text for factor in self.factors)

    @property
    def plain_name(self) -> str:
        """The label with `country` in the place of `C(country, Sum)`."""
        return ":".join(factor.plain_name for factor in self.factors)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return variables_of(self.factors)


@dataclass(frozen=True)
class OneColumn:
    """One column of a term, by its label in `params`: `country[T.Norway]`."""

    label: str

    @property
    def text(self) -> str:
        return self.label


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """One `(effects | group)`. A nested `(1 | a/b)` makes two, for `a` and for `a:b`."""

    group: tuple[str, ...]  # the columns whose combinations are the groups
    intercept: bool
    slopes: tuple[Term, ...]
    correlated: bool  # False for `||`

    @property
    def text(self) -> str:
        """The term as a formula spells it."""
        effects = " + ".join([str(int(self.intercept)), *(slope.text for slope in self.slopes)])
        bar, group = "|" if self.correlated else "||", ":".join(map(in_formula, self.group))
        return f"({effects} {bar} {group})"


@dataclass(frozen=True, eq=False)
class Formula:
    """There is never an intercept among the terms: the thresholds are the intercept."""

    text: str
    responses: tuple[Expression, ...]
    terms: tuple[Term, ...]
    random: tuple[RandomTerm, ...]

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns that the random terms group the rows by."""
        return tuple(dict.fromkeys(name for term in self.random for name in term.group))

    @property
    def random_slopes(self) -> tuple[Term, ...]:
        return tuple(slope for term in self.random for slope in term.slopes)


def variables_of(parts: Iterable[Expression | Term]) -> tuple[str, ...]:
    """The data columns that these use, each once."""
    return tuple(dict.fromkeys(name for part in parts for name in part.variables))


def parse_formula(text: str, names: Sequence[str], reserved: Iterable[object] = ()) -> Formula:
    """Parse against the data's column names. `.` leaves out the `reserved` columns."""
    if not isinstance(text, str):
        raise DataError(f"The formula must be a string, {_EXAMPLE}, not a {type(text).__name__}.")
    tokens = _tokens(text)
    tildes = [t.source_start + t.token.index("~") for t in tokens if _is_operator(t, "~")]
    if len(tildes) != 1 or not text[: tildes[0]].strip() or not text[tildes[0] + 1 :].strip():
        raise DataError(f"The formula needs a response, one ~ and predictors (or 1), {_EXAMPLE}.")
    left = parse_terms(text[: tildes[0]], names, names)
    if not left or any(len(term.factors) > 1 for term in left):
        raise DataError(f"The left of the formula must name the response, {_EXAMPLE}.")
    fixed, bars = _split_off_random(text, tokens)
    used, random = variables_of(left), list[RandomTerm]()
    reserved = [*used, *(name for name in reserved if isinstance(name, str))]
    for effects, bar, group in bars:
        random += _random_terms(effects, bar, group, names, reserved)
    groups = [name for term in random for name in term.group]
    terms = parse_terms(fixed[tildes[0] + 1 :], names, [*reserved, *groups])
    refuse_response_in([*terms, *(slope for term in random for slope in term.slopes)], used)
    for name in set(used).intersection(groups):
        raise DataError(f"The response {name!r} cannot also define the groups.")
    return Formula(text.strip(), tuple(term.factors[0] for term in left), terms, tuple(random))


def refuse_response_in(terms: Iterable[Term], response: Iterable[str]) -> None:
    for name in set(response).intersection(variables_of(terms)):
        raise DataError(f"The response {name!r} is among the predictors too. Remove it there.")


def parse_terms(
    text: str, names: Sequence[str], reserved: Iterable[object] = ()
) -> tuple[Term, ...]:
    """The terms of one side of a formula, main effects first."""
    expressions: dict[tuple[str, str], Expression] = {}
    terms = []
    for term in _expanded(text, tuple(names), frozenset(reserved)):
        keys = [
            (f.expr, f.eval_method.value)
            for f in term.factors
            if f.expr != "1" or f.eval_method.value != "literal"
        ]
        for key in keys:
            if key[1] == "literal":
                raise DataError(f"The number {key[0]} cannot be part of a term. Use I(2 * x).")
            if key not in expressions:
                expressions[key] = Expression.of(key[0], names, is_code=key[1] == "python")
        if len(keys) > MAX_INTERACTION:
            raise DataError(f"An interaction may join at most {MAX_INTERACTION} variables.")
        if keys:
            terms.append(Term(tuple(expressions[key] for key in keys)))
    for labels in ([e.label for e in expressions.values()], [term.label for term in terms]):
        if len(set(labels)) < len(labels):
            twice = max(labels, key=labels.count)
            raise DataError(f"{twice!r} is both a column and a formula's term. Rename the column.")
    return tuple(terms)


@lru_cache(maxsize=64)
def _expanded(text: str, names: tuple[str, ...], reserved: frozenset[object]) -> tuple[Any, ...]:
    """formulaic's terms. Parsing takes a fifth of a small fit, and formulas get used again."""
    # pandas calls a column without a header, such as a saved index, "Unnamed: 0".
    rest = [n for n in names if n not in reserved and not re.fullmatch(r"Unnamed: \d+", n)]
    dot = list(map(hide_name, rest)) if "." in text else []
    context = {"__formulaic_variables_available__": dot, "__formulaic_variables_used_lhs__": []}
    try:
        tree = _PARSER.get_ast(hide_quoted(text), context=context)
        _check_tree(tree, len(rest))
        _spell_alike(tree, names)
        parsed = _PARSER.get_terms_from_ast(tree, context=context).root
    except (FormulaicError, SyntaxError, KeyError, StopIteration, TypeError) as error:
        raise _unreadable(text, error) from None
    return tuple(sorted(parsed, key=lambda term: term.degree))


def _nodes(tree: Any) -> list[Any]:
    """Parents before their children."""
    nodes = [tree]
    for node in nodes:
        nodes.extend(node.args if isinstance(node, ASTNode) else ())
    return nodes


def _spell_alike(tree: Any, names: Sequence[str]) -> None:
    """Check each column and give it one spelling, so that `-` finds what it should remove."""
    nodes = _nodes(tree)
    dotted = any(isinstance(node, ASTNode) and node.operator.symbol == "." for node in nodes)
    for token in (node for node in nodes if isinstance(node, Token)):
        if dotted and (quoted := re.fullmatch(r"""Q\((['"])([^'"\\]*)\1\)""", token.token)):
            token.token, token.kind = quoted[2], Token.Kind.NAME
        if token.kind is Token.Kind.NAME:
            name = show_quoted(token.token, "")
            require_column(name, names)
            token.token = hide_name(name)


@lru_cache(maxsize=64)
def _tokens(text: str) -> list[Token]:
    try:
        return list(tokenize(text))
    except (FormulaicError, SyntaxError) as error:
        raise _unreadable(text, error) from None


def _unreadable(text: str, error: Exception) -> DataError:
    if r_function := re.search(r"\bas\.(factor|ordered|numeric|integer)\(", text):
        if r_function[1] in ("numeric", "integer"):
            return DataError(
                f"There is no {r_function[0]}) in a formula. Make a numeric column first, as by "
                ".astype(float), or by .cat.codes for the ranks of a factor's levels."
            )
        mended = text.strip().replace(r_function[0], "C(")
        return DataError(f"There is no {r_function[0]}) in a formula. Write {mended}")
    reason = show_quoted(str(error).partition("\n")[0])
    return DataError(
        f"Cannot read the formula at {text.strip()!r}: {reason} A column name with spaces or "
        "punctuation goes in backticks, as in `my column`."
    )


def _is_operator(token: Token, symbol: str) -> bool:
    return token.kind is Token.Kind.OPERATOR and symbol in token.token


def _split_off_random(text: str, tokens: list[Token]) -> tuple[str, list[tuple[str, str, str]]]:
    """The formula with 1 for each random term; and each term's effects, bar and group."""
    spelled, opened, found = [token.token for token in tokens], list[int](), []
    bars = [i for i, token in enumerate(tokens) if _is_operator(token, "|")]
    for i, token in enumerate(tokens if bars else ()):
        if token.kind is not Token.Kind.CONTEXT:
            continue
        if token.token == "(":
            opened.append(i)
        elif token.token == ")" and opened:
            first = opened.pop()
            inside = [bar for bar in bars if first < bar < i]
            is_added = spelled[first - 1] in ("+", "~") and spelled[i + 1 : i + 2] in (
                [],
                ["+"],
                ["-"],
            )
            if is_added and not opened and len(inside) == 1 and spelled[inside[0]] in ("|", "||"):
                found.append((tokens[first], tokens[inside[0]], token))
    if len(found) < len(bars):
        raise DataError(
            "A random term stands in brackets of its own and is added to the other terms, as in "
            "y ~ x + (1 | group) or y ~ x + (1 + x | group)."
        )
    parts = []
    for left, bar, right in reversed(found):
        effects = text[left.source_end + 1 : bar.source_start]
        parts.append((effects, bar.token, text[bar.source_end + 1 : right.source_start]))
        text = f"{text[: left.source_start]}1{text[right.source_end + 1 :]}"
    return text, parts[::-1]


def _random_terms(
    effects: str, bar: str, group: str, names: Sequence[str], reserved: Sequence[object]
) -> list[RandomTerm]:
    """As in lme4, there is an intercept unless the effects have 0 or -1."""
    whole = f"({effects.strip()} {bar} {group.strip()})"
    groups = parse_terms(group, names, reserved) if group.strip() else ()
    factors = [factor for term in groups for factor in term.factors]
    if not groups or any(f.code and not _AS_FACTOR.fullmatch(f.text) for f in factors):
        raise DataError(
            f"In {whole}, the groups must be a column, or columns joined by : or /. Store what "
            "is computed in a column first."
        )
    effects = f"1 + {effects}" if effects.strip() else "0"
    slopes = parse_terms(effects, names, [*reserved, *variables_of(groups)])
    intercept = any(not term.degree for term in _expanded(effects, tuple(names), frozenset()))
    if not (intercept or slopes):
        raise DataError(f"{whole} has no effects. For a random intercept, write 1 before the bar.")
    return [RandomTerm(term.variables, intercept, slopes, bar == "|") for term in groups]


def _check_tree(tree: Any, n_rest: int) -> None:
    """Refuse a power that would vanish, and count the terms before they are expanded."""
    counts = {}
    for node in reversed(_nodes(tree)):
        if not isinstance(node, ASTNode):
            counts[id(node)] = 1
            continue
        symbol, sizes = node.operator.symbol, [counts[id(arg)] for arg in node.args]
        if symbol == "in":  # formulaic would add a main effect, which R does not
            raise DataError(
                "Write a:b in the place of a %in% b, or b/a to have b's own effect too."
            )
        if symbol in "~|":
            raise DataError(f"The operator {symbol} has no meaning here; list the terms with +.")
        same = (
            len(sizes) == 2
            and all(isinstance(arg, Token) for arg in node.args)
            and node.args[0] == node.args[1]
        )
        if (symbol in ("**", "^") and sizes[0] == 1) or (symbol in "*:" and same):
            name = show_quoted(str(node.args[0])) if isinstance(node.args[0], Token) else "x"
            raise DataError(
                f"In a formula, {symbol} makes interactions, so this power of {name} would "
                f"vanish. Write I({name}**2) for the square."
            )
        if symbol in ("**", "^"):
            power = min(int(str(node.args[1])), 64) if str(node.args[1]).isdigit() else 1
            count = sum(comb(sizes[0], k) for k in range(1, power + 1))
            count = count if sizes[0] ** power <= _MAX_PRODUCTS else MAX_TERMS + 1
        else:
            by_symbol = {".": n_rest, ":": prod(sizes), "*": prod(sizes) + sum(sizes)}
            count = by_symbol.get(symbol, sizes[0] if symbol == "-" else sum(sizes))
        if count > MAX_TERMS:
            raise DataError(
                f"The formula is too large: the limit is {MAX_TERMS:,} terms, and "
                f"{_MAX_PRODUCTS:,} products in a power."
            )
        counts[id(node)] = count


def split_off_columns(text: str) -> tuple[str, list[OneColumn]]:
    """The terms in some text, and apart from them the labels of single columns.

    A label has a square bracket outside all others. Either kind closes either, as in `[T.(0, 3]]`.
    """
    pieces, is_column, depth = [""], [False], 0
    for token in re.findall(r"`[^`]*`|.", text, re.DOTALL):
        if token == "+" and not depth:
            pieces.append("")
            is_column.append(False)
            continue
        pieces[-1] += token
        is_column[-1] |= token == "[" and not depth
        depth += (token in ("(", "[")) - (token in (")", "]"))
    terms = [piece for piece, column in zip(pieces, is_column, strict=True) if not column]
    return "+".join(terms), [OneColumn(piece.strip()) for piece in compress(pieces, is_column)]
