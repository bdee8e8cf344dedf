import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gbray.evaluation import plain
from gbray.evaluation.detection import (
    best_boxes,
    best_threshold,
    froc_metrics,
    match,
    merge_classes,
    ranking_metrics,
    threshold_metrics,
)


def random_scene(seed, images=25):
    random, found, truth = np.random.default_rng(seed), [], []
    for _ in range(images):
        corners = random.uniform(0, 60, (random.integers(4), 2))
        lesions = np.hstack([corners, corners + random.uniform(30, 60, corners.shape)])
        kinds = random.integers(2, size=(len(lesions), 1))
        near = np.repeat(lesions, 3, 0) + random.normal(0, 4, (3 * len(lesions), 4))
        boxes = np.vstack([near, [[5, 5, 50, 50]]])
        scores = np.sort(random.random((len(boxes), 1)), 0)[::-1]
        found.append(np.hstack([random.permutation(boxes), scores, random.integers(2, size=(len(boxes), 1))]))
        truth.append(np.hstack([lesions, kinds]))
    return found, truth


def coco_map(found, truth):
    def entry(image, row):
        sides = row[2:4] - row[:2]
        return {"image_id": image, "category_id": int(row[-1]), "bbox": [*row[:2], *sides], "area": sides.prod()}

    lesions = [entry(image, row) | {"iscrowd": 0} for image, rows in enumerate(truth) for row in rows]
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(truth))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [lesion | {"id": number} for number, lesion in enumerate(lesions, 1)],
    }
    reference.createIndex()
    results = [entry(image, row) | {"score": row[4]} for image, rows in enumerate(found) for row in rows]
    evaluation = COCOeval(reference, reference.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {"map50": evaluation.stats[1], "map50_95": evaluation.stats[0]}


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_pycocotools(seed):
    found, truth = random_scene(seed)
    ours = plain(ranking_metrics(match(found, truth, 2), np.ones((1, len(found)))))
    assert 0.1 < ours["map50"] < 0.9
    assert ours == pytest.approx(coco_map(found, truth), abs=1e-9)


def test_weights_count_like_repeated_images():
    found, truth = random_scene(0)
    weights = np.random.default_rng(0).integers(3, size=len(found))
    drawn = np.repeat(np.arange(len(found)), weights)
    repeated = match([found[index] for index in drawn], [truth[index] for index in drawn], 2)
    for metrics in (ranking_metrics, threshold_metrics):
        expected = plain(metrics(repeated, np.ones((1, len(drawn)))))
        assert plain(metrics(match(found, truth, 2), weights[None])) == pytest.approx(expected)


def test_figures_at_a_threshold_worked_by_hand():
    lesion, elsewhere = [0, 0, 10, 10], [50, 50, 60, 60]
    found = [[[*lesion, 0.9, 0], [*elsewhere, 0.2, 0]], [[*lesion, 0.8, 0]], [[*lesion, 0.4, 1]], [[*lesion, 0.3, 0]]]
    truth = [np.array([[*lesion, 0]])] * 3 + [np.zeros((0, 5))]
    matches = match([np.array(boxes) for boxes in found], truth, 2)
    expected = {"precision": 2 / 5, "recall": 2 / 3, "f1": 1 / 2, "specificity": 0, "fp_per_image": 3 / 4}
    assert plain(threshold_metrics(matches, np.ones((1, 4)))) == pytest.approx(expected)
    assert best_threshold(matches) == pytest.approx(0.6)


def test_a_lesion_is_shown_with_one_class():
    found = np.array([[0, 0, 10, 10, 0.9, 1], [0, 0, 10, 11, 0.8, 0], [30, 30, 40, 40, 0.7, 0]])
    assert merge_classes(found)[:, 6].tolist() == [0.9, 0.7]


def test_froc_specificity_and_best_boxes_on_a_counted_example():
    lesion, elsewhere = [0, 0, 10, 10], [50, 50, 60, 60]
    truth = [np.array([[*lesion, 0]])] * 2 + [np.zeros((0, 5))] * 2
    found = [[[*lesion, 0.9, 0]], [[*elsewhere, 0.8, 0], [*lesion, 0.6, 0]], [[*lesion, 0.7, 0]], []]
    matches, once = match([np.reshape(rows, (-1, 6)) for rows in found], truth, 1), np.ones((1, 4))
    # The second lesion costs two false boxes on four images, which four of the six rates allow.
    assert froc_metrics(matches, once)["froc"] == pytest.approx([(0.5 * 2 + 4) / 6])
    assert threshold_metrics(matches, once)["specificity"] == [0.5]
    scores, hits = best_boxes(matches)
    assert (scores.ravel().tolist(), hits.ravel().tolist()) == ([0.9, 0.8, 0.7, 0], [True, False, False, False])


def test_the_threshold_takes_a_false_box_or_two_to_find_one_more_lesion():
    lesion, elsewhere = [0, 0, 10, 10], [50, 50, 60, 60]
    found = [[[*lesion, 0.9, 0]], [[*elsewhere, 0.8, 0]] * 3 + [[*lesion, 0.4, 0]]]
    assert best_threshold(match([np.array(rows) for rows in found], [np.array([[*lesion, 0]])] * 2, 1)) == 0.2
