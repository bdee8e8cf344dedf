"""Predictors that run a network on one picture of the image, and can be explained by covering parts of that."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbray.data.pixels.viewport import Window
from gbray.explain import ExplainOptions, Explanation
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.outputs import Output, Target
from gbray.tasks.predictor import Predictor


@dataclass(frozen=True)
class Sight:
    """What a network sees of an image."""

    picture: np.ndarray
    """uint8, without padding."""
    window: Window
    """Where that lies on the image."""
    pad: Callable[[np.ndarray], np.ndarray] = np.asarray
    """From the picture, or a changed one, to the network's input."""

    def covered(self, mask: np.ndarray) -> np.ndarray:
        """The input, with the mask's part in the picture's mean colour."""
        fill = self.picture.mean((0, 1)).round().astype(np.uint8)
        return self.pad(np.where(mask if self.picture.ndim == 2 else mask[..., None], fill, self.picture))


class NetworkPredictor(Predictor):
    @abstractmethod
    def sight(self, image: np.ndarray, region: np.ndarray | None) -> Sight: ...

    @abstractmethod
    def support(self, embedded: Sequence[Any], image: np.ndarray, target: Target) -> np.ndarray:
        """Roughly the uncalibrated log-odds of the target, for each of the sketches."""

    @abstractmethod
    def map_of(self, sight: Sight, embedded: Any, image: np.ndarray, target: Target) -> np.ndarray:
        """Grad-CAM from the sketch of the whole picture, at the picture's size."""

    def sketcher(self, sight: Sight) -> Callable[[np.ndarray], Any]:
        """From a mask to what `support` takes of the picture without that part."""
        return sight.covered

    def preprocess(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        sight = self.sight(image, region)
        return sight.pad(sight.picture)

    def explain(
        self, image: np.ndarray, region: np.ndarray | None, output: Output, options: ExplainOptions, whole: Ensemble
    ) -> list[Explanation]:
        from gbray.tasks.explaining import Explainer

        explainer = Explainer(whole, image, region, output.calibration)
        return [explainer.explain(target, options) for target in output.targets(options.label)]
