from collections import Counter

import numpy as np
import pytest

from gbray.core.errors import InputError
from gbray.mil.features import FEATURE_NAMES, fit_palette, fixed_features, palette_features, patch_features

NOISE = np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8)
PALETTE = np.random.default_rng(1).uniform(0, 255, (32, 3)).astype(np.float32)


def test_names_are_unique_and_meet_the_papers_totals():
    groups = Counter(name.split("_")[0] for name in FEATURE_NAMES)
    assert len(set(FEATURE_NAMES)) == len(FEATURE_NAMES) == 707
    assert groups["mean"] + groups["colour"] == 259
    assert (groups["hog"], groups["tamura"], groups["edge"]) == (252, 3, 150)
    assert [groups[name] for name in ("global", "glcm", "glrlm", "glszm", "ngtdm")] == [3, 9, 13, 13, 5]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("side", [16, 40, 64, 272])
def test_features_are_finite_on_awkward_patches(side):
    patches = np.zeros((7, side, side, 3), np.uint8)
    patches[1], patches[2] = 255, (180, 40, 40)
    patches[3, 0, 0, 0] = 1
    patches[4, ::2, ::2] = patches[4, 1::2, 1::2] = patches[5, :, ::2] = 255
    patches[6] = np.random.default_rng(0).integers(0, 256, (side, side, 3))
    for palette in (PALETTE, fit_palette(patches[:1], seed=0)):
        features = patch_features(patches, palette)
        assert (features.shape, features.dtype) == ((7, 707), np.float32)
        assert np.isfinite(features).all()


def test_a_patchs_features_do_not_depend_on_the_others():
    patches = NOISE // np.arange(1, 200, 10, dtype=np.uint8)[:, None, None, None]
    alone = np.vstack([patch_features(patch[None], PALETTE) for patch in patches])
    np.testing.assert_array_equal(patch_features(patches, PALETTE), alone)


def test_the_fixed_features_come_first_and_are_reused():
    fixed = fixed_features(NOISE)
    expected = np.hstack([fixed, palette_features(NOISE, PALETTE)])
    np.testing.assert_array_equal(patch_features(NOISE, PALETTE), expected)
    np.testing.assert_array_equal(patch_features(NOISE, PALETTE, fixed * 2)[:, :451], fixed * 2)


def test_read_only_and_strided_patches_give_the_same_features():
    view = NOISE[:4:2, :, :, ::-1]
    frozen = view.copy()
    frozen.flags.writeable = False
    np.testing.assert_array_equal(patch_features(view, PALETTE), patch_features(frozen, PALETTE))


def test_no_patches_give_no_rows():
    assert patch_features(NOISE[:0], PALETTE).shape == (0, 707)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fixed_features(NOISE / 255), "uint8"),
        (lambda: fixed_features(NOISE[0]), "shape"),
        (lambda: fixed_features(list(NOISE)), "not list"),
        (lambda: fixed_features(NOISE[:, :32]), "square"),
        (lambda: fixed_features(NOISE[:, :60, :60]), "multiple of 8"),
        (lambda: palette_features(NOISE, PALETTE[:16]), r"\(32, 3\)"),
        (lambda: palette_features(NOISE, PALETTE * np.nan), "between 0 and 255"),
        (lambda: patch_features(NOISE, PALETTE, np.zeros((3, 451))), r"\(20, 451\)"),
        (lambda: fit_palette(NOISE[:0], seed=0), "at least one patch"),
        (lambda: fit_palette(NOISE, seed=-1), "seed"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
