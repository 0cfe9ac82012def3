"""The result of `ordreg.fit` with `family="stereotype"`."""

import pandas as pd

from ordreg.regression.inference import level_scores
from ordreg.regression.results.ordinal import OrdinalFit


class StereotypeFit(OrdinalFit):
    """A fitted stereotype model, which also estimates a score for each level.

    `params` holds the slopes, the scores of the inner levels (`phi: D`), and the thresholds, each
    of a level against the lowest (`SD|A`).
    """

    def level_scores(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each level's score phi, with its error and interval.

        The lowest level has 0 and the highest 1. The others are free, so scores that do not rise
        say that the predictors see the levels in another order.

        Examples:
            >>> import ordreg
            >>> df = ordreg.datasets.load("housing")
            >>> m = ordreg.fit("Sat ~ Infl + Type", df, family="stereotype", freq_weights="Freq")
            >>> m.level_scores()["estimate"].round(2).to_dict()
            {'Low': 0.0, 'Medium': 0.45, 'High': 1.0}
        """
        return level_scores.level_scores(self._estimate, alpha)

    def level_tests(self, pairs: str = "neighbours") -> pd.DataFrame:
        """Wald tests that two levels have one score, so that no predictor tells them apart.

        Args:
            pairs: `"neighbours"`, or `"all"`.

        Returns:
            A row for each pair: the `difference` of its scores, `statistic`, `df` and `p_value`.
        """
        return level_scores.level_tests(self._estimate, pairs)
