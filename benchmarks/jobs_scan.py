"""A scan of simulated genotypes, beside a loop of full fits."""

import time
import tracemalloc

import numpy as np
import pandas as pd
from harness import Job, NotInstalled, Peer

import ordreg

ROWS, CANDIDATES, COVARIATES = 10_000, 100_000, 5
LOOPED = 300  # candidates that the peer fits; its time is scaled up to all of them
COMPARED = 5  # common candidates with an effect, which the scan refits


def simulate(n_candidates: int, missing: float) -> tuple[str, pd.DataFrame, np.ndarray]:
    """Allele frequencies from 0.1% to 50%, and levels of about 77%, 16%, 4%, 2% and 1%."""
    rng = np.random.default_rng(1)
    frequency = np.exp(rng.uniform(np.log(0.001), np.log(0.5), n_candidates))
    frequency[:COMPARED] = 0.3
    genotypes = np.empty((ROWS, n_candidates), dtype=np.int8, order="F")
    for start in range(0, n_candidates, 500):
        f = frequency[start : start + 500, None].astype(np.float32)
        u = rng.random((len(f), ROWS), dtype=np.float32)
        block = (u > (1 - f) ** 2).astype(np.int8) + (u > 1 - f**2)
        if missing and start:
            block[rng.random(block.shape, dtype=np.float32) < missing] = -1
        genotypes[:, start : start + 500] = block.T
    x = rng.standard_normal((ROWS, COVARIATES))
    latent = x @ np.linspace(-0.3, 0.3, COVARIATES) + rng.logistic(size=ROWS)
    latent += 0.3 * (genotypes[:, :COMPARED] - 0.6).sum(axis=1)
    data = pd.DataFrame(x).add_prefix("x")
    formula = "y ~ " + " + ".join(data.columns)
    return formula, data.assign(y=np.digitize(latent, [1.3, 2.7, 3.6, 4.7]) + 1), genotypes


def edi_loop(data: pd.DataFrame, genotypes: np.ndarray) -> Peer:
    def run():
        try:
            from edi_kernels import fast_ordinal_regression
        except ImportError as error:
            raise NotInstalled from error
        x = np.asfortranarray(np.column_stack([np.zeros(ROWS), data.drop(columns="y")]))
        y = data["y"].to_numpy(float)

        def slope(j: int, **options) -> float:
            x[:, 0] = genotypes[:, j]
            return fast_ordinal_regression(x, y, **options)["b"][0]

        start = time.perf_counter()
        for j in range(LOOPED):
            slope(j)
        seconds = (time.perf_counter() - start) * genotypes.shape[1] / LOOPED
        # It is timed with its default tolerance, which leaves errors of 1e-3 in the slopes.
        return seconds, [slope(j, tol=1e-12) for j in range(COMPARED)]

    return Peer(f"edi-kernels, from {LOOPED} fits", run, floor=100)


def job(n_candidates: int, missing: float = 0.0) -> Job:
    formula, data, genotypes = simulate(n_candidates, missing)

    def ours():
        table = ordreg.scan(formula, data, genotypes, missing=-1 if missing else None)
        return table["estimate"].to_numpy()[:COMPARED]

    def memory() -> str:
        tracemalloc.start()
        ours()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"peak {peak / 1e6:.0f} MB beside {genotypes.nbytes / 1e6:,.0f} MB of candidates"

    name = f"scan, {ROWS:,} x {n_candidates:,} int8"
    if missing:
        name += f", {missing:.0%} missing"
    return Job(name, ours, [edi_loop(data, genotypes)], note=memory)


def genotypes() -> Job:
    return job(CANDIDATES)


def with_missing() -> Job:
    return job(CANDIDATES, missing=0.01)


def relatives() -> Job:
    """Pairs, half of which share their response, beside the scan that ignores them."""
    formula, data, genotypes = simulate(CANDIDATES, 0.0)
    data["family"] = np.arange(ROWS) // 2
    data.loc[1::4, "y"] = data["y"].to_numpy()[::4]

    def scan(**options) -> np.ndarray:
        table = ordreg.scan(formula, data, genotypes, **options)
        return table["estimate"].to_numpy()[:COMPARED]

    def plain():
        start = time.perf_counter()
        estimates = scan()
        return time.perf_counter() - start, estimates

    name = f"scan, {ROWS:,} x {CANDIDATES:,} int8, in pairs"
    return Job(name, lambda: scan(cluster="family"), [Peer("without cluster=", plain, floor=1 / 3)])


JOBS = [genotypes, with_missing, relatives]
