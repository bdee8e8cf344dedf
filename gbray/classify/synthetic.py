"""The GAN's stage, and the synthetic images that later stages draw from its generators."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from gbray.classify.dcgan import Gan, generate, make_generator, train_gan
from gbray.classify.nearest import COLLAPSE_DIVERSITY, diversity, nearest_images
from gbray.classify.params import GanStepParams
from gbray.classify.preprocess import Preprocessing
from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_grey, as_pixels, as_rgb
from gbray.tasks.classes import Classes
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights
from gbray.training import checkpoints
from gbray.training.device import best_device, stack_images
from gbray.training.weights import to_arrays, to_tensors

_JUDGED = 256
_SHEET_COLUMNS = 16


class Settings(GanStepParams):
    channels: int = Field(ge=1, le=3)
    collapsed: bool = False


def fit_gans(job: Job) -> Fitted:
    """One GAN for each class, from training images alone. Validation images serve afterwards, as the yardstick."""
    names = job.classes.names
    channels = 3 if any(sample.pixels().ndim == 3 for sample in job.train) else 1
    settings = Settings(**job.step.params, channels=channels)
    training = _real(settings, job.train)
    torch.manual_seed(job.seed)
    generators = _generators(settings, len(names))
    own = [training[[sample.label == name for sample in job.train]] for name in names]
    gans = [Gan(generator, settings, channels, best_device()) for generator in generators]
    parts: list[checkpoints.Part] = [part for gan in gans for part in (*gan.networks, *gan.optimizers)]
    curves = checkpoints.resume(job.monitor, parts).get("curves", [])
    courses = [
        train_gan(gan, images.to(best_device()), settings, job.seed + kind, len(curves))
        for kind, (gan, images) in enumerate(zip(gans, own, strict=True))
    ]
    for points in zip(*courses, strict=True):
        curves.append({name: fmean(point[name] for point in points) for name in points[0]})
        job.monitor.step()
        job.monitor.report(len(curves) / settings.epochs, curves[-1])
        checkpoints.offer(job.monitor, parts, {"curves": curves})

    figures: dict[str, float] = {}
    notes = []
    for name, generator, real in zip(names, generators, own, strict=True):
        fakes = generate(generator, _JUDGED, job.seed)
        made, spread = nearest_images(fakes, training), diversity(fakes, real)
        found = {"psnr": made.psnr.mean(), "ssim": made.ssim.mean(), "copies": made.is_copy.mean(), "diversity": spread}
        if held_out := [sample for sample in job.val if sample.label == name][:_JUDGED]:
            yardstick = nearest_images(_real(settings, held_out), training)
            found |= {"real_psnr": yardstick.psnr.mean(), "real_ssim": yardstick.ssim.mean()}
        figures |= {f"gan/{name}/{figure}": float(value) for figure, value in found.items()}
        if spread < COLLAPSE_DIVERSITY:
            notes.append(f"The GAN for '{name}' collapsed, so no synthetic image was used. Try more params.gan.epochs.")
    weights = Weights(settings.model_dump() | {"collapsed": bool(notes)}, to_arrays(generators.state_dict()))
    return Fitted(weights, val=figures, curves=curves, notes=notes)


def synthetic_images(
    gans: Weights, classes: Classes, train: Sequence[Sample], share: float, seed: int
) -> list[tuple[np.ndarray, int]]:
    """`share` images for each real one, less the copies of training images, each with its class number.

    None if any class collapsed: synthetic images in some classes alone would teach that the GAN's look is a class.
    """
    settings, generators = _load(gans, classes)
    if settings.collapsed:
        return []
    training, images = _real(settings, train), []
    for kind, (name, generator) in enumerate(zip(classes.names, generators, strict=True)):
        fakes = generate(generator, max(1, round(share * sum(sample.label == name for sample in train))), seed + kind)
        images += [(_as_array(fake), kind) for fake in fakes[~nearest_images(fakes, training).is_copy]]
    return images


def sample_sheet(gans: Weights, classes: Classes, train: Sequence[Sample]) -> np.ndarray:
    """For each class, two rows of synthetic images, then the training image nearest to each of the second row."""
    settings, generators = _load(gans, classes)
    training, bands = _real(settings, train), []
    for generator in generators:
        upper, lower = generate(generator, 2 * _SHEET_COLUMNS, 0).chunk(2)
        rows = (upper, lower, training[nearest_images(lower, training).nearest])
        band = np.vstack([np.hstack([as_rgb(_as_array(image)) for image in row]) for row in rows])
        bands.append(np.pad(band, ((0, 8), (0, 0), (0, 0)), constant_values=255))
    return np.vstack(bands)


def _generators(settings: Settings, count: int) -> nn.ModuleList:
    return nn.ModuleList(make_generator(settings, settings.channels) for _ in range(count))


def _load(gans: Weights, classes: Classes) -> tuple[Settings, nn.ModuleList]:
    settings = Settings(**gans.settings)
    generators = _generators(settings, len(classes.names))
    generators.load_state_dict(to_tensors(gans.arrays))
    return settings, generators.to(best_device())


def _real(settings: Settings, samples: Sequence[Sample]) -> Tensor:
    preprocessing = Preprocessing(**settings.model_dump(include=set(Preprocessing.model_fields)))
    convert = as_rgb if settings.channels == 3 else as_grey
    return stack_images([convert(image) for image in preprocessing.apply_to(samples)], torch.device("cpu"))


def _as_array(image: Tensor) -> np.ndarray:
    return as_pixels(image.permute(1, 2, 0).numpy())
