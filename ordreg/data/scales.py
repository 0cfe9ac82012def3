"""The answer scales whose order ordreg knows, labels with a code in front, and non-answers."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from ordreg.data.brackets import bracket_ranks
from ordreg.data.labels import fold

# Each scale runs from low to high. Labels joined by "/" are wordings of the same step, and data
# that hold two of them are not ordered automatically.
_NEUTRAL = "neutral/neither/neither {0} nor {1}/neither {1} nor {0}"
_SCALES = {
    "agreement": "strongly disagree/disagree strongly/completely disagree < disagree"
    " < somewhat disagree/disagree somewhat/tend to disagree < slightly disagree"
    f" < {_NEUTRAL.format('agree', 'disagree')} < slightly agree"
    " < somewhat agree/agree somewhat/tend to agree < agree"
    " < strongly agree/agree strongly/completely agree",
    "agreement initials": "sd < d < n < a < sa",
    "low to high": "none < very low < low < medium/moderate/middle/mid < high < very high",
    "frequency": "never < almost never < rarely/seldom < occasionally < sometimes"
    " < often/frequently < very often/usually < almost always < always",
    "quality": "very poor/very bad < poor/bad < fair/average < good < very good < excellent",
    "severity": "none/absent < minimal < mild < moderate < severe < very severe",
    "extent": "not at all < very little/not very much/not much < a little/a little bit/slightly"
    " < somewhat/some/to some extent < moderately < quite a bit/quite a lot"
    " < very/very much/a lot < extremely/a great deal < completely",
    "change": "very much worse < much worse < worse/somewhat worse/moderately worse"
    " < a little worse/slightly worse/minimally worse"
    " < same/the same/about the same/no change/unchanged"
    " < a little better/slightly better/minimally improved/slightly improved"
    " < better/somewhat better/moderately better/improved < much better/much improved"
    " < very much better/very much improved",
    "no or yes": "no < yes",
}
# The degrees of any one quality, such as "likely" or "important", and those of its opposite.
_DEGREES = (
    "not at all {0}/not {0} at all < not very {0}/not too {0}/not so {0}/not {0}"
    " < slightly {0}/a little {0} < somewhat {0} < moderately {0}/fairly {0}/pretty {0}/rather {0}"
    " < {0}/quite {0} < very {0} < extremely {0} < completely {0}"
)
_DEGREES_OF_OPPOSITE = (
    "completely {1} < extremely {1} < very {1} < {1}/quite {1}"
    " < moderately {1}/fairly {1}/rather {1} < somewhat {1} < slightly {1}/a little {1} < "
    + _NEUTRAL
)
_LOW_WORDS = {"poor", "bad", "low", "worse"}  # more of these is lower on their own scales
_MOST_STEPS = 30

# "1. Poor", "(1) Poor", "1 - Poor", "1=Poor", "1_Poor" or a bare "2"; not "1.5 hours" or "1-2".
_CODED = re.compile(
    r"[(\[]?(-?\d+)(?:$|\s*[.):=\]](?:\s+|(?=\D))|\s+[-\u2013]\s+(?=\D)|_(?=\D))(.*)"
)
# Labels for a question that was not asked or not answered. They are never a step of a scale.
_NO_ANSWER = re.compile(
    r"(i (would )?)?(refus(ed|al)|declined?|prefer not|rather not|no answer"
    r"|no response|not answered|not asked"
    r"|not applicable|does not apply|inapplicable|inap|iap|skipped|not ascertained|not stated"
    r"|not reported|not in universe|niu|n/?a|missing|not available)([ ,:/(].*)?"
)
# Labels for an answer that takes no side. Some scales have one as their midpoint.
_UNDECIDED = re.compile(
    r"(i )?((do(n.{0,2}t| not) (know|remember|recall)|can(.{0,2}t| ?not) (choose|say|decide))"
    r"([ ,:/(].*)?|dk([ ,/].*)?|(no opinion|not sure|unsure|undecided|unknown)( ?[,/(].*)?)"
)
_MIDPOINT = re.compile(
    r"(neutral|neither|undecided|not sure|unsure|no change|unchanged|(about )?(the )?same)\b.*|n"
)
_NEGATIVE = re.compile(r"\b(un|dis)|worse|^s?d$")
# As in "strongly_agree" and "StronglyAgree"; but "DisAgree" and "UnHappy" are one word.
_BETWEEN_WORDS = re.compile(r"_|(?<=[a-z])(?<![Dd]is)(?<![Uu]n)(?=[A-Z][a-z])")


def _steps(scale: str) -> dict[str, int]:
    return {word: i for i, step in enumerate(scale.split(" < ")) for word in step.split("/")}


_RANKS = {name: _steps(scale) for name, scale in _SCALES.items()}


def _key(label: Hashable) -> str:
    return fold(_BETWEEN_WORDS.sub(" ", str(label)))


def scale_ranks(labels: Sequence[Hashable]) -> Sequence[int | None] | None:
    """Each label's rank on the scale that most of them belong to; None for a stray label.

    Labels that differ only in case share a rank. Returns None if no scale is certain.
    """
    if len(labels) > _MOST_STEPS:
        return _ranks.__wrapped__(*labels)
    return _ranks(*labels)


@lru_cache(maxsize=256, typed=True)
def _ranks(*labels: Hashable) -> tuple[int | None, ...] | None:
    if (brackets := bracket_ranks(labels)) is not None:
        return tuple(brackets)
    keys = [_key(label) for label in labels]
    distinct = set(keys)
    best: dict[str, int] = {}
    for ranks in _possible_scales(labels, distinct):
        known = {key: ranks[key] for key in distinct & ranks.keys()}
        if len(best) < len(known) == len(set(known.values())):
            best = known
    if len(best) < 2 or 2 * len(best) < len(distinct):
        return None
    return tuple(best.get(key) for key in keys)


def _possible_scales(labels: Sequence[Hashable], keys: set[str]) -> Iterator[dict[str, int]]:
    for name, ranks in _RANKS.items():
        # Without SD or SA, the letters A and D are more likely to be grades.
        if name != "agreement initials" or keys & {"sd", "sa"}:
            yield ranks
    if len(keys) <= _MOST_STEPS:
        yield from _scales_of_degree(keys)
    codes = {_key(label): code_of(label) for label in labels if not is_non_answer(label)}
    yield {key: code for key, code in codes.items() if code is not None}


def _scales_of_degree(keys: set[str]) -> Iterator[dict[str, int]]:
    """Scales from "not at all likely" up, and from "very unlikely" or "very dissatisfied" up.

    "Very uncomfortable" may be the top of one scale or the bottom of the other, so a negative
    word gives an order only if some label shows which scale it is on.
    """
    words = {key.removesuffix(" at all").rpartition(" ")[2] for key in keys}
    has_not = any(key.startswith("not ") for key in keys)
    has_neutral = any(key.startswith(("neutral", "neither")) for key in keys)
    for word in sorted(words - _LOW_WORDS):
        quality = re.sub("^(un|dis)", "", word)
        if quality == word or has_not:
            yield _one_sided(word)
        if quality != word and (quality in words or has_neutral or quality == "satisfied"):
            yield _two_sided(quality, word)
        elif quality == word and has_neutral:
            yield from (_two_sided(word, prefix + word) for prefix in ("un", "dis"))


@lru_cache(maxsize=256)
def _one_sided(quality: str) -> dict[str, int]:
    return _steps(_DEGREES.format(quality))


@lru_cache(maxsize=256)
def _two_sided(quality: str, opposite: str) -> dict[str, int]:
    positive = _DEGREES.split(" < ", 2)[2]
    return _steps(f"{_DEGREES_OF_OPPOSITE} < {positive}".format(quality, opposite))


def has_one_direction(labels: Sequence[Hashable]) -> bool:
    """Whether these lie on a scale such as low to high, which is seldom meant in reverse."""
    keys = {_key(label) for label in labels}
    scales = [ranks for name, ranks in _RANKS.items() if name != "change"]
    return any(keys <= ranks.keys() for ranks in [*scales, _two_sided("satisfied", "dissatisfied")])


def with_midpoint(labels: Sequence[Hashable]) -> list[Hashable] | None:
    """The order of a two-sided scale whose one `Undecided` or `Not sure` may be its midpoint."""
    middle = [label for label in labels if _key(label) in ("undecided", "not sure", "unsure")]
    answers = [label for label in labels if label not in middle]
    ranks = scale_ranks(answers)
    if len(middle) != 1 or ranks is None or None in ranks:
        return None
    in_order = [label for _, label in sorted(zip(ranks, answers, strict=True))]
    n_negative = sum(bool(re.search(r"\b(un|dis)", _key(label))) for label in answers)
    if not 0 < n_negative < len(answers) or scale_ranks([*answers, "neutral"]) is None:
        return None
    return [*in_order[:n_negative], *middle, *in_order[n_negative:]]


def common_scale(scales: Sequence[Sequence[Hashable]]) -> list[Hashable] | None:
    """All the levels of several items in one order that each of them keeps, if one is known."""
    every: list[Any] = list(dict.fromkeys(level for scale in scales for level in scale))
    longest = max(scales, key=len)
    orders = [list(longest)]
    if not any(isinstance(level, str) for level in every):
        orders.append(sorted(every))
    elif (ranks := scale_ranks(every)) and None not in ranks:
        orders.append([every[i] for _, i in sorted(zip(ranks, range(len(every)), strict=True))])
    for order in orders:
        if all([level for level in order if level in scale] == list(scale) for scale in scales):
            return order
    return None


def levels_below_midpoint(labels: Sequence[Hashable]) -> float:
    """How many levels lie on the first side of a two-sided scale. A neutral one counts as a half.

    The words decide where they can, since nobody may have chosen the level at one end.
    """
    keys = [_wording(label) for label in labels]
    neutral = [i for i, key in enumerate(keys) if _MIDPOINT.fullmatch(key)]
    if len(neutral) == 1:
        return neutral[0] + 0.5
    is_negative = [bool(_NEGATIVE.search(key)) for key in keys]
    changes = [i for i in range(1, len(keys)) if is_negative[i] != is_negative[i - 1]]
    is_known = None not in (scale_ranks(labels) or [None])
    return changes[0] if is_known and len(changes) == 1 else len(keys) / 2


def belongs_with(label: Hashable, answers: Sequence[Hashable]) -> bool:
    """Whether a seeming non-answer is a step, as `No response` is beside `Partial response`."""
    last_words = {_key(answer).rpartition(" ")[2] for answer in answers}
    if _key(label) == "declined":
        return "improved" in last_words
    return " " in _key(label) and _key(label).rpartition(" ")[2] in last_words


def code_of(label: Hashable) -> int | None:
    """The whole number that a label is, or has in front."""
    if type(label) is int:
        return label
    match = _CODED.fullmatch(fold(label)) if isinstance(label, str) else None
    return None if match is None else int(match[1])


def _wording(label: Hashable) -> str:
    """A label without the code in front of it."""
    coded = _CODED.fullmatch(fold(label))
    text = _key(coded[2] if coded else label)
    # Codebooks mark a volunteered answer as "(VOL)", and Stata's missing values as ".i:".
    return re.sub(r"^(\(vol\.?\)|\.[a-z]:)", "", text).strip(".[]<>*! ")


def is_no_answer(label: Hashable) -> bool:
    """Whether a label is one such as `IAP` or `9. Refused`."""
    return isinstance(label, str) and bool(_NO_ANSWER.fullmatch(_wording(label)))


@lru_cache(maxsize=4096)
def is_non_answer(label: Hashable) -> bool:
    """Whether a label is no answer, or one such as `Don't know` that takes no side."""
    undecided = isinstance(label, str) and bool(_UNDECIDED.fullmatch(_wording(label)))
    return undecided or is_no_answer(label)


def lacks_none(labels: Sequence[Hashable]) -> bool:
    """Whether these are steps of the severity scale without its lowest, `None`."""
    keys = {_key(label) for label in labels}
    return len(keys) > 1 and keys <= _RANKS["severity"].keys() - {"none", "absent"}
