"""Pictures of a model's worst errors. They show patients, so they go to `--out` alone."""

from dataclasses import dataclass

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_rgb, encode_png, resize
from gbray.models.model import Model
from gbray.tasks.outputs import Output, draw_box

MOST_ERRORS = 6
_SIDE = 320
_TRUE, _FOUND = (127, 227, 161), (92, 200, 255)


@dataclass(frozen=True)
class ShownError:
    name: str
    label: str
    output: Output
    png: bytes
    """The image with its true and found boxes, beside its map."""
    notes: list[str]


def show_error(model: Model | None, sample: Sample, output: Output) -> ShownError:
    """With the model's Grad-CAM, which costs a quarter of the hybrid's passes through the network."""
    pixels = sample.pixels()
    scale = _SIDE / max(pixels.shape[:2])
    size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    plain = resize(as_rgb(pixels), *size).copy()
    for mark in sample.marks:
        draw_box(plain, mark.box, scale, _TRUE)
    output.draw(plain, scale, _FOUND)
    if model is None:
        return ShownError(
            sample.name, sample.label, output, encode_png(plain), ["The time limit left no room for a map."]
        )
    region = sample.region(pixels.shape) if model.predictor.reads_regions else None
    explained = model.explain(pixels, region, method="gradcam", label=output.label_to_explain, alpha=0.45)
    notes = sorted({note for explanation in explained.explanations for note in explanation.notes})
    picture = np.hstack([plain, resize(explained.overlay, *size)])
    return ShownError(sample.name, sample.label, output, encode_png(picture), notes)
