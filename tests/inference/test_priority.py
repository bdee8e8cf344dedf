import numpy as np

from gbray.inference import priority
from gbray.inference.priority import priorities


def test_of_images_that_differ_alike_the_most_uncertain_comes_first():
    assert priorities(np.array([0.1, 0.9, 0.5, 0]), np.eye(4)).tolist() == [3, 1, 2, 4]


def test_a_near_copy_of_an_earlier_pick_gives_way_to_a_surer_image():
    appearances = np.array([[0, 0], [0, 0.01], [1, 0], [0, 1]])
    assert priorities(np.array([1, 0.99, 0.3, 0.2]), appearances).tolist() == [1, 4, 2, 3]


def test_without_any_doubt_the_first_picks_cover_every_kind_of_image():
    kinds = np.repeat(np.arange(5), 20)
    appearances = np.eye(5)[kinds] + np.random.default_rng(0).normal(0, 0.02, (100, 5))
    assert sorted(kinds[priorities(np.zeros(100), appearances) <= 5]) == [0, 1, 2, 3, 4]


def test_every_image_has_a_rank_of_its_own_in_a_long_list_and_among_copies(monkeypatch):
    monkeypatch.setattr(priority, "_MOST_PICKED", 2)
    assert priorities(np.array([0.2, 0.9, 0.8, 0.1, 0.5]), np.eye(5)).tolist() == [4, 1, 2, 5, 3]
    assert priorities(np.ones(3), np.ones((3, 27))).tolist() == [1, 2, 3]
