"""The segmenter's metrics, against MONAI and against known answers."""

import math

import cv2
import numpy as np
import pytest
import torch
from monai import metrics

from gbray.data.dataset import Mark, Sample, pack_region
from gbray.data.pixels.images import region_boxes
from gbray.data.pixels.viewport import Viewport
from gbray.evaluation import plain
from gbray.evaluation.charts import limits_of_agreement
from gbray.evaluation.segmentation import agreement
from gbray.segment.scoring import MaskScoring
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import NO_REGION, Masks

SHAPE = (60, 80)
NOTHING = np.zeros(SHAPE, bool)
TWO = Classes(names=("cyst", "mass"), positive="mass", negative=NO_REGION)


def blobs(seed):
    """With holes, several parts, and parts that touch the border."""
    return cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(SHAPE), (0, 0), 5) > 0.02


def square(x, y, side):
    mask = NOTHING.copy()
    mask[y : y + side, x : x + side] = True
    return mask


def case(number, spacing=None, **masks):
    marks = tuple(Mark(box, name) for name, mask in masks.items() for box in region_boxes(mask))
    packed, viewport = {name: pack_region(mask) for name, mask in masks.items()}, Viewport.whole(SHAPE)
    label = next(iter(masks), NO_REGION)
    return Sample("", str(number), label, "", b"", marks, packed, viewport=viewport.with_spacing(spacing))


def said(cyst=NOTHING, mass=NOTHING):
    return Masks(TWO, np.array([cyst, mass], np.float32), viewport=Viewport.whole(SHAPE))


def measured(samples, outputs):
    return plain(MaskScoring(TWO).measure(samples, outputs, np.ones((1, len(samples)))))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(8))
def test_each_figure_is_monais(seed):
    true, found = blobs(seed), blobs(seed) ^ blobs(seed + 100)
    tensors = [torch.from_numpy(mask)[None, None].float() for mask in (found, true)]
    theirs = [
        metrics.compute_dice(*tensors),
        metrics.compute_iou(*tensors),
        metrics.compute_hausdorff_distance(*tensors, include_background=True, percentile=95),
        metrics.compute_surface_dice(*tensors, [2.5], include_background=True),
    ]
    assert list(agreement(true, found, 2.5)) == pytest.approx([float(one) for one in theirs], abs=1e-4)


def test_empty_cases():
    lesion = square(10, 10, 20)
    samples = [case(0, mass=lesion), case(1, mass=lesion), case(2), case(3)]
    outputs = [said(mass=lesion), said(), said(), said(mass=square(0, 0, 9) | square(40, 40, 9))]
    figures = measured(samples, outputs)
    assert [figures[f"{name}/mass"] for name in ("dice", "iou", "surface_dice")] == [0.5] * 3
    assert figures["hd95/mass"] == math.hypot(*SHAPE) / 2
    assert "nothing was found in 1 of them" in MaskScoring(TWO).readings(samples, outputs)["hd95/mass"].words
    assert (figures["diameter_error/mass"], figures["false_regions/mass"]) == (0, 1)
    assert "dice/cyst" not in figures
    assert (figures["dice"], figures["false_regions/cyst"], figures["false_regions"]) == (0.5, 0, 0.5)


def test_classes_count_alike_and_lengths_are_in_millimetres():
    samples = [case(number, 0.5, mass=square(10, 10, 21)) for number in range(3)]
    samples.append(case(3, 0.5, cyst=square(10, 10, 21)))
    outputs = [said(mass=square(10, 10, 21))] * 3 + [said(cyst=square(14, 10, 21))]
    figures, scoring = measured(samples, outputs), MaskScoring(TWO)
    assert [figures["dice"], scoring.score(samples, outputs)] == pytest.approx([(1 + 17 / 21) / 2] * 2)
    assert (figures["hd95/cyst"], scoring.unit(samples)) == (2, "mm")
    charts = {chart.title: chart for chart in scoring.pooled_charts(samples, outputs)}
    assert np.ravel(charts["Measured diameter"].lines["cyst"]) == pytest.approx([10 * math.sqrt(2)] * 2)
    assert np.ravel(charts["Measured area"].lines["cyst"]) == pytest.approx([21**2 / 4] * 2)


def test_a_class_of_one_patient_gets_a_wide_interval():
    samples = [case(number, mass=square(10, 10, 20)) for number in range(40)] + [case(40, cyst=square(10, 10, 20))]
    outputs = [said(mass=square(12, 10, 20))] * 40 + [said(cyst=square(12, 10, 20))]
    scoring = MaskScoring(TWO)
    resampling = scoring.resampling(samples)
    figures = resampling.summarise([scoring.measure(samples, outputs, resampling.weights)])
    assert figures["dice/cyst"]["low"] < 0.5 < 0.85 < figures["dice/mass"]["low"]


def test_one_empty_image_says_little_about_false_regions():
    samples = [*(case(number, mass=square(10, 10, 20)) for number in range(40)), case(40)]
    scoring = MaskScoring(TWO)
    resampling = scoring.resampling(samples)
    outputs = [said(mass=square(12, 10, 20))] * 41
    figure = resampling.summarise([scoring.measure(samples, outputs, resampling.weights)])["false_regions/mass"]
    assert figure["low"] < 0.2 < figure["value"] == 1 < 5 < figure["high"]


def test_limits_of_agreement():
    assert limits_of_agreement(np.array([0.0, 1, 2])) == pytest.approx((-0.96, 1, 2.96))


def test_drawing_the_usual_region_is_chance():
    scoring = MaskScoring(TWO)
    assert scoring.chance([case(number, mass=square(10, 10, 20)) for number in range(9)]).level == 1
    assert scoring.chance([case(number, mass=square(8 * number, 10, 8)) for number in range(9)]).level < 0.4
    assert scoring.chance([case(0, mass=square(10, 10, 20)), case(1, cyst=square(40, 10, 20))]).level < 0.2
