"""Arrays that release d7755f8 stored give the results that it gave. The file's metadata holds the parameters."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from gbray.mil.features import patch_features
from gbray.mil.methods import make_method
from gbray.mil.reduction import BagReducer

FILE = Path(__file__).with_name("released_models.safetensors")
STORED = load_file(FILE)
with safe_open(FILE, "numpy") as opened:
    PARAMS = opened.metadata()


def state_of(model):
    prefix = f"{model}/state/"
    return {name.removeprefix(prefix): array for name, array in STORED.items() if name.startswith(prefix)}


@pytest.mark.parametrize("model", sorted(PARAMS))
def test_a_method_gives_the_same_probabilities(model):
    method = make_method(model.split()[0], **json.loads(PARAMS[model])).from_arrays(state_of(model))
    np.testing.assert_allclose(method.predict_proba(STORED["bags"]), STORED[f"{model}/probabilities"], atol=1e-5)


def test_a_reducer_gives_the_same_bags():
    reducer = BagReducer(0.8).from_arrays(state_of("reducer"))
    np.testing.assert_allclose(reducer.transform(STORED["bags"]), STORED["reducer/reduced"], atol=1e-5)


def test_a_palette_gives_the_same_features():
    features = patch_features(STORED["patches"], STORED["palette"])
    np.testing.assert_allclose(features, STORED["features"], rtol=1e-5, atol=1e-7)
