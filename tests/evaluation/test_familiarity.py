import numpy as np
import pytest

from gbray.data.dataset import decode
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.evaluation.familiarity import appearance, fit_familiarity


@pytest.mark.parametrize("held_out", [39, 0])
def test_five_percent_of_like_images_are_flagged_with_or_without_a_validation_set(held_out):
    random, rates = np.random.default_rng(0), []
    mixing = random.normal(size=(8, 8))
    for _ in range(200):
        train, val, test = (random.standard_t(5, (count, 8)) @ mixing for count in (100, held_out, 100))
        rates.append(fit_familiarity(train, val, range(100)).flags(test).mean())
    assert np.mean(rates) == pytest.approx(0.05, abs=0.012)


def test_too_few_images_give_no_measure():
    assert fit_familiarity(np.eye(12), np.eye(12)[:6], range(12)) is None


def test_ultrasound_and_laparoscopy_flag_each_other(real_data, phantoms):
    frames = load_dataset(Source(path=str(real_data / "gallbladder-vascularity"))).samples
    sets = [np.array([appearance(image) for image in decode(samples)]) for samples in (phantoms.samples, frames)]
    for own, other in (sets, sets[::-1]):
        assert fit_familiarity(own[::2], own[1::2], range(len(own[::2]))).flags(other).mean() >= 0.95
