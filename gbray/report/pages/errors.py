"""Pictures of a model's worst errors. They show patients, so they go to `--out` alone."""

from dataclasses import dataclass

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_rgb, encode_png, resize
from gbray.models.model import Model
from gbray.tasks.outputs import Output, draw_box
from gbray.tasks.outputs.regions import draw_outline, find_parts

MOST_ERRORS = 6
_SIDE = 320
_TRUE, _FOUND = (110, 245, 70), (60, 160, 255)


@dataclass(frozen=True)
class ShownError:
    name: str
    sentence: str
    """To follow the name."""
    output: Output
    png: bytes
    """The image with what is marked and what was found, beside its map."""
    notes: list[str]


def show_error(model: Model | None, sample: Sample, output: Output) -> ShownError:
    """With the model's Grad-CAM, which costs a quarter of the hybrid's passes through the network."""
    pixels, sentence = sample.pixels(), output.mistake_in_words(sample)
    scale = _SIDE / max(pixels.shape[:2])
    size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    plain = resize(as_rgb(pixels), *size).copy()
    for label in sample.masks:
        true = sample.mask_of(label)
        for part in find_parts(label, true, true):
            draw_outline(plain, part.outline, scale, _TRUE)
    for mark in sample.marks if "detections" in output.details or not sample.masks else ():
        draw_box(plain, mark.box, scale, _TRUE)
    output.draw(plain, scale, _FOUND)
    if model is None:
        return ShownError(sample.name, sentence, output, encode_png(plain), ["The time limit left no room for a map."])
    region = sample.region(pixels.shape) if model.predictor.reads_regions and not model.region_model else None
    asked = output.label_to_explain if output.probabilities else None
    explained = model.explain_seen(pixels, region, method="gradcam", label=asked, alpha=0.45)
    notes = sorted({note for one in explained.explanations if one.method != "uncertainty" for note in one.notes})
    picture = np.hstack([plain, resize(explained.overlay, *size)])
    return ShownError(sample.name, sentence, output, encode_png(picture), notes)
