import json

import numpy as np
import pytest
from PIL import Image

from gbray.data.loading import load_dataset
from gbray.data.pixels.viewport import Viewport
from gbray.data.source import Source
from gbray.evaluation.calibration import Calibration
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Boxes, Labels, Masks

CLASSES = Classes(names=("a", "b"), positive="b", negative="clear")
SQUARE = np.pad(np.full((1, 4, 4), 0.8), ((1, 0), (2, 4), (2, 4)))
WHOLE = Viewport.whole((10, 10))
OUTPUTS = [
    Labels(CLASSES, np.array([0.2, 0.8])),
    Boxes(CLASSES, np.array([[2, 2, 5, 5, 0.8, 1]]), viewport=WHOLE, lesion_map=SQUARE[1:]),
    Boxes(CLASSES, np.zeros((0, 6))),
    Masks(CLASSES, SQUARE, viewport=WHOLE),
]


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_output_survives_storing_and_averaging_with_itself(output):
    stored = type(output).from_json(CLASSES, json.loads(json.dumps(output.to_json())))
    for same in (stored, output.mean([output, output], [1, 3]), output.calibrated(Calibration())):
        assert same.values == pytest.approx(output.values)
        assert same.label == ("b" if output.values.size else "clear")


@pytest.mark.parametrize("output", OUTPUTS[1::2])
def test_findings_are_drawn_where_they_lie(output):
    picture = np.zeros((200, 200, 3), np.uint8)
    output.placed(Viewport((20, 20), (3, 1, 13, 11))).draw(picture, 10, (255, 0, 0))
    rows, columns = np.nonzero(picture[..., 0])
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx([52, 32, 82, 62], abs=4)


def test_members_boxes_are_fused_by_score_and_one_that_misses_a_lesion_counts_against_it():
    first = Boxes(CLASSES, np.array([[0, 0, 10, 10, 0.9, 1], [50, 50, 60, 60, 0.8, 0]]))
    second = Boxes(CLASSES, np.array([[0, 0, 10, 14, 0.3, 1]]))
    assert Boxes.mean([first, second]).values == pytest.approx(
        np.array([[0, 0, 10, 11, 0.6, 1], [50, 50, 60, 60, 0.4, 0]])
    )


def test_a_lesion_that_two_classes_share_is_still_found_and_classes_may_nest():
    unsure = Masks(CLASSES, np.array([SQUARE[1] * 0.45, SQUARE[1] * 0.55]), viewport=WHOLE)
    assert [(region.label, region.area) for region in unsure.regions] == [("b", 16)]
    nested = Masks(CLASSES, np.array([np.ones((10, 10)), SQUARE[1]]), viewport=WHOLE)
    assert [(region.label, region.area) for region in nested.regions] == [("a", 100), ("b", 16)]


def test_a_sample_keeps_each_classs_mask(tmp_path):
    mask = np.zeros((40, 40), np.uint8)
    mask[5:15, 5:15], mask[20:30, 10:35] = 1, 2
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)).save(tmp_path / "scan.png")
    (tmp_path / "data.csv").write_text("image,label,patient,mask\nscan.png,ill,1,mask.png")
    (sample,) = load_dataset(Source(path=str(tmp_path / "data.csv"), mask_classes={"1": "organ", "2": "tool"})).samples
    for label, expected in (("organ", mask == 1), ("tool", mask == 2), (None, mask > 0)):
        assert np.array_equal(sample.region(mask.shape, label), expected)
