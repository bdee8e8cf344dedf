from dataclasses import replace

import numpy as np
import pytest
import torch

from gbray.classify import fitting, synthetic
from gbray.classify.nearest import diversity, nearest_images
from gbray.classify.params import ClassifyParams
from gbray.classify.task import CLASSIFY
from gbray.tasks.trainer import Job
from gbray.tasks.weights import Weights

TASK = CLASSIFY
PARAMS = {"model": "paper-cnn", "image_size": 96, "crop": False, "epochs": 1, "synthetic": 0.5, "equalize": "none"}
PARAMS["gan"] = {"epochs": 2, "image_size": 16, "width": 4}


@pytest.fixture(scope="module")
def jobs(phantoms):
    params = ClassifyParams(**PARAMS)
    shared = (
        0,
        TASK.scoring.find_classes(phantoms, None),
        phantoms.samples[:40],
        phantoms.samples[40:],
        TASK.trainer.initial(TASK.trainer.origin(params)),
    )
    return [Job(step, *shared) for step in TASK.trainer.steps(params)]


@pytest.fixture(scope="module")
def gans(jobs):
    """Barely trained, so its verdict of collapse is lifted for the tests that need images from it."""
    weights = TASK.trainer.fit(jobs[0]).weights
    return Weights(weights.settings | {"collapsed": False}, weights.arrays)


def test_each_gan_reads_its_own_class_of_the_training_images_and_nothing_else(jobs, monkeypatch):
    job, read, train_gan = jobs[0], [], synthetic.train_gan
    monkeypatch.setattr(synthetic, "train_gan", lambda *given: read.append(given[1]) or train_gan(*given))
    with_val = TASK.trainer.fit(job)
    settings = synthetic.Settings(**with_val.weights.settings)
    for name, images in zip(job.classes.names, read, strict=True):
        assert torch.equal(images, synthetic._real(settings, [one for one in job.train if one.label == name]))
    assert TASK.trainer.fit(replace(job, val=())).weights.key == with_val.weights.key
    assert with_val.val.keys() >= {f"gan/cyst/{name}" for name in ("psnr", "ssim", "real_psnr", "real_ssim")}


def test_synthetic_images_join_training_alone(jobs, gans, monkeypatch):
    job, lessons, train = replace(jobs[1], parent=gans), [], fitting.train
    monkeypatch.setattr(fitting, "train", lambda *given: lessons.append(given[1]) or train(*given))
    fitted = TASK.trainer.fit(job)
    TASK.trainer.fit(replace(job, parent=None))
    mixed, real = lessons
    assert mixed.size - real.size == fitted.val["gan/images_used"] == pytest.approx(20, abs=2)
    assert torch.equal(*(next(objective.val.batches(99)) for objective in lessons))
    assert len(mixed.val) == len(job.val)


def test_copies_of_training_images_are_dropped(jobs, gans, monkeypatch):
    job, generate = jobs[0], synthetic.generate
    real = synthetic._real(synthetic.Settings(**gans.settings), job.train)
    made = len(synthetic.synthetic_images(gans, job.classes, job.train, 1, 0))
    monkeypatch.setattr(synthetic, "generate", lambda *given: torch.cat([real[:2] | 1, generate(*given)[2:]]))
    assert (made, len(synthetic.synthetic_images(gans, job.classes, job.train, 1, 0))) == (40, 40 - 2 * 3)


def test_a_collapsed_gan_is_reported_and_gives_no_images(jobs, monkeypatch):
    job, generate = jobs[0], synthetic.generate
    monkeypatch.setattr(
        synthetic, "generate", lambda network, count, seed: generate(network, 1, seed).repeat(count, 1, 1, 1)
    )
    fitted = TASK.trainer.fit(job)
    assert "collapsed" in fitted.notes[0]
    assert synthetic.synthetic_images(fitted.weights, job.classes, job.train, 1, 0) == []


def test_likeness_and_diversity_worked_by_hand():
    training = torch.randint(200, (40, 1, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    found = nearest_images(training[3:4] + 10, training)
    assert (found.nearest[0], found.psnr[0]) == (3, pytest.approx(20 * np.log10(25.5)))
    assert diversity(training // 2, training) == pytest.approx(0.5, abs=0.01)
