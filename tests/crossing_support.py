"""Crossing a fit with all of its public members, and the checks that hold for every result.

A table of checks has a function of the fit and its `Kind` under each member's name. Members that
always come together may share one. A name in brackets is a function of ordreg that takes the
fit, or a second use of a member, which some fits refuse.
"""

import importlib
import inspect
import pickle
import pkgutil
import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import ordreg
from ordreg.core.result import Result

LIMITS = ["conf_low", "conf_high"]
NO_FITS = ("Bootstrap", "Identified", "IdentifiedTwin")  # what some methods of a fit return
source = cache(inspect.getsource)


@dataclass(eq=False)
class Kind:
    """A call for a fit, which may then be pooled over two imputations, or saved and loaded."""

    entry: Callable  # of the model, the data and the options
    model: str
    data: pd.DataFrame
    options: dict = field(default_factory=dict)
    imputed: str = ""  # the column of which each imputation draws a tenth anew
    original: "Kind | None" = None  # what was saved

    @cached_property
    def fit(self):
        return reloaded(self.original.fit, random_effects=True) if self.original else self.refit()

    def refit(self, model=None, data=None, **options):
        data = self.data if data is None else data
        frames = imputations(data, self.imputed) if self.imputed else [data]
        fits = [self.entry(model or self.model, d, **self.options | options) for d in frames]
        return ordreg.pool(fits) if self.imputed else fits[0]

    def pooled(self, column):
        return replace(self, imputed=column)

    def loaded(self):
        return replace(self, original=self)

    def has(self, *options):
        return bool(self.options.keys() & options)

    @property
    def designed(self):
        return self.has("cluster", "sampling_weights", "robust", "survey")


def imputations(data, column):
    values = data[column].to_numpy()
    drawn = np.random.default_rng(1).choice(values, (2, len(data)))
    return [data.assign(**{column: np.where(np.arange(len(data)) % 10, values, d)}) for d in drawn]


def reloaded(fit, random_effects=False):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(f"{folder}/fit.json", random_effects=random_effects and hasattr(fit, "random_sd"))
        return ordreg.load(f"{folder}/fit.json")


def members(fit):
    """The public names, those of its plots, and those that it says it lacks."""
    names = {name for name in dir(fit) if not name.startswith("_")} | set(fit._lacks)
    if "plot" in dir(fit) and not inspect.ismethod(fit.plot):
        names = names - {"plot"} | {f"plot.{name}" for name in members(fit.plot)}
    return names


def member(fit, name):
    for part in name.split("."):
        fit = getattr(fit, part)
    return fit


def cross(kind, checks, refused):
    """Every member passes its check, or else is among the `refused` and refuses in words."""
    names = members(kind.fit) | {name for name in checks if name.startswith("(")}
    failures, done = [], set()
    for name in sorted(names):
        try:
            with warnings.catch_warnings(action="error"):
                warnings.filterwarnings("ignore", "With .* there is no likelihood to profile")
                warnings.filterwarnings("ignore", category=DeprecationWarning, module="matplotlib")
                run_cell(kind, name, checks, name in refused, done)
        except (Exception, pytest.fail.Exception) as error:
            failures.append(AssertionError(f"{name}: {error!r:.300}"))
            failures[-1].__cause__ = error
        pyplot.close("all")
    if failures:
        raise ExceptionGroup("These members fail.", failures)


def run_cell(kind, name, checks, refused, done):
    owner, _, last = name.strip("()").rpartition(".")
    if name[0] != "(" and last not in dir(member(kind.fit, owner) if owner else kind.fit):
        with pytest.raises(ordreg.OrdregError, match=rf"no {last} here: \w+ \w+"):
            member(kind.fit, name)
        return
    assert name in checks, "it has no check"
    check = checks[name]
    assert f".{last}" in source(check), "its check does not use it"
    if refused:
        with pytest.raises(ordreg.OrdregError, match=r"(\S+ ){4}") as refusal:
            check(kind.fit, kind)
        assert last in [entry.name for entry in refusal.traceback[2:]], "another call refused"
    elif check not in done:
        done.add(check)
        check(kind.fit, kind)


