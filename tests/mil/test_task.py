from dataclasses import replace

import numpy as np
import pytest

from gbray.core.errors import InputError
from gbray.core.options import parse
from gbray.data.dataset import Dataset
from gbray.data.source import Source
from gbray.mil.params import MilParams
from gbray.mil.task import MIL
from gbray.tasks.trainer import Job

TASK = MIL


@pytest.fixture(scope="module")
def lesions(phantoms):
    return Dataset(tuple(one for one in phantoms.samples if one.marks), True)


def fit(dataset, **given):
    """The model, and the held-out samples with their shared features."""
    params = TASK.trainer.adapt(MilParams(**{"patch_size": 16, "weights": "none"} | given), dataset)
    classes, initial, samples = (
        TASK.scoring.find_classes(dataset, None),
        TASK.trainer.initial(TASK.trainer.origin(params)),
        dataset.samples,
    )
    if features := TASK.trainer.features(TASK.trainer.steps(params)[0]):
        arrays = TASK.trainer.extract(features.params, initial.backbone, [(one, 0) for one in samples])
        samples = [replace(one, view_features=(own,)) for one, own in zip(samples, arrays, strict=True)]
    weights = None
    for step in TASK.trainer.steps(params):
        weights = TASK.trainer.fit(Job(step, 0, classes, samples[:-12], (), initial, weights)).weights
    return TASK.predictor(classes, replace(weights, backbone=initial.backbone)), samples[-12:]


@pytest.mark.parametrize(
    "given", [{"features": "paper"}, {"features": "mobilenetv3_small_050"}, {"method": "sil-cnn", "patch_size": 32}]
)
def test_a_frame_and_its_mask_give_what_the_shared_features_give(given, lesions):
    predictor, held_out = fit(lesions, **{"method": "sil-svm"} | given)
    images = [one.pixels() for one in held_out]
    direct = predictor.predict(images, [one.region(image.shape) for one, image in zip(held_out, images, strict=True)])
    for verdict, shared in zip(direct, predictor.predict_samples(held_out), strict=True):
        assert verdict.probabilities == pytest.approx(shared.probabilities, abs=1e-5)
    if given.get("features") == "paper":
        assert sum(verdict.label == one.label for verdict, one in zip(direct, held_out, strict=True)) >= 11
    with pytest.raises(InputError, match="give a mask"):
        predictor.predict(images[:1], [None])


def test_with_patients_as_bags_their_images_share_a_verdict(lesions):
    by_patient = Dataset(tuple(sorted(lesions.samples, key=lambda one: one.patient)), True)
    predictor, held_out = fit(by_patient, features="paper", method="attention", bag="patient")
    verdicts = [output.probabilities for output in predictor.predict_samples(held_out)]
    assert verdicts[::2] == verdicts[1::2]
    assert verdicts[0] != verdicts[2]


def test_a_table_of_bags_needs_no_network_and_takes_label_one_as_positive(tmp_path):
    random, rows = np.random.default_rng(0), []
    for bag in range(50):
        instances = random.normal(size=(4, 3))
        instances[0] += 8 * (bag % 3 > 0)
        rows += [[bag % 3 > 0, bag, *instance] for instance in instances]
    np.savetxt(tmp_path / "bags.csv", rows, "%g", ",")
    predictor, held_out = fit(TASK.load(Source(path=str(tmp_path / "bags.csv"))), method="mi-svm-bag", variance=None)
    assert predictor.classes.names == ("0", "1")
    assert [verdict.label for verdict in predictor.predict_samples(held_out)] == [one.label for one in held_out]
    assert predictor.predict(predictor.read(b"0,0,0\n8,8,8\n").frames, [None])[0].label == "1"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": "mi-vbgm"}, "Did you mean 'mi-vbgmm'"),
        ({"method": "apr", "kernel": "rbf"}, "no parameter 'kernel'"),
        ({"method": "sil-svm", "grid": {"C": ["1", "-1"]}}, "C must be a positive number"),
    ],
)
def test_wrong_parameters_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        parse(MilParams, given)
