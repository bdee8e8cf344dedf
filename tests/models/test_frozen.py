"""Heads on frozen backbones of both kinds, with random weights, and what they share with whole networks."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import gbray
from gbray.data.dataset import show_colour
from gbray.data.phantoms import phantom
from gbray.data.pixels.images import as_rgb, has_colour
from gbray.detect.frozen.fitting import HeadObjective
from gbray.detect.frozen.views import placed_frames
from gbray.detect.params import StepParams
from gbray.evaluation.calibration import Calibration
from gbray.models.folder import Card
from gbray.models.model import Model
from gbray.models.seen import Seen
from gbray.models.tasks import TASKS
from gbray.tasks.trainer import Job
from gbray.training.frozen.backbone import Backbone
from gbray.training.frozen.views import draw_view

HEAD = {"freeze": "all", "weights": "none", "image_size": 128, "views": 4, "colour": False}


def with_features(trainer, step, initial, samples):
    features = trainer.features(step)
    views = [(sample, view) for sample in samples for view in range(features.views)]
    arrays = iter(trainer.extract(features.params, initial.backbone, views))
    return [replace(one, view_features=tuple(next(arrays) for _ in range(features.views))) for one in samples]


def fit(name, phantoms, seeds=(0,), **given):
    task = TASKS[name]
    params, classes = task.trainer.params_type(**HEAD | given), task.scoring.find_classes(phantoms, "mass")
    initial, members = task.trainer.initial(task.trainer.origin(params)), []
    for seed in seeds:
        fitted = None
        for step in task.trainer.steps(params):
            samples = with_features(task.trainer, step, initial, phantoms.samples)
            fitted = task.trainer.fit(
                Job(step, seed, classes, samples[:48], samples[48:], initial, fitted and fitted.weights)
            )
        members.append(replace(fitted.weights, backbone=initial.backbone))
    return Model(Card(name=name, task=name, classes=classes, seen=Seen(salt="")), tuple(members)), fitted


@pytest.fixture(scope="module")
def detector(phantoms):
    return fit("detect", phantoms, (0, 1), model="test_resnet", epochs=12)


def test_a_head_learns_and_gives_from_pixels_what_it_gave_from_stored_features(detector, phantoms):
    model, fitted = detector
    assert fitted.val["map50"] > 0.5
    alone = replace(model, members=model.members[1:])
    # Stored features may come from bfloat16, and a prediction's never do.
    for sample, stored in zip(phantoms.samples[48:], fitted.held_out, strict=True):
        assert alone.predict(sample.pixels()).probabilities == pytest.approx(stored.probabilities, abs=1e-2)


@pytest.mark.parametrize("backbone", ["test_vit", "test_convnext"])
def test_the_curriculum_runs_on_any_backbone_and_the_model_loads_again(backbone, phantoms, tmp_path):
    model, fitted = fit("detect", phantoms, model=backbone, epochs=1, views=2, curriculum=["full", "zoom2"])
    assert "diagnostic_zoom_map50" in fitted.val
    model.save(str(tmp_path))
    image = phantoms.samples[0].pixels()
    assert gbray.load(tmp_path).predict(image) == model.predict(image)


@pytest.mark.parametrize("view", ["full", "zoom3"])
def test_each_views_box_and_mask_lie_on_its_lesion(view, phantoms):
    trainer, cysts = TASKS["detect"].trainer, [one for one in phantoms.samples if one.label == "cyst"][:6]
    given = trainer.params_type(**HEAD, model="test_resnet", curriculum=[view], zoom_scale=1)
    (step,), initial = trainer.steps(given), trainer.initial(trainer.origin(given))
    classes, params = TASKS["detect"].scoring.find_classes(phantoms, None), StepParams(**step.params)
    objective = HeadObjective(Job(step, 0, classes, with_features(trainer, step, initial, cysts), [], initial), params)
    for row, (sample, number) in enumerate((sample, number) for sample in cysts for number in range(4)):
        (frame,) = placed_frames(sample, classes.names, params)
        picture = draw_view(frame.pixels, sample.digest, number, params.augment)[0, 0].numpy()
        mask = cv2.resize(objective.masks[row, 0].numpy(), (128, 128)) > 0.5
        assert np.median(picture[mask]) < 0.5 * np.median(picture[~mask & (picture > 0)])
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        assert objective.targets[row, 0, :4] * 128 == pytest.approx(torch.tensor([x, y, x + width, y + height]), abs=8)


@pytest.mark.parametrize("method", ["hybrid", "gradcam", "lime"])
def test_an_ensemble_of_families_explains_the_very_score_that_is_shown(detector, trained, method, monkeypatch):
    calibration = Calibration(slope=1.3, intercept=0.4, threshold=0.2)
    model = replace(detector[0], members=detector[0].members + trained("detect").members).with_card(
        calibration=calibration
    )
    image, pictures, features = phantom("cyst", np.random.default_rng(1))[0], [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, images: pictures.extend(images) or features(self, images))
    explained = model.explain(image, method=method)
    (found, *_), (explanation, *others) = explained.prediction.detections, explained.explanations
    assert explanation.faithfulness.score == pytest.approx(found.score, abs=1e-4)
    assert explanation.faithfulness.drop > explanation.faithfulness.random_drop
    y, x = np.unravel_index(explanation.heat(image.shape).argmax(), image.shape)
    cell = image.shape[1] / 8
    assert found.box[0] - cell < x < found.box[2] + cell and found.box[1] - cell < y < found.box[3] + cell
    # The prediction, the picture and a blank one, and 20 removals for each detection.
    assert len(pictures) == 1 + 2 + 20 * (1 + len(others))


def test_a_classifiers_attention_finds_the_lesion_in_the_whole_image(phantoms):
    model, fitted = fit(
        "classify", phantoms, model="test_resnet", crop=False, equalize="none", epochs=15, batch_size=16
    )
    assert fitted.val["auc"] > 0.8
    hits = []
    for seed in range(10):
        image, mask = phantom("cyst", np.random.default_rng(100 + seed))
        explained = model.explain(image, method="gradcam", label="cyst")
        score = explained.explanations[0].faithfulness.score
        assert score == pytest.approx(explained.prediction.probabilities["cyst"], abs=1e-4)
        hits.append(mask.flat[explained.heat.argmax()])
    assert sum(hits) >= 8


def test_a_tint_is_no_colour_but_a_small_doppler_signal_is(phantoms):
    grey = as_rgb(phantoms.samples[0].pixels())
    tinted, doppler = (grey * [0.9, 0.95, 1]).astype(np.uint8), grey.copy()
    doppler[40:44, 40:44] = 200, 30, 30
    assert (has_colour(grey), has_colour(tinted), has_colour(doppler)) == (False, False, True)
    few = [replace(sample, has_colour=number < 3) for number, sample in enumerate(phantoms.samples)]
    assert show_colour(few) and not show_colour(phantoms.samples)
    for task in ("detect", "classify"):
        trainer = TASKS[task].trainer
        settled = [trainer.settle(trainer.params_type(), samples).colour for samples in (few, phantoms.samples)]
        assert settled == [True, False] and trainer.settle(trainer.params_type(colour=True), phantoms.samples).colour


def test_a_model_of_grey_pictures_does_not_see_another_scanners_tint(detector):
    sepia = (as_rgb(phantom("mass", np.random.default_rng(2))[0]) * [1, 0.8, 0.5]).astype(np.uint8)
    assert (
        detector[0].predict(sepia).detections == detector[0].predict(cv2.cvtColor(sepia, cv2.COLOR_RGB2GRAY)).detections
    )
