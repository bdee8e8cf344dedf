from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbray.core.errors import InputError
from gbray.data.audit.copies import fingerprints, link_patients, matches_any, tie_copies
from gbray.data.audit.fingerprints import thumbnail
from gbray.data.dataset import DataError, Dataset, Sample
from gbray.data.pixels.images import resize
from gbray.data.splits import SplitOptions, Splitter


def people(labels, images=1, **columns):
    """A patient for each label. `columns` map a patient's number to a value."""
    samples = [
        Sample("", f"p{n}", label, f"{n}-{k}", b"", **{name: value(n) for name, value in columns.items()})
        for n, label in enumerate(labels)
        for k in range(images)
    ]
    return Dataset(tuple(samples), True)


def draw(dataset, sides=None, seeds=(0,), seen=(), **options):
    return Splitter(dataset, SplitOptions(**options), {} if sides is None else sides, seen).draw(seeds)


def side_of(dataset, split):
    return {one.patient: side for side in ("train", "val", "test") for one in dataset.take(getattr(split, side))}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from("abc"), min_size=5, max_size=60), st.integers(1, 3), st.sampled_from([None, 3]))
def test_every_image_is_on_one_side_with_its_patient(labels, images, folds):
    dataset = people(labels, images)
    splits = draw(dataset, folds=folds)
    for split in splits:
        assert sorted(split.train + split.val + split.test) == list(range(len(dataset.samples)))
        sides = [{one.patient for one in dataset.take(side)} for side in (split.train, split.val, split.test)]
        assert sum(map(len, sides)) == len(labels)
    if folds:
        assert sorted(index for split in splits for index in split.test) == list(range(len(dataset.samples)))


def test_each_class_is_split_in_the_asked_shares():
    dataset = people("a" * 100 + "b" * 20)
    (split,) = draw(dataset)
    counts = [Counter(one.label for one in dataset.take(side)) for side in (split.train, split.val, split.test)]
    assert counts == [{"a": 65, "b": 13}, {"a": 15, "b": 3}, {"a": 20, "b": 4}]


def test_seeds_share_a_split_unless_it_is_redrawn():
    dataset = people("ab" * 20)
    assert [split.seeds for split in draw(dataset, seeds=(0, 1, 2))] == [(0, 1, 2)]
    assert len({split.test for split in draw(dataset, seeds=(0, 1, 2), resplit=True)}) == 3


@pytest.mark.parametrize("folds", [None, 4])
def test_earlier_patients_keep_their_side_when_data_grows_and_labels_change(folds):
    sides, before, after = {}, people("ab" * 20), people("ba" * 5 + "ab" * 40)
    for old, new in zip(draw(before, sides, folds=folds), draw(after, sides, folds=folds), strict=True):
        assert side_of(before, old).items() <= side_of(after, new).items()


def test_a_split_column_is_honoured_and_a_missing_side_is_drawn_from_training():
    dataset = people("ab" * 20, split=lambda n: "test" if n < 6 else "train")
    (split,) = draw(dataset)
    assert split.test == tuple(range(6))
    assert len(split.val) == 6
    with pytest.raises(InputError, match="split column"):
        draw(dataset, folds=3)


def test_rows_marked_train_are_not_tested_while_others_are_blank():
    (split,) = draw(people("ab" * 20, split=lambda n: "train" if n < 20 else ""))
    assert len(split.test) == 4
    assert min(split.test) >= 20


def test_a_model_from_one_site_is_tuned_and_validated_there_and_tested_at_the_other():
    (split,) = draw(people("ab" * 20, site=lambda n: "old" if n < 20 else "new"), seen=set(range(22)), by="site")
    assert (split.fold, split.test) == ("new", tuple(range(22, 40)))
    assert split.val
    assert sorted(split.train + split.val) == list(range(20))


def test_a_split_column_that_parts_a_patient_is_refused():
    first, *rest = people("ab" * 5, 2, split=lambda n: "train").samples
    with pytest.raises(DataError, match="several sides"):
        draw(Dataset((replace(first, split="test"), *rest), True))


def test_inner_folds_validate_on_patients_who_have_an_image_on_no_side():
    dataset = people("ab" * 10, images=2)
    splitter = Splitter(dataset, SplitOptions(), {})
    (split,) = splitter.draw([0])
    rest = sorted(index for index in split.train + split.val if index % 2)
    folds = splitter.inner_folds(replace(split, train=tuple(rest), val=()), 4)
    assert len(folds) == 4 and sorted(index for fold in folds for index in fold.val) == rest


def test_each_site_is_held_out_in_turn():
    dataset = people("ab" * 15, site=lambda n: "xyz"[n % 3])
    splits = draw(dataset, by="site")
    assert [split.fold for split in splits] == ["x", "y", "z"]
    for split in splits:
        assert {one.site for one in dataset.take(split.test)} == {split.fold}
        assert split.fold not in {one.site for one in dataset.take(split.train + split.val)}


def test_patients_that_the_initial_model_saw_only_train():
    dataset = people("ab" * 20, 2)
    for split in draw(dataset, seen=set(range(0, 30, 2)), folds=3):
        assert set(range(30)) <= set(split.train)


def test_ids_that_differ_in_case_or_unicode_form_stay_together():
    ids = ["Zoë 1", "zoe\u0308 1", "007", "7"]
    assert link_patients([Sample("", one, "a", one, b"") for one in ids]).tolist() == [0, 0, 1, 2]


def test_a_resized_copy_under_another_id_is_linked_and_nothing_else(phantoms):
    first = phantoms.samples[0]
    copy = replace(
        first, patient="other", file="other", digest="other", thumbnail=thumbnail(resize(first.pixels(), 320, 256))
    )
    groups = link_patients(tie_copies([*phantoms.samples, copy])[0])
    assert groups[0] == groups[-1]
    assert len(set(groups)) == 30
    assert np.flatnonzero(matches_any(fingerprints(phantoms.samples), fingerprints([copy]))).tolist() == [0]
