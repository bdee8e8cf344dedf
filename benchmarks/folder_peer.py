"""Two ways to predict a folder without `gbray predict`, with the same networks."""

import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm  # noqa: F401  (before the clock starts)
import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.common import CORES
from benchmarks.plain import with_torch_layers
from gbray.detect import vendor  # noqa: F401  (turns Ultralytics' calls home off)
from gbray.models.model import Model
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.frozen import BackboneReader
from gbray.tasks.outputs import Boxes


class Images(Dataset):
    def __init__(self, folder: str, ensemble: Ensemble) -> None:
        self.files, self.ensemble = sorted(Path(folder).iterdir()), ensemble

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[tuple[int, ...], Any]:
        image = cv2.imread(str(self.files[index]), cv2.IMREAD_COLOR_RGB)
        return image.shape, self.ensemble.preprocess(image, None)


def as_timm_gives_it(backbone: Any, autocast: bool) -> None:
    with_torch_layers(backbone.network)
    backbone.features = torch.autocast(backbone.device.type, torch.bfloat16, enabled=autocast)(backbone.features)


def run_loader(model: str, folder: str, workers: int, autocast: bool = False) -> dict[str, Any]:
    """It borrows gbray's resizing and its merging of the members' outputs, so that the answers are the same.

    It works out a label alone. gbray also measures outlines, uncertainty and familiarity.
    """
    loaded, labels = Model.load(model), []
    started = time.perf_counter()
    ensemble = loaded.predictor if isinstance(loaded.predictor, Ensemble) else Ensemble([loaded.predictor])
    for member in ensemble.members:
        with_torch_layers(member.network)
    for member in ensemble.by_input.values():
        if isinstance(member, BackboneReader):
            as_timm_gives_it(member.backbone, autocast)
    with torch.inference_mode():
        for batch in DataLoader(Images(folder, ensemble), batch_size=16, num_workers=workers, collate_fn=list):
            shapes, inputs = zip(*batch, strict=True)
            for shape, result in zip(shapes, ensemble.forward(inputs), strict=True):
                output = ensemble.postprocess(result, np.broadcast_to(0, shape))
                labels.append(output.calibrated(loaded.card.calibration).label)
    return {"seconds": time.perf_counter() - started, "labels": labels}


def run_ultralytics(model: str, folder: str, batch: int) -> dict[str, Any]:
    """What `YOLO.predict` runs, on all the cores. It resizes and pads unlike the training, so labels differ."""
    from ultralytics.models.yolo.detect import DetectionPredictor

    loaded, labels = Model.load(model), []
    classes, calibration = loaded.card.classes, loaded.card.calibration
    started = time.perf_counter()
    network, side = with_torch_layers(loaded.predictor.network), loaded.predictor.settings.image_size
    network.names = dict(enumerate(classes.names))
    settings = {"imgsz": side, "batch": batch, "conf": 0.05, "save": False, "verbose": False, "device": "cpu"}
    predictor = DetectionPredictor(overrides=settings | {"mode": "predict", "rect": False})
    predictor.setup_model(network, verbose=False)
    torch.set_num_threads(CORES)
    for result in predictor(folder, stream=True):
        rows = result.boxes.data.double().numpy()
        labels.append(Boxes(classes, rows).calibrated(calibration).label)
    return {"seconds": time.perf_counter() - started, "labels": labels}
