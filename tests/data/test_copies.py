from dataclasses import replace

import cv2
import numpy as np
import pytest

from gbray.data.audit import fingerprints
from gbray.data.audit.copies import copy_groups, tie_copies
from gbray.data.dataset import Sample
from gbray.data.pixels.images import read_image
from gbray.models.seen import Seen


def near_copies(count):
    """Of each of two pictures, beside twenty strangers."""
    random, samples = np.random.default_rng(0), []
    for number, picture in enumerate(random.integers(30, 220, (22, 64, 64))):
        for copy in range(count if number < 2 else 1):
            name, noisy = f"{number}-{copy}", (picture + random.integers(-20, 20, picture.shape)).astype(np.uint8)
            samples.append(Sample(name, name, "a", name, b"", thumbnail=noisy, file=name))
    return samples


def test_hundreds_of_near_copies_form_one_group_without_comparing_every_pair(monkeypatch):
    compared, middles = [], fingerprints._middles
    monkeypatch.setattr(fingerprints, "_middles", lambda grains: compared.append(len(grains)) or middles(grains))
    samples = near_copies(600)
    groups = copy_groups(tie_copies(samples)[0])
    assert [set(group) for group in groups] == [{f"{number}-{copy}" for copy in range(600)} for number in (0, 1)]
    assert sum(compared) < 150 * len(samples)


TURNS = {
    "mirrored": np.fliplr,
    "upside down": np.flipud,
    "a quarter turn": np.rot90,
    "a half turn": lambda pixels: np.rot90(pixels, 2),
    "three quarter turns": lambda pixels: np.rot90(pixels, 3),
    "transposed": np.transpose,
    "transposed the other way": lambda pixels: np.rot90(pixels, 2).T,
}


def exported(sample, pixels):
    """As a JPEG under another name and id."""
    _, jpeg = cv2.imencode(".jpg", np.ascontiguousarray(pixels), [cv2.IMWRITE_JPEG_QUALITY, 80])
    small = fingerprints.thumbnail(read_image(jpeg.tobytes()))
    return replace(sample, name="turned", file="turned", patient="other", digest="other", thumbnail=small)


@pytest.mark.parametrize("margin", [0, 4])
@pytest.mark.parametrize("turn", TURNS)
def test_a_mirrored_or_turned_copy_is_tied_to_its_source_alone(phantoms, turn, margin):
    source = phantoms.samples[0]
    copy = exported(source, TURNS[turn](source.pixels()[:, margin:]))
    assert copy_groups(tie_copies([*phantoms.samples, copy])[0]) == [[source.name, "turned"]]


@pytest.mark.parametrize("turn", TURNS)
def test_a_model_knows_a_mirrored_or_turned_copy_of_what_it_learned_from(phantoms, turn):
    learned, others = phantoms.samples[:30], phantoms.samples[30:]
    seen = Seen(salt="").including(learned)
    copies = [exported(sample, TURNS[turn](sample.pixels())) for sample in (learned[3], others[3])]
    assert seen.pictures_among([*copies, *others]) == {0}
    assert len(seen.fingerprints) == 30
