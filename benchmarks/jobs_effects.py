"""Effects, profile intervals, the bootstrap and validation. The first fit is never timed."""

import tracemalloc

import numpy as np
from harness import Job, Peer, r_peer, simulated, survey, timed

import ordreg

_SIX = "warm ~ yr89 + male + white + age + ed + prst"
_CLM = f'd$warm <- ordered(d$warm, c("SD", "D", "A", "SA"))\nfit <- clm({_SIX}, data = d)'


def effects() -> Job:
    name, data = survey()
    m, packages = ordreg.fit(_SIX, data), ["ordinal", "marginaleffects"]
    peer = r_peer(
        "avg_slopes", packages, data, "avg_slopes(fit)", "sort(m$estimate)", _CLM, floor=40
    )
    return Job(
        f"marginal effects, {name}", lambda: np.sort(m.marginal_effects()["estimate"]), [peer]
    )


def second_differences() -> Job:
    name, data = survey()
    formula = "warm ~ yr89 * male + white + age + ed + prst"
    m, asked = ordreg.fit(formula, data), {"by": "male", "differences": "pairwise"}
    call = 'avg_comparisons(fit, variables = "yr89", by = "male", hypothesis = ~ pairwise | group)'
    packages, setup = ["ordinal", "marginaleffects"], _CLM.replace(_SIX, formula)
    peer = r_peer("avg_comparisons", packages, data, call, "m$estimate", setup, floor=20)
    return Job(
        f"second differences, {name}",
        lambda: m.marginal_effects("yr89", **asked)["estimate"].to_numpy(),
        [peer],
        limit=1,
    )


def odds_ratios() -> Job:
    name, data = survey()
    formula = "warm ~ male * age + yr89 + white + ed + prst"
    m, at = ordreg.fit(formula, data), {"age": [20, 40, 60]}
    call = "summary(pairs(emmeans(fit, ~ male | age, at = list(age = c(20, 40, 60)))))"
    setup = _CLM.replace(_SIX, formula)
    peer = r_peer("emmeans", ["ordinal", "emmeans"], data, call, "exp(-m$estimate)", setup)
    return Job(
        f"odds ratios at three ages, {name}",
        lambda: m.odds_ratios(terms="male", at=at)["estimate"].to_numpy(),
        [peer],
        limit=1,
    )


def selection() -> Job:
    name, data = survey()
    m = ordreg.fit(_SIX, data)
    return Job(f"select_nonparallel(), {name}", lambda: m.select_nonparallel().llf, limit=1)


def validation() -> Job:
    """The resamples differ, so the corrected measures agree only to their Monte Carlo error."""
    name, data = survey()
    m = ordreg.fit(_SIX, data)
    setup = _CLM.replace("clm(", "lrm(").replace("data = d", "data = d, x = TRUE, y = TRUE")
    options = {"setup": f"{setup}\nset.seed(1)", "floor": 10, "tolerance": 0.02}
    answer = 'm[c("Dxy", "Slope"), "index.corrected"]'
    peer = r_peer("rms::validate", ["rms"], data, "validate(fit, B = 200)", answer, **options)
    return Job(
        f"validate, 200 resamples, {name}",
        lambda: m.validate(200).loc[["somers_d", "calibration_slope"], "corrected"].to_numpy(),
        [peer],
    )


def quantiles() -> Job:
    """rms interpolates its limits, and ours are levels, so they agree to a gap or two."""
    formula, data = simulated(1000, 3, levels=1000)
    data["y"] /= 1000
    m, new = ordreg.fit(formula, data), data[:200]
    setup = f"fit <- orm({formula}, d, x = TRUE, y = TRUE); new <- d[1:200, ]"
    columns = 'predict(fit, new, type = "x")'
    call = f"Quantile(fit)(0.75, predict(fit, new), X = {columns}, conf.int = 0.95)"
    answer = 'attr(m, "limits")$upper'
    peer = r_peer("rms::Quantile", ["rms"], data, call, answer, setup, tolerance=0.005)
    return Job(
        "quantiles with intervals, 200 rows x 1,000 levels",
        lambda: m.predict_interval(new, "quantile", q=0.75)["conf_high"].to_numpy(),
        [peer],
    )


def profiles() -> Job:
    """confint(clm) profiles the six slopes; ordreg does the three thresholds as well."""
    name, data = survey()
    m = ordreg.fit(_SIX, data)
    peer = r_peer("confint(clm)", ["ordinal"], data, "confint(fit)", "t(m)", _CLM, floor=5)
    return Job(
        f"profile intervals, {name}",
        lambda: m.conf_int(method="profile").to_numpy()[:6].ravel(),
        [peer],
    )


def bootstrap() -> Job:
    """The resamples differ, so the standard errors agree only to their Monte Carlo error."""
    name, data = survey()
    m = ordreg.fit(_SIX, data)
    call = f"replicate(1000, clm({_SIX}, data = d[sample(nrow(d), replace = TRUE), ])$beta)"
    options = {"setup": f"{_CLM}\nset.seed(1)", "floor": 10, "tolerance": 0.015}
    peer = r_peer("loop over clm", ["ordinal"], data, call, "apply(m, 1, sd)", **options)
    return Job(
        f"1,000 bootstrap fits, {name}", lambda: m.bootstrap(1000).bse.to_numpy()[:6], [peer]
    )


def _large(kind: str) -> Job:
    formula, data = simulated(1_000_000, 20)
    if kind == "0/1 columns":
        data = (data > 0).astype(float).assign(y=data["y"])
    m = ordreg.fit(formula, data)

    def sums() -> np.ndarray:
        return m.marginal_effects().groupby("term")["estimate"].sum().to_numpy()

    def memory() -> str:
        tracemalloc.start()
        sums()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"peak {peak / 1e6:.0f} MB"

    def ten_fits() -> tuple[float, np.ndarray]:
        return 10 * timed(lambda: ordreg.fit(formula, data))[0], np.zeros(20)

    peer = Peer("ten ordreg fits", ten_fits, floor=1, tolerance=1e-12)
    return Job(f"marginal effects, 1,000,000 x 20 {kind}", sums, [peer], note=memory)


def large_derivatives() -> Job:
    return _large("numbers")


def large_contrasts() -> Job:
    return _large("0/1 columns")


JOBS = [
    effects,
    second_differences,
    odds_ratios,
    selection,
    quantiles,
    profiles,
    bootstrap,
    validation,
    large_derivatives,
    large_contrasts,
]
