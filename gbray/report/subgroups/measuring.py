"""Each group is scored as a test set of its own."""

from collections import Counter
from collections.abc import Sequence

from gbray.data.subgroups import check_subgroups, count_patients, find_groups, shareable_groups
from gbray.report.subgroups.record import Group, Subgroups
from gbray.report.testing import Case, Scorer


def measure_subgroups(scorer: Scorer, cases: Sequence[Case], asked: Sequence[str]) -> Subgroups:
    dataset, tested = scorer.dataset, sorted({case.index for case in cases})
    subgroups = {}
    for heading in check_subgroups(dataset, asked):
        groups = find_groups(dataset, heading, tested)
        shared = shareable_groups(dataset, groups)
        subgroups[heading] = {name: _measure(scorer, cases, own, name in shared) for name, own in groups.items()}
    return subgroups


def _measure(scorer: Scorer, cases: Sequence[Case], indices: Sequence[int], shared: bool) -> Group:
    dataset, members = scorer.dataset, set(indices)
    labels = Counter(sorted(sample.label for sample in dataset.take(indices)))
    test = Scorer(scorer.scoring, dataset, indices).figures([case for case in cases if case.index in members])
    return Group(len(indices), count_patients(dataset, indices), dict(labels), shared, test)
