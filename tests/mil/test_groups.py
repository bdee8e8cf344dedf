import numpy as np
import pytest

from gbray.mil.features import FEATURE_NAMES
from gbray.mil.groups import GROUPS, feature_weights, group_aucs, group_shares
from gbray.mil.reduction import BagReducer
from gbray.mil.search import inner_folds


def test_every_feature_is_in_one_group():
    assert (sum(GROUPS.values()) == 1).all()
    assert GROUPS["HOG"].sum() + GROUPS["edge histogram"].sum() == 402


def test_a_small_group_with_the_signal_outweighs_hundreds_of_noisy_features():
    random, labels = np.random.default_rng(0), np.arange(120) % 2
    bags = [random.normal(size=(4, len(FEATURE_NAMES))) + label * GROUPS["mean colour"] for label in labels]
    shares = group_shares(group_aucs(bags, labels, inner_folds(labels, None, 5, 0)))
    assert shares["mean colour"] > 0.8 and sum(shares.values()) == pytest.approx(1)
    first = [bag[:, 0].mean() for bag in BagReducer().fit(bags, weights=feature_weights(shares)).transform(bags)]
    assert abs(np.corrcoef(first, labels)[0, 1]) > 0.8


def test_groups_count_alike_when_none_beats_chance():
    assert set(group_shares(dict.fromkeys(GROUPS, 0.45)).values()) == {1 / len(GROUPS)}
