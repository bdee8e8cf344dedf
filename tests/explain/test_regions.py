"""The three methods on scores whose true cause is known."""

import numpy as np
import pytest

from gbray.explain import ExplainOptions, overlay
from gbray.explain.regions import Subject, explain
from gbray.tasks.networks import Sight

SPOT = np.s_[10:26, 60:80]
WINDOW = (100, 50, 292, 178)


def subject(score=lambda picture: picture[SPOT].mean() / 30 - 4, cam=SPOT):
    picture = np.random.default_rng(0).integers(40, 60, (64, 96), np.uint8)
    picture[SPOT] = picture[40:56, 10:30] = 220
    cells = np.zeros(picture.shape, np.float32)
    cells[cam] = 1

    def without(masks):
        return np.array([score(Sight(picture, WINDOW).covered(mask)) for mask in masks])

    return Subject("spot", picture, WINDOW, score(picture), without, without, lambda: cells)


@pytest.mark.parametrize("method", ["hybrid", "gradcam", "lime"])
def test_the_map_marks_the_cause_on_the_source_pixels_and_not_its_twin(method):
    found = explain(subject(), ExplainOptions(method=method, regions=3))
    heat = found.heat((200, 300))
    assert heat[70:102, 220:260].sum() > 0.85 * heat.sum()
    x0, y0, x1, y1 = found.regions[0].box
    assert 210 <= x0 < x1 <= 270 and 60 <= y0 < y1 <= 112
    assert found.faithfulness.better_than_random and not found.notes
    assert found.faithfulness.drop > 3 * found.faithfulness.random_drop
    again = explain(subject(), ExplainOptions(method=method, regions=3))
    assert again == found and np.array_equal(again.strength, found.strength)


def test_a_map_of_the_wrong_place_says_that_it_is_no_better_than_random():
    found = explain(subject(cam=np.s_[40:56, 10:30]), ExplainOptions(method="gradcam"))
    assert (found.faithfulness.drop, found.faithfulness.better_than_random) == (0, False)
    assert "do not rely on the map" in found.notes[0]


def test_a_map_that_hardly_moves_the_score_says_so_though_it_beats_random():
    found = explain(subject(lambda picture: picture[SPOT].mean() / 200 + 3.5), ExplainOptions())
    assert found.faithfulness.score > 0.98 and 0 < found.faithfulness.drop < 0.02
    assert found.faithfulness.better_than_random and not found.faithfulness.matters
    assert "does not show what the score rests on" in found.notes[0]


@pytest.mark.parametrize("method", ["hybrid", "gradcam", "lime"])
def test_a_constant_score_gives_an_empty_map_that_is_flagged(method):
    found = explain(subject(lambda picture: 1.0, cam=np.s_[:0]), ExplainOptions(method=method))
    assert found.empty and found.regions == [] and "empty" in found.notes[-1]
    assert not found.heat((200, 300)).any() and not found.faithfulness.better_than_random


def test_the_hybrid_falls_back_on_lime_when_grad_cam_is_empty():
    found = explain(subject(cam=np.s_[:0]), ExplainOptions())
    assert found.regions == explain(subject(), ExplainOptions(method="lime")).regions
    assert "LIME alone" in found.notes[0]


def test_the_overlay_is_the_papers_blend():
    image, heat = np.full((1, 2), 100, np.uint8), np.array([[0, 1]], np.float32)
    assert overlay(image, heat, 0.25).tolist() == [[[75, 75, 75], [138, 139, 116]]]
