"""The result of `ordreg.multinomial`."""

from collections.abc import Hashable, Mapping
from typing import ClassVar

import pandas as pd

from ordreg.regression.effects.predict import level_index
from ordreg.regression.results.effects import Effects
from ordreg.regression.results.ordinal import CHECKS, RANDOM_MEMBERS
from ordreg.regression.results.predictive import Predictive


class MultinomialFit(Effects, Predictive):
    """A fitted baseline-category logit model.

    A parameter such as `age @ D` is the slope of age in the log odds of level D against the
    baseline. Slopes come first in `params`, and intercepts last.
    """

    _lacks: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(RANDOM_MEMBERS, "a multinomial model takes no random intercept."),
        **dict.fromkeys(
            (*CHECKS, "diagnose", "thresholds", "increments", "select_nonparallel", "selection"),
            "it belongs to an ordinal model, which ordreg.fit gives.",
        ),
    }

    @property
    def baseline(self) -> Hashable:
        """The level that the others are compared with: the first of `levels`."""
        return self.levels[0]

    @property
    def slopes(self) -> pd.DataFrame:
        """The slopes, with a row for each column of the design and a column for each level."""
        description = self._estimate.description
        levels = level_index(description)[1:]
        table = self._estimate.params.reshape(-1, len(levels))[:-1]
        return pd.DataFrame(table, list(description.predictors.x.names), levels, copy=True)

    @property
    def intercepts(self) -> pd.Series:
        """Each level's log odds against the baseline where every column is zero."""
        levels = level_index(self._estimate.description)[1:]
        return pd.Series(self._estimate.params[-len(levels) :], levels, copy=True)
