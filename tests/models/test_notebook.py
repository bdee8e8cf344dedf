"""A model in a notebook: lists and tensors go in, and pictures and short texts come out."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor, to_tensor

import gbray
from gbray.core.errors import InputError
from gbray.data.phantoms import phantom, write_phantoms


@pytest.fixture(scope="module")
def files(manifest):
    """A cyst, a mass and a clear image."""
    return [manifest.parent / f"phantom-00{number}.png" for number in (0, 2, 8)]


def masks_of(files):
    return [file.with_stem(f"{file.stem}_mask") for file in files]


def assert_alike(predictions, expected):
    assert [one.label for one in predictions] == [one.label for one in expected]
    assert [one.probabilities for one in predictions] == [
        pytest.approx(one.probabilities, abs=1e-4) for one in expected
    ]


def test_a_list_or_a_batch_gives_each_images_own_prediction(trained, files):
    model, images = trained("detect"), [Image.open(file) for file in files]
    expected = [model.predict(file) for file in files]
    floats = torch.stack([to_tensor(image.convert("RGB")) for image in images]).requires_grad_()
    for batch in (files, iter(files), tuple(images), floats, torch.stack(list(map(pil_to_tensor, images)))):
        assert_alike(model.predict(batch), expected)
    assert_alike([model.predict(floats[0]), model.predict(floats[1, 0])], expected[:2])
    assert model.predict([]) == []


def test_masks_and_spacings_are_one_for_all_or_one_for_each(trained, files):
    model, masks = trained("classify"), masks_of(files[:2])
    expected = [model.predict(*pair) for pair in zip(files, masks, strict=False)]
    assert_alike(model.predict(files[:2], masks), expected)
    assert_alike(model.predict(files[:2], torch.stack([to_tensor(Image.open(mask)) for mask in masks])), expected)
    assert_alike(model.predict([files[0]] * 2, masks[0]), expected[:1] * 2)
    fine, coarse = trained("segment").predict([files[0]] * 2, spacing=[0.1, 0.2])
    assert coarse.regions[0].diameter == pytest.approx(2 * fine.regions[0].diameter, rel=1e-3)


def test_what_would_be_misread_is_refused(trained, files):
    model = trained("detect")
    with pytest.raises(InputError, match="from 0 to 1; leave out any normalisation"):
        model.predict(to_tensor(Image.open(files[0])) * 2 - 1)
    with pytest.raises(InputError, match="differ in number: 3 and 2"):
        model.predict(files, masks_of(files[:2]))
    with pytest.raises(InputError, match="the image at index 1: the file is not"):
        model.predict([files[0], b"no picture"])
    with pytest.raises(InputError, match="not NoneType"):
        model.predict(None)


@pytest.mark.parametrize("task", ["detect", "segment", "classify"])
def test_a_prediction_draws_its_finding_where_the_lesion_is(trained, task):
    pixels, mask = phantom("cyst", np.random.default_rng(5))
    before = pixels.copy()
    prediction = trained(task).predict(pixels, mask if task == "classify" else None)
    picture = np.asarray(prediction.draw()).astype(int)
    assert np.array_equal(Image.open(io.BytesIO(prediction._repr_png_())), picture) and np.array_equal(pixels, before)

    rows, columns = np.nonzero(np.ptp(picture[: 3 * 128], axis=2) > 60)
    lesion_rows, lesion_columns = np.nonzero(mask)
    assert rows.max() / 3 == pytest.approx(lesion_rows.max(), abs=8)
    assert columns.min() / 3 == pytest.approx(lesion_columns.min(), abs=8)
    assert picture[3 * 128 :].max() == 255


def test_models_predictions_and_summaries_are_short_and_keep_names_as_text(trained, files, tmp_path):
    model = trained("segment").with_card(name="<i>lesions</i>", version=3)
    model.save(str(tmp_path / "model"))
    others = write_phantoms(tmp_path / "others", 5, seed=9)
    evaluation = gbray.evaluate(tmp_path / "model", others, "same_ids=false")
    comparison = gbray.compare(tmp_path / "model", tmp_path / "model", others, "same_ids=false")
    for shown in (model, evaluation, comparison, gbray.predict(model, others)):
        assert len(repr(shown)) < 400
        assert "&lt;i&gt;lesions" in shown._repr_html_() and "<i>" not in shown._repr_html_()
    assert repr(model) == "<Model '<i>lesions</i>' version 3: segment (foreground), 1 member>"
    assert f"{evaluation.test['dice']['value']:.3f}" in evaluation._repr_html_()

    explained = model.explain(files[0])
    assert repr(explained.prediction).startswith("<Prediction: foreground ") and len(repr(explained.prediction)) < 80
    assert len(repr(explained)) < 80 and explained._repr_png_() == explained.png() != explained.prediction.png()
    assert len(repr(model.card)) < 600
