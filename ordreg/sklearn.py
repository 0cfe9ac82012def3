"""A scikit-learn classifier and scorer for ordered classes."""

import traceback
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.data import screening
from ordreg.data.codes import is_usual_code
from ordreg.data.columns import Column
from ordreg.data.frames import read_values
from ordreg.data.missing import Missing
from ordreg.data.response import ordered_response, positions_among_levels
from ordreg.errors import DataError, OrdregError, plural, warn
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.rows import Rows
from ordreg.pickles import Stamped
from ordreg.regression.checks.prediction.scores import ranked_probability_scores
from ordreg.regression.families.choice import choose_family
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.matrix_fit import as_matrix, fit_arrays

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.metadata_routing import MetadataRequest
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "ordreg.sklearn needs scikit-learn 1.6 or later, which is the extra ordreg[sklearn]. "
        "Install it with: pip install scikit-learn"
    ) from error

__all__ = ["OrdinalClassifier", "rps_scorer"]

_PLAIN_CONTRADICTION = 4.0  # standard errors
# Where scikit-learn's wrappers keep the classifiers that they wrap.
_PARTS = (
    "best_estimator_",
    "calibrated_classifiers_",
    "estimator_",
    "estimators_",
    "estimator",
    "estimators",
    "steps",
)


class OrdinalClassifier(Stamped, ClassifierMixin, BaseEstimator):
    """An ordinal regression, by default P(Y <= j) = F(tau_j - x'beta), as a classifier.

    Args:
        link: F: `"logit"`, `"probit"`, `"cloglog"`, `"loglog"` or `"cauchit"`.
        alpha: The strength of the penalty, which is 1 / C of `LogisticRegression`. It takes
            alpha * (l1_ratio * sum(|beta|) + (1 - l1_ratio) * sum(beta**2) / 2) from the
            log-likelihood. Thresholds are not penalised.
        levels: The classes from lowest to highest. Not needed for numbers, an ordered
            Categorical or the labels of a standard scale. The alphabet is never used.
        missing: Values that stand for missing ones: a list, or a dict of lists by feature name
            (`x0`, `x1`, ... for an array) and `"y"`. The fit leaves out the rows that hold one,
            and they cannot be predicted. An empty list says that all values are real.
        l1_ratio: 0 for the ridge, 1 for the lasso, and between them the elastic net. Above 0, some
            slopes are exactly zero, and the columns may far outnumber the rows.
        family: `"cumulative"`, `"adjacent"`, `"continuation"` or `"stereotype"`, as in `fit`.
        direction: Of a continuation ratio: `"forward"` or `"backward"`.

    Attributes:
        classes_: The classes, sorted, as scikit-learn's metrics expect. The columns of
            `predict_proba` are in this order.
        levels_: The classes from lowest to highest.
        coef_: The slopes. A positive one moves the response up. Without a penalty, a column that
            is constant or collinear with those before it gets zero.
        thresholds_: The cutpoints between `levels_`.
        scores_: What multiplies x'beta at each threshold: the stereotype's phi, and else ones.
        n_iter_: The number of Newton steps.

    Examples:
        >>> from ordreg.sklearn import OrdinalClassifier
        >>> X = [[1], [2], [3], [4], [5], [6]]
        >>> y = ["low", "medium", "low", "high", "medium", "high"]
        >>> model = OrdinalClassifier().fit(X, y)
        >>> model.levels_.tolist(), model.predict([[0], [7]]).tolist()
        (['low', 'medium', 'high'], ['low', 'high'])
    """

    classes_: np.ndarray
    levels_: np.ndarray
    coef_: Floats
    thresholds_: Floats
    scores_: Floats
    _order: Ints  # the place in `classes_` of each of `levels_`
    _family: OrdinalFamily
    _extents: Floats  # each feature's lowest and highest value; none after a sparse fit

    def __init__(
        self,
        link: str = "logit",
        alpha: float = 0.0,
        levels: Sequence[Any] | None = None,
        missing: Any = None,
        *,
        l1_ratio: float = 0.0,
        family: str = "cumulative",
        direction: str = "forward",
    ) -> None:
        self.link = link
        self.alpha = alpha
        self.levels = levels
        self.missing = missing
        self.l1_ratio = l1_ratio
        self.family = family
        self.direction = direction

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "OrdinalClassifier":
        """Fit to a dense or sparse matrix. A weight counts as that many copies of its row.

        Raises:
            DataError: The order of the classes is not known.
            SeparationError: The slopes would be infinite. Any positive `alpha` keeps them finite.
        """
        make_family = choose_family(self.family, self.link, self.direction)
        lasso, ridge = self._penalties()
        X, labels = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        check_classification_targets(pd.unique(labels).repeat(2))
        levels = _as_coded(self.levels, labels)
        if (absent := self._screen(X, labels, _declared_order(y), levels, weights)).any():
            X, labels = X[~absent], labels[~absent]
            weights = None if weights is None else weights[~absent]
        codes, classes = pd.factorize(labels, sort=True)
        present = np.flatnonzero(np.bincount(codes, weights))
        if len(present) < 2:
            raise DataError("An ordinal model needs two classes with weight; y has only one class.")
        order = present[_ranks(classes[present], y, levels, self._missing()).argsort()]
        level_of = np.zeros(len(classes), dtype=np.intp)
        level_of[order] = np.arange(len(order))
        self._family, params, self.n_iter_ = fit_arrays(
            X, level_of[codes], weights, make_family, lasso, ridge, self._names()
        )
        self.classes_, self.levels_, self._order = classes, classes[order], order
        layout = self._family.layout
        self.coef_, self.thresholds_ = params[layout.beta], params[layout.tau]
        self.scores_ = layout.loadings(params)
        if _may_be_codes(classes) and (self.levels is None or levels is not self.levels):
            _warn_if_out_of_order(X @ self.coef_, level_of[codes], weights)
        return self

    def _penalties(self) -> tuple[float, float]:
        """The weights of the sum of absolute slopes, and of half the sum of their squares."""
        if not (isinstance(self.alpha, Real) and 0 <= float(self.alpha) < np.inf):
            raise OrdregError(f"alpha must be a number of at least 0, not {self.alpha!r}.")
        if not (isinstance(self.l1_ratio, Real) and 0 <= float(self.l1_ratio) <= 1):
            raise OrdregError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        alpha, share = float(self.alpha), float(self.l1_ratio)
        return alpha * share, alpha * (1 - share)

    def _names(self) -> list[str]:
        numbered = [f"x{j}" for j in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _missing(self) -> Missing:
        return Missing.of(self.missing, [*self._names(), "y"])

    def _features(self, X: Any) -> tuple[dict[int, Column], Floats]:
        """The columns in which a code for missing may lie, by position; and all columns' extents.

        A sparse matrix holds counts, and so has none.
        """
        if sparse.issparse(X):
            return {}, np.empty((0, 2))
        missing, columns = self._missing(), {}
        extents = np.column_stack([X.min(axis=0), X.max(axis=0)])
        for j, (name, extent) in enumerate(zip(self._names(), extents.tolist(), strict=True)):
            if missing.values_of(name) or any(map(is_usual_code, extent)):
                columns[j] = missing.applied(Column(name, "number", X[:, j]))
                extents[j] = columns[j].extent
        return columns, extents

    def _screen(
        self, X: Any, labels: np.ndarray, declared: Any, levels: Any, weights: Floats | None
    ) -> Bools:
        """Refuse what looks like a code for missing. Returns the rows that `missing` names."""
        missing = self._missing()
        y = read_values(labels if declared is None else pd.Categorical(labels, declared, True), "y")
        y, (columns, self._extents) = missing.applied(y), self._features(X)
        features = list(columns.values())
        suspects = [screening.in_numbers(column, weights) for column in features]
        suspects.append(screening.in_response(y, weights, levels))
        screening.refuse_suspects(suspects, missing, [*self._names(), "y"])
        gaps = [column.missing() for column in features if not column.is_complete]
        return np.logical_or.reduce([*gaps, y.missing() & (missing.values_of("y") is not None)])

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        rows = self._rows(X)
        free_scores = self.scores_[: self._family.layout.n_scores]
        params = np.concatenate([self.coef_, free_scores, self.thresholds_])
        p = np.zeros((len(rows), len(self.classes_)))
        p[:, self._order] = self._family.probabilities(params, rows)
        return p

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_latent(self, X: Any) -> Floats:
        """x'beta, which ranks rows from low to high on the scale of `thresholds_`."""
        return self._rows(X).x.dot(self.coef_)

    def _rows(self, X: Any) -> Rows:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        features = self._features(X)[0]
        suspects = [
            screening.in_new_numbers(column, *self._extents[j].tolist())
            for j, column in features.items()
            if j < len(self._extents)
        ]
        screening.refuse_suspects(suspects, self._missing(), self._names())
        for column in (column for column in features.values() if not column.is_complete):
            raise DataError(
                f"{column.name!r} is missing in {plural(column.count_missing(), 'row')}, which "
                "cannot be predicted. Leave them out, or impute them first."
            )
        return Rows.parallel(as_matrix(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        # One direction cannot tell apart classes that lie in no order, as the checks' clusters do.
        tags.classifier_tags.poor_score = True
        return tags


class RankedProbabilityScorer:
    """Minus the mean ranked probability score, for `scoring=`. Higher is better, and 0 perfect.

    It takes any classifier with `predict_proba`, also within a pipeline, a search or an ensemble.
    The order of the classes is that of an `OrdinalClassifier`, or else is read from `y` as that
    would read it. It takes the `sample_weight` that is routed to it.
    """

    def __init__(self, sample_weight: bool | str | None = True) -> None:
        self._weight_request = sample_weight

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        p, classes = estimator.predict_proba(X), list(estimator.classes_)
        codes, seen = pd.factorize(np.ravel(y))
        if (codes < 0).any():
            raise DataError("y has missing values. Leave those rows out.")
        own = next(_classifiers_within(estimator), None)
        if own is not None and own.missing is not None:
            named = Missing.of(own.missing, own.missing if isinstance(own.missing, dict) else ())
            used = ~named.applied(read_values(np.ravel(y), "y")).missing()
            p, (codes, seen) = p[used], pd.factorize(np.ravel(y)[used])
            sample_weight = None if sample_weight is None else np.asarray(sample_weight)[used]
        labels = list(dict.fromkeys([*classes, *seen]))
        ranks = _ranks(labels, y, _order_within(estimator, labels), Missing())
        rank = dict(zip(labels, ranks.argsort().argsort(), strict=True))
        in_order = np.zeros((len(p), len(labels)))
        in_order[:, [rank[label] for label in classes]] = p
        scores = ranked_probability_scores(in_order, np.array([rank[x] for x in seen])[codes])
        return -float(np.average(scores, weights=sample_weight))

    def set_score_request(self, *, sample_weight: bool | str | None) -> "RankedProbabilityScorer":
        """A scorer that asks for weights as scikit-learn's own would after this call."""
        return RankedProbabilityScorer(sample_weight)

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each scorer in a dict, unless metadata routing is on."""
        return True

    def __repr__(self) -> str:
        return "rps_scorer"


rps_scorer = RankedProbabilityScorer()
"""The scorer to pass as `scoring=`."""


def _classifiers_within(estimator: Any) -> Iterator[OrdinalClassifier]:
    """Each `OrdinalClassifier` in an estimator, however deeply it is wrapped."""
    parts = [estimator]
    for part in parts:
        if isinstance(part, OrdinalClassifier):
            yield part
        elif isinstance(part, list | tuple):
            parts += part
        elif hasattr(part, "predict_proba"):
            # Fitted parts, whose names end in an underscore, know more than their templates.
            parts += [getattr(part, name) for name in _PARTS if hasattr(part, name)]


def _order_within(estimator: Any, labels: list[Any]) -> Sequence[Any] | None:
    """The order that an `OrdinalClassifier` gives these labels."""
    for classifier in _classifiers_within(estimator):
        if set(getattr(classifier, "levels_", ())) == set(labels):
            return list(classifier.levels_)
        if classifier.levels is not None:
            return classifier.levels
    return None


def _declared_order(y: Any) -> tuple[Any, ...] | None:
    """The categories of `y`, if its type gives them an order."""
    if isinstance(y, pd.DataFrame):
        y = y.iloc[:, 0]
    if isinstance(y, list | tuple | np.ndarray) or isinstance(getattr(y, "dtype", 0), np.dtype):
        return None
    if not hasattr(y, "__getitem__") or np.ndim(y[:1]) != 1:
        return None
    declared = read_values(y[:1], "y")
    return declared.labels if declared.kind == "ordered" else None


def _ranks(classes: Any, y: Any, levels: Sequence[Any] | None, missing: Missing) -> Ints:
    """Numbers that put distinct classes in order. `y` may declare the order by its type."""
    if levels is None and (declared := _declared_order(y)) is not None:
        categories = Column("y", "ordered", np.arange(len(declared)), declared)
        levels = ordered_response(missing.applied(categories)).labels
    ranks = ordered_response(read_values(list(classes), "y"), levels).values
    if len(set(ranks)) < len(ranks) or ranks.min() < 0:
        raise DataError(
            "Each class must be a level of its own. Recode blank labels, different spellings of "
            "one level, and classes to be merged, before the fit."
        )
    return ranks


def _may_be_codes(classes: np.ndarray) -> bool:
    """Whether these could be the codes 0, 1, ... that scikit-learn's ensembles give to labels."""
    return classes.dtype.kind in "iu" and classes.min() >= 0 and classes.max() < 2 * len(classes)


def _as_coded(levels: Sequence[Any] | None, labels: np.ndarray) -> Sequence[Any] | None:
    """`levels` as their alphabetical ranks, if scikit-learn has put those in the labels' place."""
    if levels is None or labels.dtype.kind not in "iu":
        return levels
    classes = np.unique(labels)
    if classes[0] < 0 or classes[-1] >= len(levels) or any(np.ndim(level) for level in levels):
        return levels
    if -1 not in positions_among_levels(classes.tolist(), levels) or not _called_with_codes():
        return levels
    if classes[-1] < len(levels) - 1:
        raise DataError(
            f"y holds the codes {classes.tolist()} where levels= has {len(levels)} labels, "
            "so which code is which level is not known. List only the levels that y has."
        )
    return np.argsort(np.argsort(levels)).tolist()


def _called_with_codes() -> bool:
    """Whether the caller is one of scikit-learn's tools that code labels. They leave no mark."""
    return any(
        str(frame.f_globals.get("__name__")).startswith("sklearn.ensemble")
        or frame.f_code.co_name == "_fit_and_predict"  # of cross_val_predict
        for frame, _ in traceback.walk_stack(None)
    )


def _warn_if_out_of_order(latent: Floats, y: Ints, weights: Floats | None) -> None:
    """In the right order, each class lies higher on the latent scale than the one before it."""
    weights = np.ones(len(y)) if weights is None else weights
    totals = sum_at(y, weights)
    means = sum_at(y, weights * latent) / totals
    variance = np.average((latent - means[y]) ** 2, weights=weights)
    # Large weights are not taken as further evidence.
    shares = sum_at(y, weights**2) / totals**2
    errors = np.sqrt(variance * (shares[1:] + shares[:-1]))
    if (falls := np.flatnonzero(np.diff(means) < -_PLAIN_CONTRADICTION * errors)).size:
        warn(
            f"The data contradict the order of the classes: class {falls[0] + 1} lies below class "
            f"{falls[0]}. If an ensemble has coded text labels by the alphabet, give their order, "
            "as in OrdinalClassifier(levels=['low', 'medium', 'high'])."
        )
