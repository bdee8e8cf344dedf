"""The groups' figures for the report, the terminal and `subgroups.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gbray.data.subgroups import FEWEST_PATIENTS
from gbray.data.tables import to_csv
from gbray.evaluation.metrics import describe
from gbray.report.subgroups.record import Group, Subgroups, shareable
from gbray.report.summary.figures import Figures, show

SUBGROUPS_FILE = "subgroups.csv"

_BESIDE_THE_METRIC = (
    ("sensitivity", "positive_specificity"),
    ("positive_recall", "accuracy"),
    ("recall", "specificity"),
    ("surface_dice",),
)
"""The first that a model has is shown. Its recall may count boxes, or be a mean over classes that a group lacks."""
_ENDS = ("value", "low", "high")
_CAUTION = (
    "The groups are not tested against each other. A small group's figures vary widely by chance, and they depend "
    "on its mix of cases, so read the intervals and the counts. A mean over classes counts those that the group has."
)
_WITHHELD = (
    "Some groups are shown only in the results folder, as their figures could tell of fewer than "
    f"{FEWEST_PATIENTS} patients."
)


@dataclass(frozen=True)
class Section:
    tables: list[list[list[str]]]
    """For each column, a header and a row for each group."""
    sentences: list[str]


def subgroup_section(subgroups: Subgroups, overall: Figures, metric: str, private: bool) -> Section:
    """`overall` is of all groups together. Only a `private` section shows those that cannot hide a patient."""
    shown = subgroups if private else shareable(subgroups)
    groups = [group for own in shown.values() for group in own.values()]
    beside = next((names for names in _BESIDE_THE_METRIC if names[0] in overall), ())
    names = [metric, *(name for name in beside if name in overall)]
    sentences = []
    if groups:
        meanings = "; ".join(f"{name}: {describe(name).words}" for name in names)
        sentences += [f"Brackets hold 95% intervals. {meanings}.", _CAUTION]
    if any(name not in group.test for group in groups for name in names):
        sentences.append("A dash means that the group lacks the cases that the figure needs.")
    if shown != subgroups:
        sentences.append(_WITHHELD)
    return Section([_table(column, own, names) for column, own in shown.items() if own], sentences)


def subgroup_files(subgroups: Subgroups) -> dict[str, bytes]:
    """For `--out` alone. There is none where no groups were asked for."""
    rows = [
        (column, name, group.images, group.patients, metric, *(figure[end] for end in _ENDS))
        for column, groups in subgroups.items()
        for name, group in groups.items()
        for metric, figure in group.test.items()
    ]
    return {SUBGROUPS_FILE: to_csv(["column", "group", "images", "patients", "metric", *_ENDS], rows)} if rows else {}


def _table(column: str, groups: Mapping[str, Group], names: Sequence[str]) -> list[list[str]]:
    rows = [[column, "patients", "images", *names]]
    for title, group in groups.items():
        labels = ", ".join(f"{count} {label}" for label, count in group.labels.items())
        figures = [show(group.test.get(name), "") for name in names]
        rows.append([title, str(group.patients or "no ids"), f"{group.images} ({labels})", *figures])
    return rows
