"""A stray pixel in a mask changes nothing that a model sees."""

import shutil

import numpy as np

from gbray.classify.preprocess import Preprocessing
from gbray.data.loading import load_dataset
from gbray.data.pixels.images import encode_png, read_mask
from gbray.data.source import Source


def with_speck(path):
    region = read_mask(path.read_bytes()).copy()
    region[1, 1] = True
    return region


def test_in_training(manifest, phantoms, tmp_path):
    folder = shutil.copytree(manifest.parent, tmp_path / "data")
    (folder / "phantom-050_mask.png").write_bytes(encode_png(with_speck(folder / "phantom-050_mask.png")))
    dataset = load_dataset(Source(path=str(folder)))
    pair = [one for samples in (dataset.samples, phantoms.samples) for one in samples if one.name == "phantom-050.png"]
    assert np.array_equal(*Preprocessing(crop=True, equalize="none", image_size=32).apply_to(pair))
    assert dataset.key == phantoms.key
    assert [one.name for one in dataset.remarks if "speck" in one.cause] == ["phantom-050.png"]


def test_in_prediction(manifest, trained):
    model = trained("classify")
    image, mask = manifest.parent / "phantom-050.png", manifest.parent / "phantom-050_mask.png"
    expected = model.predict(image, mask).probabilities
    for given in (with_speck(mask), encode_png(with_speck(mask))):
        assert model.predict(image, given).probabilities == expected
