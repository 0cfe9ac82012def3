"""Calls on data of awkward shapes: one row, very many levels, rare cells, thousands of dummies."""

import numpy as np
import pandas as pd


def wide_with_rare_cells(n: int = 50_000) -> tuple[str, pd.DataFrame]:
    """60 correlated columns: a spline, and two interacting factors with some very small cells."""
    rng = np.random.default_rng(1)
    common = rng.standard_normal(n)
    columns = {f"x{j}": 10 + 0.8 * common + 0.6 * rng.standard_normal(n) for j in range(8)}
    age = 45 + 8 * common + 10 * rng.standard_normal(n)
    a, b = (rng.choice(k, n, p=(p := 0.55 ** np.arange(k)) / p.sum()) for k in (8, 6))
    latent = 0.1 * sum(columns.values()) + np.sin(age / 15) + 0.1 * a - 0.1 * b + 0.02 * a * b
    latent += rng.logistic(size=n)
    y = np.searchsorted(np.quantile(latent, [0.1, 0.35, 0.7, 0.95]), latent) + 1
    formula = f"y ~ {' + '.join(columns)} + bs(age, df=5) + C(a) * C(b)"
    return formula, pd.DataFrame({**columns, "age": age, "a": a, "b": b, "y": y})
