"""Cumulative-link fits, from formula and DataFrame to standard errors."""

import compileall
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np
from harness import Job, python_peer, r_peer, simulated, survey, timed

import ordreg
from ordreg.regression.solving.blocks import Blocks

WARM = "warm ~ male + white + age + ed"
CLM_ANSWER = "c(m$beta, sqrt(diag(vcov(m)))[names(m$beta)])"


def ours(formula, data, **options):
    def call():
        m = ordreg.fit(formula, data, **options)
        slopes = m.slopes.to_numpy()
        return slopes, m.bse.to_numpy()[: len(slopes)]

    return call


def edi(data, link, floor, **options):
    """edi-kernels gets bare arrays in its own layout, made outside the timing."""
    x, y = np.asfortranarray(data.drop(columns="y")), data["y"].to_numpy(float)

    def call():
        import edi_kernels as kernels

        by_link = {
            "logit": kernels.fast_ordinal_regression,
            "probit": kernels.fast_ordinal_probit_regression,
        }
        result = by_link[link](x, y, **options)
        return result["b"], np.sqrt(np.diag(result["vcov"]))[-x.shape[1] :]

    return python_peer("edi-kernels", call, floor=floor, tolerance=1e-3)


def statsmodels(formula, data):
    def call():
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        model = OrderedModel.from_formula(formula, data, distr="logit")
        result = model.fit(method="bfgs", maxiter=1000, disp=False)
        return result.params.iloc[: model.k_vars], result.bse.iloc[: model.k_vars]

    return python_peer("statsmodels", call, tolerance=1e-3)


def peak_memory(call, cells):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"peak extra memory {peak / (8 * cells):.2f}x the design matrix"


def cost_of_passes(call, n_rows):
    """How far a fit is from the time that it spends summing the likelihood over all its rows."""
    total, passes, runs = Blocks.total, [], []

    def timed_total(blocks, function):
        start = time.perf_counter()
        sums = total(blocks, function)
        if blocks.n_rows == n_rows:
            passes.append(time.perf_counter() - start)
        return sums

    def run():
        passes.clear()
        call()
        runs.append(sum(passes))

    with mock.patch.object(Blocks, "total", timed_total):
        whole = timed(run)[0]
    seconds = np.median(runs)
    return (
        f"its {len(passes)} passes over all rows take {1000 * seconds:.3g} ms, "
        f"and the fit {whole / seconds:.1f} times that"
    )


def small():
    name, data = survey()
    order = 'd$warm <- ordered(d$warm, c("SD", "D", "A", "SA"))'
    clm = r_peer("`clm`", ["ordinal"], data, f"clm({WARM}, data = d)", CLM_ANSWER, order, floor=5)
    coded = data.assign(warm=data["warm"].map({"SD": 1, "D": 2, "A": 3, "SA": 4}))
    call, peers = ours(WARM, data), [clm, statsmodels(WARM, coded)]
    return Job(f"{name}, 2,293 x 4", call, peers, note=lambda: cost_of_passes(call, len(data)))


def correlated(data):
    """The same model in predictors that correlate at 0.5, with means 1 to 3 deviations from 0."""
    names = data.columns.drop("y")
    mixing = np.linalg.cholesky(0.5 + 0.5 * np.eye(len(names)))
    columns = mixing @ data[names].to_numpy().T + np.linspace(1, 3, len(names))[:, None]
    return data.assign(**dict(zip(names, columns, strict=True)))


def beside_edi(n, p, link, *, is_correlated):
    formula, data = simulated(n, p, link=link)
    kind, options = "independent", {}
    if is_correlated:
        # Here its default, L-BFGS, is no quicker than Newton's method and stops up to 0.03 short.
        options = {"optimization_alg": "newton_raphson"}
        kind, data = "correlated and uncentred", correlated(data)
    call = ours(formula, data, link=link)

    def note():
        passes = cost_of_passes(call, n)
        return f"{passes}; {peak_memory(call, n * p)}" if n >= 1_000_000 else passes

    return Job(f"{n:,} x {p}, {link}, {kind}", call, [edi(data, link, 10, **options)], note=note)


def medium():
    job = beside_edi(100_000, 10, "logit", is_correlated=False)
    return replace(job, peers=[*job.peers, statsmodels(*simulated(100_000, 10))])


def medium_correlated():
    return beside_edi(100_000, 10, "logit", is_correlated=True)


def large_logit():
    return beside_edi(1_000_000, 20, "logit", is_correlated=False)


def large_logit_correlated():
    return beside_edi(1_000_000, 20, "logit", is_correlated=True)


def large_probit():
    return beside_edi(1_000_000, 20, "probit", is_correlated=False)


def large_probit_correlated():
    return beside_edi(1_000_000, 20, "probit", is_correlated=True)


def many_levels():
    formula, data = simulated(50_000, 10, levels=5_000)
    call = f"f <- orm({formula}, data = d); c(tail(coef(f), 10), tail(sqrt(diag(vcov(f))), 10))"
    orm = r_peer("`rms::orm`", ["rms"], data, call, "m", floor=4)
    return Job("50,000 x 10, 5,000 levels", ours(formula, data), [orm])


def wide_factor():
    formula, data = simulated(100_000, 3)
    data["g"] = np.char.mod("g%03d", np.random.default_rng(2).integers(300, size=len(data)))
    formula += " + g"
    call = f"clm({formula}, data = d)"
    clm = r_peer("`clm`", ["ordinal"], data, call, CLM_ANSWER, "d$y <- ordered(d$y)", floor=30)
    return Job("100,000 rows, a factor of 300 levels", ours(formula, data), [clm])


def ten_million():
    tenth = timed(ours(*simulated(1_000_000, 20)))[0]
    call = ours(*simulated(10_000_000, 20))
    return Job(
        "10,000,000 x 20", call, limit=12 * tenth, note=lambda: "the limit is 12 fits of 1,000,000"
    )


def first_fit():
    compileall.compile_dir(ordreg.__path__[0], quiet=1)  # as installing a wheel does
    script = (
        "import time, pandas, formulaic; start = time.perf_counter(); import ordreg; "
        f"ordreg.fit({WARM!r}, ordreg.datasets.simulate_warm()).bse; "
        "print(time.perf_counter() - start)"
    )

    def call():
        return float(subprocess.check_output([sys.executable, "-c", script]))

    def beyond():
        seconds = np.median([call() for _ in range(5)])
        return f"{1000 * seconds:.0f} ms of it beyond importing pandas and formulaic (limit 200 ms)"

    return Job("new process: import and first fit", call, note=beyond)


JOBS = [
    small,
    medium,
    medium_correlated,
    large_logit,
    large_logit_correlated,
    large_probit,
    large_probit_correlated,
    many_levels,
    wide_factor,
    ten_million,
    first_fit,
]
