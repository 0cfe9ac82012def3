"""Simulated panels, and the likelihood of mixed models as plain integrals on fixed grids."""

import numpy as np
import pandas as pd
from scipy import special, stats

SLOPE = "y ~ t + arm + (1 + t | id)"
CDFS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda z: -np.expm1(-np.exp(np.minimum(z, 50))),
    "loglog": lambda z: np.exp(-np.exp(np.minimum(-z, 50))),
    "cauchit": lambda z: 0.5 + np.arctan(z) / np.pi,
}


def panel(n, visits, levels=4, seed=0, sd=(1.5, 0.6), correlation=-0.3, site_sd=0.0, item_sd=0.0):
    """Patients in sites of four, seen at each visit by one of six raters, called items."""
    rng = np.random.default_rng(seed)
    person, visit = np.divmod(np.arange(n * visits), visits)
    site, item, x = person // 4, rng.integers(6, size=len(visit)), rng.normal(size=len(visit))
    first, second = rng.normal(size=(2, n))[:, person]
    slopes = sd[1] * (correlation * first + np.sqrt(1 - correlation**2) * second)
    latent = sd[0] * first + (slopes - 0.3) * visit + 0.5 * (person % 2) + rng.logistic(size=len(x))
    latent += site_sd * rng.normal(size=n)[site] + item_sd * rng.normal(size=6)[item]
    y = np.digitize(latent, np.quantile(latent, np.arange(1, levels) / levels))
    columns = {"y": y, "id": person, "site": site, "item": item, "t": 1.0 * visit, "x": x}
    return pd.DataFrame(columns).assign(arm=person % 2, count=1 + np.arange(len(x)) % 3)


PANEL = panel(60, 5, seed=3, site_sd=1.0, item_sd=0.7)


def grid(nodes):
    """Equally spaced values of a standard normal, with their log weights."""
    v = np.linspace(-5.5, 5.5, nodes)
    return v, stats.norm.logpdf(v) + np.log(v[1] - v[0])


def row_logliks(p, data, shifts, link="logit", family="cumulative"):
    """Of `y ~ t + arm`, at shifts (rows, nodes). The thresholds end `p`."""
    y = data["y"].to_numpy()
    tau, location = p[-y.max() :], (data[["t", "arm"]].to_numpy() @ p[:2])[:, None] + shifts
    if family == "cumulative":
        padded = np.concatenate([[-np.inf], tau, [np.inf]])
        lower, upper = (CDFS[link](padded[y + j, None] - location) for j in (0, 1))
        return np.log(np.maximum(upper - lower, 1e-300))
    rises = location - tau[:, None, None]
    if family == "adjacent":
        logits = np.concatenate([0 * rises[:1], rises.cumsum(axis=0)])
        return logits[y, np.arange(len(y))] - special.logsumexp(logits, axis=0)
    steps = np.arange(len(tau))[:, None, None]
    passed, stopped = y[:, None] > steps, y[:, None] == steps
    return (passed * special.log_expit(rises) + stopped * special.log_expit(-rises)).sum(axis=0)


def within(groups, values):
    """Sums over runs of rows."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(groups, prepend=-1)), axis=0)


def slope_logliks(p, data, link="logit", family="cumulative", nodes=41):
    """Each patient's, under `SLOPE`."""
    v, logs = grid(nodes)
    (a, b, rho), u, w = p[2:5], v.repeat(nodes), np.tile(v, nodes)
    shifts = a * u + np.outer(data["t"], b * (rho * u + np.sqrt(1 - rho**2) * w))
    sums = within(data["id"], row_logliks(p, data, shifts, link, family))
    return special.logsumexp(sums + np.add.outer(logs, logs).ravel(), axis=1)


def nested_logliks(p, data, row_weights=1.0, patient_weights=1.0, nodes=35):
    """Each site's, under `y ~ t + arm + (1 | site/id)`, with weights within patients and sites."""
    v, logs = grid(nodes)
    rows = row_logliks(p, data, np.add.outer(p[2] * v, p[3] * v).ravel())
    sums = within(data["id"], (rows.T * row_weights).T).reshape(-1, nodes, nodes)
    patients = special.logsumexp(sums + logs, axis=2)
    sites = within(data.groupby("id")["site"].first(), (patients.T * patient_weights).T)
    return special.logsumexp(sites + logs, axis=1)
