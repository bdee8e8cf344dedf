import numpy as np
import pytest

from gbray.data.pixels.viewport import Viewport
from gbray.evaluation.calibration import Calibration
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Boxes, Labels, Masks, Ungraded

TWO = Classes(names=("cyst", "mass"), positive="mass", negative="normal")
THREE = Classes(names=("cyst", "mass", "normal"), positive="mass")


@pytest.mark.parametrize(
    ("classes", "values", "threshold", "expected"),
    [
        (TWO, [1, 0], None, 0),
        (TWO, [0.5, 0.5], None, 1),
        (TWO, [0.1, 0.9], None, 0.2),
        (TWO, [0.8, 0.2], 0.2, 1),
        (TWO, [0.9, 0.1], 0.2, 0.5),
        (TWO, [0.4, 0.6], 0.2, 0.5),
        (THREE, [0.6, 0.1, 0.3], None, 0.7),
        (THREE, [0.5, 0, 0.5], 0.2, 1),
        (THREE, [0.2, 0.6, 0.2], 0.2, 0.5),
    ],
)
def test_a_label_is_most_uncertain_where_it_would_change(classes, values, threshold, expected):
    labels = Labels(classes, np.array(values, float), Calibration(threshold=threshold))
    assert labels.uncertainty == pytest.approx(expected)


def test_an_image_without_a_grade_is_wholly_uncertain():
    assert Ungraded.among(TWO).uncertainty == 1


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], 0),
        ([[0, 0, 9, 9, 1, 1]], 0),
        ([[0, 0, 9, 9, 0.1, 1]], 0.25),
        ([[0, 0, 9, 9, 1, 1], [20, 20, 29, 29, 0.4, 1]], 1),
        ([[0, 0, 9, 9, 0.5, 1], [0, 0, 9, 9, 0.5, 0]], 1),
        ([[0, 0, 9, 9, 0.9, 1], [0, 0, 9, 9, 0.1, 0]], 0.2),
    ],
)
def test_boxes_are_as_uncertain_as_their_most_doubtful_lesion(rows, expected):
    boxes = Boxes(TWO, np.reshape(rows, (-1, 6)), Calibration(threshold=0.4))
    assert boxes.uncertainty == pytest.approx(expected)


@pytest.mark.parametrize("side", [20, 200])
@pytest.mark.parametrize(("score", "expected"), [(0, 0), (0.25, 0.5), (0.5, 1), (0.9, 0.2), (1, 0)])
def test_a_masks_uncertainty_does_not_depend_on_how_much_background_there_is(side, score, expected):
    maps = np.full((2, side, side), 0.01)
    maps[1, :10, :10] = score
    assert Masks(TWO, maps, viewport=Viewport.whole((side, side))).uncertainty == pytest.approx(expected)
