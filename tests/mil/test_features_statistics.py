import json
from pathlib import Path

import numpy as np
import pytest
from skimage.measure import label, regionprops

from gbray.mil.features import FEATURE_NAMES, fixed_features
from gbray.mil.features.regions import find_regions

# pyradiomics 3.0.1 on `generated_patches`. Rewrite it with `python -m benchmarks.patch_features --write-fixture`.
FIXTURE = Path(__file__).with_name("pyradiomics_values.json")


def generated_patches():
    """Noise, few levels, blocks, a tinted ramp, one bright pixel and, last, a flat grey."""
    rng = np.random.RandomState(0)  # unlike Generator's, its stream is the same in every NumPy
    rows, columns = np.indices((64, 64))
    speck = np.full((64, 64, 3), 40)
    speck[10, 63, 1] = 250
    patches = [
        rng.randint(0, 256, (64, 64, 3)),
        rng.choice([3, 4, 90, 200], (64, 64, 3)),
        rng.randint(20, 220, (8, 8, 3)).repeat(8, axis=0).repeat(8, axis=1),
        (rows + columns // 2)[..., None] + rng.randint(0, 6, (64, 64, 3)) + [60, 8, 4],
        speck,
        np.full((64, 64, 3), 77),
    ]
    return np.array(patches, np.uint8)


def test_all_43_statistics_agree_with_pyradiomics():
    expected = json.loads(FIXTURE.read_text())
    assert sorted(expected) == sorted(FEATURE_NAMES[408:451])
    assert expected["ngtdm_coarseness"][-1] == 1e6
    expected["ngtdm_coarseness"][-1] = 1  # our one departure, on a flat patch
    features = fixed_features(generated_patches())
    for name, values in expected.items():
        np.testing.assert_allclose(features[:, FEATURE_NAMES.index(name)], values, 1e-6, 1e-12, err_msg=name)


def test_three_flat_planes_worked_by_hand():
    [features] = fixed_features(np.full((1, 64, 64, 3), (200, 100, 0), np.uint8))
    named = dict(zip(FEATURE_NAMES, features, strict=False))
    assert named["global_variance"] == pytest.approx(20_000 / 3)
    assert named["global_kurtosis"] == pytest.approx(1.5)
    assert named["glszm_large_zone_emphasis"] == 4096**2
    assert named["glszm_high_level_emphasis"] == pytest.approx((32**2 + 17**2 + 1) / 3)
    within_a_plane, between_two = 2 * 64 * 63 + 2 * 63**2, (3 * 64 - 2) ** 2
    assert named["glcm_dissimilarity"] == pytest.approx(31 * between_two / (3 * within_a_plane + 2 * between_two))


@pytest.mark.parametrize(("planes", "values"), [(1, 2), (1, 4), (3, 3), (3, 9)])
def test_regions_agree_with_scikit_image(planes, values):
    volumes = np.random.default_rng(values).integers(1, values + 1, (3, planes, 12, 17), np.uint8)
    expected = [
        (patch, volume[tuple(region.coords[0])], region.area, *region.coords[:, 1:].sum(axis=0))
        for patch, volume in enumerate(volumes)
        for region in regionprops(label(volume, connectivity=3))
    ]
    np.testing.assert_array_equal(np.column_stack(find_regions(volumes)), expected)
