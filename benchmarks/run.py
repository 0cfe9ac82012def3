"""Run the benchmarks and print a Markdown table.

    python benchmarks/run.py              # every job
    python benchmarks/run.py fit twins    # the jobs of jobs_fit.py and jobs_twins.py
    python benchmarks/run.py fit.survey   # one job

R's peers need Rscript on the PATH. A peer that is not installed is skipped. The exit status is 1
if a peer's answer differs from ours or a floor is missed.
"""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Job, NotInstalled, TooSlow, timed


def jobs(wanted: list[str]) -> Iterator[Job]:
    for path in sorted(Path(__file__).parent.glob("jobs_*.py")):
        topic = path.stem.removeprefix("jobs_")
        if wanted and not any(name.partition(".")[0] == topic for name in wanted):
            continue
        for make in importlib.import_module(path.stem).JOBS:
            if not wanted or topic in wanted or f"{topic}.{make.__name__}" in wanted:
                yield make()


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def report(job: Job) -> bool:
    """Print a job's rows, and say whether all was well."""
    seconds, answer = timed(job.ours)
    well = job.limit is None or seconds <= job.limit
    remarks = [f"limit {duration(job.limit)}{'' if well else ': MISSED'}"] if job.limit else []
    remarks += [job.note()] if job.note else []
    head = f"| {job.name} | {duration(seconds)} |"
    if remarks or not job.peers:
        print(f"{head} {'; '.join(remarks)} | | | | |", flush=True)
    for peer in job.peers:
        try:
            theirs, their_answer = peer.run()
        except NotInstalled:
            print(f"{head} {peer.name} | not installed | | | |", flush=True)
            continue
        except TooSlow as stopped:
            ratio, floor = stopped.args[0] / seconds, peer.floor or 0
            well = well and ratio >= floor
            cells = peer.name, f"over {duration(stopped.args[0])}", f"over {ratio:,.0f}x"
            shown = f"{floor:g}x{'' if ratio >= floor else ' NOT SHOWN'}" if floor else ""
            print(f"{head} {' | '.join(cells)} | {shown} | |", flush=True)
            continue
        gap = np.abs(np.ravel(answer) - np.ravel(their_answer)).max()
        agrees, fast = gap <= peer.tolerance, theirs / seconds >= (peer.floor or 0)
        well = well and agrees and fast
        floor = f"{peer.floor:.3g}x{'' if fast else ' MISSED'}" if peer.floor else ""
        cells = (peer.name, duration(theirs), f"{theirs / seconds:,.1f}x", floor, f"{gap:.0e}")
        print(f"{head} {' | '.join(cells)}{'' if agrees else ' DIFFERS'} |", flush=True)
    return well


if __name__ == "__main__":
    print("| job | ordreg | peer | its time | ratio | floor | largest difference |")
    print("|---|--:|---|--:|--:|--:|--:|")
    outcomes = [report(job) for job in jobs(sys.argv[1:])]
    sys.exit(0 if all(outcomes) else 1)