def unchecked(package, *tables):
    """The public names of a package's fits that no table has, even if no kind gives such a fit."""
    for module in pkgutil.walk_packages([f"{ordreg.__path__[0]}/{package}"], f"ordreg.{package}."):
        importlib.import_module(module.name)
    classes, names = [Result], set()
    for each in classes:
        classes += each.__subclasses__()
        if each.__module__.startswith(f"ordreg.{package}") and each.__name__ not in NO_FITS:
            names |= {name for name in dir(each) if not name.startswith("_")}
    assert names
    return names - {name.partition(".")[0] for checks in tables for name in checks}


def refusals(table, kind):
    """The members that a table, of kinds by one or more members' names, lists for this kind."""
    return {name for names, kinds in table.items() if kind in kinds for name in names.split()}


def shared(names, check):
    return dict.fromkeys(names.split(), check)


def holds(*conditions):
    for number, condition in enumerate(conditions):
        assert np.size(condition) and np.all(condition), f"condition {number}"


def estimates(table):
    assert len(table) and np.isfinite(table[["estimate", "std_error"]]).all(axis=None)
    assert (np.diff(table[["conf_low", "estimate", "conf_high"]]) >= -1e-12).all()
    return table


def shown(result):
    assert str(result).strip() and result._repr_html_() and " object at 0x" not in str(result)
    return result


def tail(statistic, df, df_denom):
    if df_denom is None:
        return stats.chi2.sf(statistic, df)
    finite = np.isfinite(df_denom)
    f = stats.f.sf(statistic, df, np.where(finite, df_denom, 1))
    return np.where(finite, f, stats.chi2.sf(statistic * df, df))


def a_test(test):
    """Its p-value is that of its statistic, as a chi-square or an F."""
    assert shown(test).statistic > 0
    assert_allclose(test.pvalue, tail(test.statistic, test.df, test.df_denom), rtol=1e-7)
    return test


def drawn(picture, values):
    """Each of the values is a coordinate, a length or a shade of something in the picture."""
    parts = []
    for ax in picture.figure.axes:
        parts += [line.get_xydata() for line in ax.lines]
        parts += [
            [bar.get_width(), bar.get_height()] for bar in ax.patches if hasattr(bar, "get_width")
        ]
        for group in ax.collections:
            parts += [group.get_offsets(), *(path.vertices for path in group.get_paths())]
        parts += [a.get_array() for a in (*ax.images, *ax.collections) if a.get_array() is not None]
    found = np.concatenate([np.ravel(np.asarray(part, float)) for part in parts])
    holds([np.isclose(found, value, 1e-7, 1e-10).any() for value in np.ravel(values)])


def written(picture):
    return " ".join(text.get_text() for ax in picture.figure.axes for text in ax.texts)


def first_name(m):
    label = m.params.index[0]
    return f"`{m._parameters.names[0] if isinstance(label, tuple) else label}`"


def tidy(m, kind):
    table = m.tidy()
    pairs = [m.params, m.bse, m.tvalues, m.pvalues]
    assert_allclose(table[["estimate", "std_error", "statistic", "p_value"]].T, pairs)
    assert estimates(table.dropna(subset="std_error"))["std_error"].iloc[0] > 0
    assert ("df" in table) >= kind.designed


def conf_int(m, kind):
    wide, narrow = (np.reshape(np.asarray(m.conf_int(alpha)), (-1, 2))[0] for alpha in (0.01, 0.1))
    assert wide[0] <= narrow[0] < m.params.iloc[0] < narrow[1] <= wide[1] and any(wide != narrow)


def cov_params(m, kind):
    covariance = m.cov_params()
    assert_allclose(np.diag(covariance), m.bse**2, rtol=1e-8)
    assert_allclose(covariance, covariance.T, atol=1e-12)


