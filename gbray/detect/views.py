"""What the detector sees: full frames or zoom crops, letterboxed or at their own scale."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gbray.data.dataset import Sample, decode
from gbray.detect.params import FULL

_LEAST_VISIBLE_SHARE = 0.2


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray
    boxes: np.ndarray
    """Rows of x0, y0, x1, y1 and class number."""
    mask: np.ndarray | None = None
    """Where any lesion is, as 0 or 255."""


def lesion_boxes(sample: Sample, names: Sequence[str]) -> np.ndarray:
    return np.array([(*box, names.index(label)) for box, label in sample.marks], float).reshape(-1, 5)


def frames(
    samples: Sequence[Sample], names: Sequence[str], view: str, seed: int, jitter: float = 0, replay: float = 0
) -> Iterator[Frame]:
    """Each sample whole, or a crop about each of its lesions."""
    sizes = [np.subtract(box[2:], box[:2]) for sample in samples for box, _ in sample.marks]
    random = np.random.default_rng(seed)
    for sample, pixels in zip(samples, decode(samples), strict=True):
        yield from crops(Frame(pixels, lesion_boxes(sample, names)), view, sizes, random, jitter, replay)


def crops(
    frame: Frame, view: str, sizes: Sequence[np.ndarray], random: np.random.Generator, jitter: float, replay: float
) -> Iterator[Frame]:
    """An image without a lesion gives a random crop, as if it had a lesion of one of the `sizes`."""
    if view == FULL or random.random() < replay:
        yield frame
        return
    targets: Iterable[np.ndarray] = frame.boxes[:, :4]
    if not len(frame.boxes):
        extent = np.array(frame.pixels.shape[1::-1])
        size = np.minimum(sizes[int(random.integers(len(sizes)))], extent)
        corner = random.random(2) * (extent - size)
        targets = [np.append(corner, corner + size)]
    factor = float(view.removeprefix("zoom"))
    for box in targets:
        shift = random.uniform(-jitter, jitter, 2) * (box[2:] - box[:2]) * (factor - 1) / 2
        yield zoom(frame, box + np.tile(shift, 2), factor)


def zoom(frame: Frame, box: np.ndarray, factor: float) -> Frame:
    """`factor` times the box's width and height about its centre, clamped to the image, with the boxes it shows."""
    centre, reach = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) * factor / 2
    x0, y0 = np.maximum(np.floor(centre - reach), 0).astype(int)
    x1, y1 = np.minimum(np.ceil(centre + reach), frame.pixels.shape[1::-1]).astype(int)
    whole = frame.boxes[:, :4] - [x0, y0] * 2
    shown = whole.clip(0, [x1 - x0, y1 - y0] * 2)
    visible = (shown[:, 2:] - shown[:, :2]).prod(1) >= _LEAST_VISIBLE_SHARE * (whole[:, 2:] - whole[:, :2]).prod(1)
    mask = None if frame.mask is None else frame.mask[y0:y1, x0:x1]
    return Frame(frame.pixels[y0:y1, x0:x1], np.hstack([shown, frame.boxes[:, 4:]])[visible], mask)
