"""A fit from Parquet files that are larger than the workers' memory, with and without a loss.

    python benchmarks/jobs_dask.py            # 50,000,000 rows: 4 GB in a temporary folder
    python benchmarks/jobs_dask.py 5000000

The fit may take twice the sum of one read of the files and a fit of the same rows in memory, which
needs three times their size. Under run.py, the environment variable ORDREG_DASK_ROWS sets the size.
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Job, timed

import ordreg

ROWS = int(os.environ.get("ORDREG_DASK_ROWS", 50_000_000))
SLOPES = np.linspace(-0.5, 0.5, 10)
CUTS = np.array([-1.5, -0.5, 0.5, 1.5])
FORMULA = "y ~ " + " + ".join(f"x{j}" for j in range(len(SLOPES)))
WORKERS = 2
LEAST_LIMIT = 600e6  # bytes; an idle worker with pandas and pyarrow takes a third of this


def write(folder: Path, n_rows: int) -> None:
    """Simulated rows, in files of at most 250,000."""
    count = max(40, -(-n_rows // 250_000))
    for number in range(count):
        rng = np.random.default_rng(number)
        size = n_rows * (number + 1) // count - n_rows * number // count
        x = rng.standard_normal((len(SLOPES), size))
        y = CUTS.searchsorted(SLOPES @ x + rng.logistic(size=size)).astype(np.int8)
        frame = pd.DataFrame({f"x{j}": column for j, column in enumerate(x)} | {"y": y})
        frame.to_parquet(folder / f"part.{number:04}.parquet", index=False, use_dictionary=False)


def size_and_limit(n_rows: int) -> tuple[float, float]:
    """The bytes of the data, and each worker's limit: together half of that, if they can start."""
    size = 8.0 * len(SLOPES) * n_rows
    return size, max(size / 2 / WORKERS, LEAST_LIMIT)


@contextmanager
def cluster(limit: float, folder: Path):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=int(limit),
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder / "workers"),
        ) as local,
        Client(local) as client,
    ):
        yield client


def frame(folder: Path):
    import dask.dataframe as dd

    return dd.read_parquet(folder / "data")


def fit(folder: Path):
    return ordreg.fit(FORMULA, frame(folder))


def read(folder: Path) -> int:
    """Every partition with all its columns, as pandas frames on the workers."""
    import dask

    return sum(dask.compute(*map(dask.delayed(len), frame(folder).to_delayed())))


def seconds_in_memory(folder: Path) -> float:
    rows = pd.read_parquet(folder / "data")
    return timed(lambda: ordreg.fit(FORMULA, rows))[0]


def fit_losing_a_worker(client, folder: Path, after: float):
    """One worker's process ends abruptly `after` seconds into the fit, and Dask replaces it."""

    def end_later() -> None:
        import threading

        threading.Timer(after, os._exit, [1]).start()

    victim = min(client.nthreads())
    client.run(end_later, workers=[victim])
    result = fit(folder)
    if victim in client.nthreads():
        raise RuntimeError("The fit ended before the worker was lost.")
    return result


def with_a_loss(client, folder: Path, whole, seconds: float) -> str:
    """Hold the `whole` fit, which took `seconds`, to the truth and to one that loses a worker."""
    start = time.perf_counter()
    again = fit_losing_a_worker(client, folder, seconds / 2)
    with_loss = time.perf_counter() - start
    gap = max((whole.params - again.params).abs().max(), (whole.bse - again.bse).abs().max())
    error = ((whole.params - np.concatenate([SLOPES, CUTS])) / whole.bse).abs().max()
    if gap > 1e-10 or error > 5:
        raise RuntimeError(f"The fits differ by {gap:.0e}, and miss by {error:.1f} errors.")
    return (
        f"within {error:.1f} standard errors of the truth; {with_loss:.3g} s with a worker lost "
        f"midway, differing by {gap:.0e}"
    )


def parquet(n_rows: int = ROWS) -> Job:
    """The files and the cluster last until the job's note has been made."""
    stack = ExitStack()
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "data").mkdir()
    write(folder / "data", n_rows)
    in_memory, (size, limit) = seconds_in_memory(folder), size_and_limit(n_rows)
    client = stack.enter_context(cluster(limit, folder))
    ordreg.fit(FORMULA, frame(folder).partitions[: 2 * WORKERS])  # the workers import everything
    reading, last = timed(lambda: read(folder))[0], {}

    def ours():
        start = time.perf_counter()
        last.update(whole=fit(folder), seconds=time.perf_counter() - start)
        return last["whole"].params

    def note() -> str:
        with stack:
            return (
                f"{size / 1e9:.2g} GB on {WORKERS} workers of {limit / 1e9:.2g} GB; one read takes "
                f"{reading:.3g} s and the fit in memory {in_memory:.3g} s; "
                + with_a_loss(client, folder, **last)
            )

    name = f"Dask, {n_rows:,} x {len(SLOPES)} from Parquet, on a running cluster"
    return Job(name, ours, limit=2 * (reading + in_memory), note=note)


JOBS = [parquet]

if __name__ == "__main__":
    job = parquet(int(sys.argv[1]) if sys.argv[1:] else ROWS)
    seconds = timed(job.ours)[0]
    print(f"{job.name}: {seconds:.3g} s, of {job.limit:.3g} s allowed", flush=True)
    print(job.note())
    sys.exit(seconds > job.limit)