def contrast(m, kind):
    doubled = m.contrast(f"2 * {first_name(m)}")[["estimate", "std_error"]].iloc[0]
    # Pooling a multiple of a correlation is not quite pooling its atanh.
    assert_allclose(doubled / 2, [m.params.iloc[0], m.bse.iloc[0]], 0.02 if kind.imputed else 1e-7)


def wald_test(m, kind):
    """A limit of the 95% interval has a p-value of 0.05."""
    limit = m.tidy()["conf_low"].iloc[0]
    if kind.has("moderator"):  # whose intervals are formed on the scale of the paths
        limit = m.params.iloc[0] - stats.norm.isf(0.025) * m.bse.iloc[0]
    test = a_test(m.wald_test(f"{first_name(m)} = {limit:.12f}"))
    assert test.pvalue == pytest.approx(0.05, rel=0.2 if kind.imputed else 1e-6) and test.df == 1


def figure_of(m, text):
    """Whether the text has the first estimate, to two, three or four places."""
    return any(re.search(rf"{abs(m.params.iloc[0]):.{places}f}\b", text) for places in (2, 3, 4))


def formats(m, kind):
    import docx

    word = docx.Document()
    with mock.patch.object(type(m), "_document", return_value=m._document()):  # built once
        m.to_docx(word)
        texts = (str(m), m.as_html(), m.as_latex(), m.as_markdown(), word.element.xml)
    holds([figure_of(m, text) for text in texts], pickle.loads(pickle.dumps(m)).bse.equals(m.bse))


def summary(m, kind):
    assert figure_of(m, str(m.summary()))


def save(m, kind):
    with tempfile.TemporaryDirectory() as folder:
        m.save(f"{folder}/fit.json")
        loaded = ordreg.load(f"{folder}/fit.json")
    pd.testing.assert_frame_equal(loaded.tidy(), m.tidy(), check_exact=True)
    if hasattr(m, "predict"):
        new = kind.data.dropna(subset="holed").head(5)
        pd.testing.assert_frame_equal(loaded.predict(new), m.predict(new), check_exact=True)


def table(m, kind):
    cells = shown(ordreg.table([m, m], digits=6)).to_frame().to_numpy().ravel()
    assert sum(f"{m.params.iloc[0]:z.6f}" in str(cell) for cell in cells) >= 2


def pool(m, kind):
    """Fits that are all the same pool to that fit."""
    with warnings.catch_warnings(action="ignore", category=ordreg.OrdregWarning):
        same = ordreg.pool([m, m])
    assert_allclose([same.params, same.bse], [m.params, m.bse], rtol=1e-6, atol=1e-9)


def pooling(m, kind):
    assert m.n_imputations == len(m.fits) == 2 and m.df_complete == m.df_design
    assert_allclose(m.params, sum(fit.params for fit in m.fits) / 2, atol=0.03)
    assert m.tidy()["missing_information"].between(0, 1).any()
    assert np.all(m.bse > 0.9 * np.minimum(*(fit.bse for fit in m.fits)))


def notes(m, kind):
    assert isinstance(m.notes, tuple)
    assert not m.notes or "".join(m.notes[0].split()) in "".join(str(m).split())


def criterion(value, m, kind, penalty):
    if kind.has("cluster", "sampling_weights", "survey"):
        assert np.isnan(value)
    else:
        count = m.n_params if hasattr(m, "n_params") else m.nobs - m.df_resid
        assert_allclose(value, -2 * m.llf + count * penalty)


EVERY_RESULT = {
    **shared("tidy params bse tvalues pvalues", tidy),
    **shared("as_html as_latex as_markdown to_docx", formats),
    **shared("fits n_imputations df_complete", pooling),
    "aic": lambda m, kind: criterion(m.aic, m, kind, 2),
    "bic": lambda m, kind: criterion(m.bic, m, kind, np.log(m.nobs)),
    **{f.__name__: f for f in (conf_int, cov_params, contrast, wald_test, summary, save, notes)},
    "df_design": lambda m, kind: holds(np.isfinite(m.df_design) == kind.designed),
    "(table)": table,
    "(pool)": pool,
}
