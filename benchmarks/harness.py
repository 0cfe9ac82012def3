"""Time a job's ordreg call beside its peers, and check that the answers agree.

A file `jobs_*.py` offers `JOBS`, a list of functions that each return one `Job`.
"""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ordreg

SURVEY = Path(__file__).parents[2] / "shared" / "data" / "gss_warm.csv"
BUDGET = 2.0  # seconds of repeats for each timing; a slower call runs once

_R_TIMER = """
for (p in c("jsonlite", {packages}))
  if (!suppressMessages(require(p, character.only = TRUE))) quit(status = 3)
d <- read.csv("{folder}/data.csv", stringsAsFactors = TRUE)
{setup}
file.create("{folder}/started")
times <- c()
while (sum(times) < {budget} && length(times) < 200) {{
  start <- Sys.time()
  m <- {{ {call} }}
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}}
result <- list(seconds = median(times), answer = as.numeric({answer}))
write_json(result, "{folder}/out.json", digits = NA)
"""


class NotInstalled(Exception):
    """A peer is missing, and is skipped."""


class TooSlow(Exception):
    """A peer was stopped. It had run for at least the seconds that are the argument."""


@dataclass(frozen=True)
class Peer:
    name: str
    run: Callable[[], tuple[float, Any]]  # seconds, and the numbers to compare with ours
    floor: float | None = None  # the least ratio that we accept
    tolerance: float = 1e-4  # on the largest absolute difference


@dataclass(frozen=True)
class Job:
    name: str
    ours: Callable[[], Any]  # the timed public call; returns the numbers to compare
    peers: Sequence[Peer] = ()
    limit: float | None = None  # the most seconds that we accept
    note: Callable[[], str] | None = None  # a further measurement, such as memory


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The median time of repeated calls, and the last answer."""
    times: list[float] = []
    while sum(times) < BUDGET and len(times) < 200:
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), answer


def python_peer(name: str, call: Callable[[], Any], **options: Any) -> Peer:
    """A peer whose `call` imports what it needs; a failed import skips it."""

    def run() -> tuple[float, Any]:
        try:
            return timed(call)
        except ImportError as error:
            raise NotInstalled from error

    return Peer(name, run, **options)


def r_peer(
    name: str,
    packages: Sequence[str],
    data: pd.DataFrame,
    call: str,
    answer: str,
    setup: str = "",
    patience: float | None = None,
    **options: Any,
) -> Peer:
    """R code on the data frame `d`. Only `call` is timed, and `answer` finds its value in `m`.

    R is stopped after `patience` seconds, and the ratio is then a lower bound.
    """

    def run() -> tuple[float, Any]:
        if shutil.which("Rscript") is None:
            raise NotInstalled
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            data.to_csv(folder / "data.csv", index=False)
            script = _R_TIMER.format(
                packages=", ".join(map(json.dumps, packages)),
                folder=folder.as_posix(),
                setup=setup,
                budget=BUDGET,
                call=call,
                answer=answer,
            )
            (folder / "job.R").write_text(script)
            command = ["Rscript", folder / "job.R"]
            try:
                done = subprocess.run(command, capture_output=True, text=True, timeout=patience)
            except subprocess.TimeoutExpired:
                raise TooSlow(time.time() - (folder / "started").stat().st_mtime) from None
            if done.returncode == 3:
                raise NotInstalled
            if done.returncode:
                raise RuntimeError(done.stderr)
            result = json.loads((folder / "out.json").read_text())
        return result["seconds"][0], result["answer"]

    return Peer(name, run, **options)


def survey() -> tuple[str, pd.DataFrame]:
    """The real survey where it is at hand, and else its simulated stand-in; with its name."""
    if SURVEY.exists():
        return "survey", pd.read_csv(SURVEY)
    return "simulated survey", ordreg.datasets.simulate_warm()


def simulated(
    n: int, p: int, levels: int = 5, link: str = "logit", seed: int = 1
) -> tuple[str, pd.DataFrame]:
    """A formula, and data with normal predictors x0, x1, ... and equally common levels in y."""
    rng = np.random.default_rng(seed)
    columns = {f"x{j}": rng.standard_normal(n) for j in range(p)}
    latent = rng.logistic(size=n) if link == "logit" else rng.standard_normal(n)
    for column in columns.values():
        latent += rng.normal(0, p**-0.5) * column
    y = np.searchsorted(np.quantile(latent, np.arange(1, levels) / levels), latent) + 1
    return "y ~ " + " + ".join(columns), pd.DataFrame({**columns, "y": y})
