"""All that is worth knowing about a data set before training on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from gbray.data.audit.shortcuts import find_shortcuts
from gbray.data.dataset import Dataset, Problem, Severity, by_cause, tally
from gbray.data.tables import to_csv

_ORDER = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    severity: Severity
    message: str
    """What was found, how often, and the fix. It holds no file name or patient id."""
    names: tuple[str, ...]
    """The files, if it is not about the data set as a whole."""


@dataclass(frozen=True)
class Audit:
    problems: tuple[Problem, ...]

    @cached_property
    def by_finding(self) -> list[tuple[Finding, list[Problem]]]:
        """The gravest first."""
        causes = sorted(by_cause(self.problems), key=lambda alike: _ORDER.index(alike[0].severity))
        return [
            (Finding(alike[0].severity, tally(alike), tuple(one.name for one in alike if one.name)), alike)
            for alike in causes
        ]

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding, _ in self.by_finding]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def table(self) -> bytes:
        """CSV with a line for every file that was left out, altered or flagged."""
        rows = [(one.severity, one.name, one.row, one.cause, one.detail) for _, all_ in self.by_finding for one in all_]
        return to_csv(["severity", "file", "row", "finding", "detail"], rows)


def audit(dataset: Dataset, errors: Iterable[Problem] = ()) -> Audit:
    return Audit((*errors, *dataset.remarks, *find_shortcuts(dataset)))
