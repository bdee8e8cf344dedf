import numpy as np
import pytest
import torch

from gbray.data.pixels.images import region_boxes
from gbray.detect.objective import DetectObjective, ScaledFrames
from gbray.detect.params import StepParams
from gbray.detect.views import Frame, frames, zoom
from gbray.training.placement import Placement

BOX = np.array([[40.0, 20, 60, 30, 1]])


def bright_box():
    pixels = np.zeros((100, 200), np.uint8)
    pixels[20:30, 40:60] = 255
    return Frame(pixels, BOX)


@pytest.mark.parametrize(("factor", "shape", "box"), [(2, (20, 40), [10, 5, 30, 15]), (8, (65, 130), [40, 20, 60, 30])])
def test_zoom_crops_about_the_box_and_stops_at_the_image(factor, shape, box):
    crop = zoom(bright_box(), BOX[0, :4], factor)
    assert (crop.pixels.shape, crop.boxes.tolist()) == (shape, [[*box, 1]])


def test_zoom_keeps_the_other_boxes_that_it_shows():
    frame = Frame(bright_box().pixels, np.vstack([BOX, [[62, 20, 80, 30, 0], [150, 50, 170, 70, 0]]]))
    assert zoom(frame, BOX[0, :4], 2).boxes.tolist() == [[10, 5, 30, 15, 1], [32, 5, 40, 15, 0]]


def test_images_without_a_lesion_enter_zoom_stages_as_crops(phantoms):
    crops = list(frames(phantoms.samples, ("cyst", "mass"), "zoom2", 0))
    empty = [crop for crop in crops if not len(crop.boxes)]
    assert (len(crops), len(empty)) == (60, 12)
    assert all(crop.pixels.size < 128 * 160 for crop in empty)


@pytest.mark.parametrize(("mode", "side", "box"), [("letterbox", 64, [12.8, 22.4]), ("native", 256, [68, 98])])
def test_placement_pads_with_zeros_and_is_undone(mode, side, box):
    placement = Placement.of(bright_box().pixels, 64, mode)
    canvas = placement.draw(np.full((100, 200), 9, np.uint8))
    assert canvas.shape == (side, side)
    assert np.count_nonzero(canvas) == np.prod(placement.scaled)
    assert placement.to_input(BOX)[0, :2] == pytest.approx(box)
    assert placement.to_source(placement.to_input(BOX)) == pytest.approx(BOX)


@pytest.mark.parametrize("mosaic", [0, 1])
def test_augmented_boxes_stay_on_their_lesions(mosaic):
    y, x = np.mgrid[:128, :128]
    ellipse = Frame(
        (np.hypot((x - 49.5) / 20, (y - 69.5) / 10) < 1).astype(np.uint8) * 255, np.array([[30, 60, 70, 80, 0.0]])
    )
    augment = {"mosaic": mosaic, "rotate": 30, "stretch": 0.2, "brightness": 0}
    params = StepParams(view="full", image_size=128, augment=augment)
    objective = DetectObjective(ScaledFrames.of(lambda: [ellipse] * 16, params, torch.device("cpu")), None, params)
    images, targets = objective.draw(torch.arange(16), torch.Generator().manual_seed(0), 0)
    inside = 0
    for image, rows in zip(images, targets, strict=True):
        for box in (rows[rows[:, 4] == 0, :4] * 128).round().int().tolist():
            if min(box) > 3 and max(box) < 125:
                inside += 1
                around = image[0, box[1] - 3 : box[3] + 3, box[0] - 3 : box[2] + 3].numpy() > 0.5
                expected = 3, 3, around.shape[1] - 3, around.shape[0] - 3
                assert region_boxes(around) == [pytest.approx(expected, abs=1.5)]
    assert inside >= 6
