"""One report of all the checks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import pandas as pd

from ordreg.errors import OrdregError, in_words, plural
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.diagnosis import (
    data_findings,
    model_findings,
    order_findings,
    rival_findings,
)
from ordreg.regression.checks.diagnosis.findings import ALPHA, Finding, Outcome
from ordreg.regression.checks.prediction.lineup import Rivals
from ordreg.regression.estimate import Estimate
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.report.document import Code, Document, Facts, Items
from ordreg.report.printable import Printable

# The checks that test the model, which share the report's level.
_TESTS = (
    "proportionality",
    "equal spread",
    "random slopes",
    "goodness of fit",
    "freer models",
    "other models",
    "order of levels",
)


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Printable):
    """What the checks of a fit found.

    Attributes:
        findings: What deserves a look, the most important first. Each has its `text`, and the
            `call` to try next.
    """

    findings: tuple[Finding, ...]
    _formula: str
    _checks: tuple[tuple[str, str, str], ...]

    @property
    def table(self) -> pd.DataFrame:
        """Each check's `status` (`ok`, `finding` or `skipped`), and its `result` or the reason."""
        columns = ["check", "status", "result"]
        return pd.DataFrame(list(self._checks), columns=columns).set_index("check")

    def _headline(self) -> str:
        count = len(self.findings)
        head = plural(count, "finding") if count else "No findings"
        skipped = [name for name, status, _ in self._checks if status == "skipped"]
        if skipped:
            head += (
                f" in the {plural(len(self._checks) - len(skipped), 'check')} that could be made"
            )
        head += ", the most important first." if count > 1 else "."
        return f"{head} Not checked: {in_words(skipped, len(skipped))}." if skipped else head

    def _document(self) -> Document:
        count = len(self.findings)
        blocks: list[Any] = [self._headline()]
        for number, finding in enumerate(self.findings, 1):
            blocks += [f"{number}. {finding.text} Try:", Code(finding.call)]
        done, skipped = [], dict[str, list[str]]()
        for name, status, result in self._checks:
            if status == "skipped":
                skipped.setdefault(result, []).append(name)
            else:
                mark = " *" if status == "finding" else ""
                done.append((name.capitalize() + mark, result))
        reasons = (f"{', '.join(names).capitalize()}: {why}" for why, names in skipped.items())
        foot = ["* Gave a finding."] if count else []
        if any(name in _TESTS and status != "skipped" for name, status, _ in self._checks):
            foot.append(
                f"The tests share one {ALPHA:.0%} level, so each needs a p-value well below "
                f"{ALPHA}."
            )
        blocks += [Facts(tuple(done)), Items("Skipped", tuple(reasons)), " ".join(foot)]
        return Document(f"Diagnosis of {self._formula}", tuple(blocks))


@serial_blas
def diagnose(
    estimate: Estimate, own: Mapping[str, Callable[[], Outcome]] | None = None
) -> Diagnosis:
    """A kind of fit may have its `own` checks, which add to the usual ones or replace them."""
    estimate.refuse_if_loaded("Diagnose the original fit.")
    checks, findings = [], list[Finding]()
    own = own or {}
    usual = {name: check for name, check in _checks(estimate).items() if name not in own}
    for name, check in {**own, **usual}.items():
        try:
            found = check()
        except OrdregError as refusal:
            checks.append((name, "skipped", str(refusal)))
        else:
            checks.append((name, "finding" if found.findings else "ok", found.result))
            findings += found.findings
    findings.sort(key=lambda finding: finding._rank)
    formula = estimate.description.specification.formula.text
    return Diagnosis(tuple(findings), formula, tuple(checks))


def _checks(estimate: Estimate) -> dict[str, Callable[[], Outcome]]:
    """Each raises an OrdregError that says why, if it does not apply."""
    fit = partial(_rows, estimate)
    rivals = cache(lambda: Rivals(fit()))  # three checks share their fits
    return {
        "proportionality": lambda: model_findings.check_proportionality(fit()),
        "equal spread": lambda: model_findings.check_spread(fit()),
        "goodness of fit": lambda: model_findings.check_fit(fit()),
        "freer models": lambda: rival_findings.check_freer_models(rivals()),
        "other models": lambda: rival_findings.check_other_models(rivals()),
        "order of levels": lambda: order_findings.check_order(rivals()),
        "influence": lambda: data_findings.check_influence(fit()),
        "sparse levels": lambda: data_findings.check_levels(estimate),
        "convergence": lambda: data_findings.check_convergence(estimate),
    }


def _rows(estimate: Estimate) -> OrdinalEstimate:
    if estimate.in_memory is None:
        raise OrdregError("These need the rows in memory. Diagnose a fit to a sample of them.")
    if estimate.groups is not None:
        raise OrdregError(
            "These need independent rows. Diagnose the fit with cluster= in place of the random "
            "terms."
        )
    return estimate.independent
