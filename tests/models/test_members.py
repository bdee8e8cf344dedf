from dataclasses import replace

import numpy as np
import pytest

import gbray
from gbray.mil.embeddings import Embedder
from gbray.models.folder import Card
from gbray.models.model import Model
from gbray.models.seen import Seen
from gbray.models.tasks import TASKS
from gbray.tasks.trainer import Job


@pytest.fixture(scope="module")
def lesions(phantoms):
    return replace(phantoms, samples=tuple(sample for sample in phantoms.samples if sample.marks))


@pytest.fixture(scope="module")
def ensemble(lesions):
    """Two MIL methods on one backbone, of which the second counts three times."""
    task, members = TASKS["mil"], []
    classes = task.scoring.find_classes(lesions, None)
    for method in ("mean-logistic", "sil-naive-bayes"):
        params = task.trainer.params_type(features="test_resnet", weights="none", patch_size=16, method=method)
        initial, weights = task.trainer.initial(task.trainer.origin(params)), None
        views = [(sample, 0) for sample in lesions.samples]
        arrays = task.trainer.extract(
            task.trainer.features(task.trainer.steps(params)[0]).params, initial.backbone, views
        )
        train = [replace(sample, view_features=(own,)) for sample, own in zip(lesions.samples, arrays, strict=True)]
        for step in task.trainer.steps(params):
            weights = task.trainer.fit(Job(step, 0, classes, train, (), initial, weights)).weights
        members.append(replace(weights, backbone=initial.backbone))
    return Model(Card(name="both", task="mil", classes=classes, seen=Seen(salt=""), shares=(1, 3)), tuple(members))


def test_members_share_one_stored_backbone_and_one_pass_through_it(ensemble, lesions, tmp_path, monkeypatch):
    image = lesions.samples[0].pixels()
    mask, passes, embed = lesions.samples[0].region(image.shape), [], Embedder.__call__
    alone = [replace(ensemble, members=(member,)).predict(image, mask) for member in ensemble.members]
    ensemble.save(str(tmp_path))
    loaded = gbray.load(tmp_path)
    assert loaded.key == ensemble.key and loaded.members[0].backbone is loaded.members[1].backbone
    monkeypatch.setattr(Embedder, "__call__", lambda *given: passes.append(1) or embed(*given))
    together = loaded.predict(image, mask).probabilities
    assert len(passes) == 1
    assert together["mass"] == pytest.approx(np.average([one.probabilities["mass"] for one in alone], weights=(1, 3)))
    assert loaded.predictor.predict_samples(lesions.samples[:1])[0].probabilities == pytest.approx(together)
    (explanation,) = loaded.explain(image, mask, label="mass").explanations
    assert explanation.faithfulness.score == pytest.approx(together["mass"], abs=1e-4)


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_two_equal_members_answer_as_one(task, trained, lesions):
    one, image = trained(task), lesions.samples[0].pixels()
    mask = lesions.samples[0].region(image.shape)
    single, double = one.predict(image, mask), replace(one, members=one.members * 2).predict(image, mask)
    assert (double.label, double.probabilities) == (single.label, pytest.approx(single.probabilities))
    assert [found.box for found in double.detections or ()] == [found.box for found in single.detections or ()]
