"""How a task turns parameters into stages, and fits one."""

import gc
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import PurePath
from typing import Any, ClassVar, Generic, Literal

import numpy as np

from gbray.core.options import OptionsT
from gbray.data.dataset import Dataset, Sample
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Output
from gbray.tasks.weights import Weights
from gbray.training.monitor import Monitor
from gbray.training.params import FROZEN

INNER_FOLDS = 5


@dataclass(frozen=True)
class Step:
    """What one stage of a configuration's chain does."""

    name: str
    params: dict[str, Any]
    """All the parameters that the stage reads and no others, so that trials can share it."""
    cost: float = 1.0
    """Work relative to the task's other steps, for the estimate of the time left."""
    epochs: int = 0
    """If it runs the training loop, which can pause after any of them."""
    prepares: bool = False
    """It makes material for the next stage, as a GAN does: it has no score and reads no initial weights."""
    diagnostic: str | None = None
    """The name of its own validation score, if that does not compare with other steps', as on zoomed crops."""


@dataclass(frozen=True)
class Origin:
    """The parameters that say where a chain's initial weights come from."""

    model: str
    weights: str
    init: str | None = None
    """A gbray model to fine-tune, which takes the place of the other two."""
    frozen: bool = False
    """Whether the network is a backbone that stays as it is."""

    def in_words(self, views: int | None = None) -> str:
        """Without any path."""
        head = f"a head on {views} view{'s' * (views != 1)} of each image by a frozen " if self.frozen else ""
        if self.init:
            return f"{head}backbone, from an earlier gbray model" if head else "an earlier gbray model, fine-tuned"
        start = {"pretrained": "pretrained", "none": "random"}.get(self.weights, "the user's own")
        return f"{head}{PurePath(self.model).name} from {start} weights"


@dataclass(frozen=True)
class Features:
    """What is computed once for each view of a sample, from its pixels, its region and the backbone alone."""

    params: dict[str, Any]
    views: int = 1
    shows_image: bool = True
    """Whether the first view is what a predictor sees. Test images need no other."""

    @classmethod
    def of_head(cls, step: Step, deciding: Sequence[str], shows_image: bool = True) -> "Features | None":
        """If the step trains a head on a frozen backbone. `deciding` names the parameters that its views follow."""
        if step.params.get("freeze") != FROZEN:
            return None
        read = {name: value for name, value in step.params.items() if name in deciding}
        return cls(read, step.params["views"] or 1, shows_image)


@dataclass(frozen=True)
class Recipe:
    """One kind of model that gbray tries when it chooses for itself."""

    name: str
    params: dict[str, Any]
    folds: int = INNER_FOLDS
    """How many of the inner folds get a model of it."""
    default_folds: int = 0
    """How many do in a study that asks for nothing."""
    least_seconds: float = 0
    """The shortest time limit under which it is worth loading its network, without a GPU."""


@dataclass(frozen=True)
class Job:
    """All that a stage may read. It never holds a test patient."""

    step: Step
    seed: int
    classes: Classes
    train: Sequence[Sample]
    val: Sequence[Sample]
    initial: Weights
    parent: Weights | None = None
    settled: Mapping[str, Any] = field(default_factory=dict)
    """For the refit on all the data, which has no validation: what the folds chose on theirs."""
    monitor: Monitor = field(default_factory=Monitor)


@dataclass(frozen=True)
class Fitted:
    weights: Weights
    score: float | None = None
    """What a cohort is halved by after this stage."""
    val: dict[str, float] = field(default_factory=dict)
    curves: list[dict[str, float]] = field(default_factory=list)
    settled: dict[str, Any] = field(default_factory=dict)
    """Choices made on validation, such as the epoch."""
    notes: list[str] = field(default_factory=list)
    """What the user must be told."""
    held_out: list[Output] = field(default_factory=list)
    """To calibrate on: of the validation images, or else of the training images in inner folds."""


class Trainer(ABC, Generic[OptionsT]):
    """Importing one is quick: it imports its heavy libraries inside the methods that need them."""

    params_type: type[OptionsT]
    libraries: ClassVar[tuple[str, ...]]
    """The packages whose versions decide a stage's result."""
    heavy_modules: ClassVar[tuple[str, ...]]
    """What a worker imports before its first stage, whose compute time then leaves them out."""
    validation: ClassVar[Literal["the validation set", "inner folds of the training set"]] = "the validation set"
    default_split: ClassVar[dict[str, Any]] = {}
    runs_as: ClassVar[Literal["trials", "tasks"]] = "trials"
    """Ray Tune's trials keep their workers and any GPU. Ray's tasks suit stages that take seconds on a core."""
    recipes: ClassVar[tuple[Recipe, ...]]
    """Cheap and good ones first."""
    input_params: ClassVar[frozenset[str]] = frozenset()
    """Those that say how to read the data, whatever the recipe. A study that sets no others gets the default ones."""
    network_params: ClassVar[frozenset[str]] = frozenset({"model", "weights", "init", "freeze"})
    """A study that sets one of these has chosen its own recipe."""

    @property
    def needs_validation_set(self) -> bool:
        return self.validation == "the validation set"

    def warm_up(self) -> None:
        if missing := [module for module in self.heavy_modules if module not in sys.modules]:
            # They make a million lasting objects, which the collector would walk again and again.
            gc.disable()
            for module in missing:
                import_module(module)
            gc.freeze()
            gc.enable()

    def adapt(self, params: OptionsT, dataset: Dataset) -> OptionsT:
        """The parameters as they apply to this data. Raises InputError if they cannot."""
        return params

    def settle(self, params: OptionsT, train: Sequence[Sample]) -> OptionsT:
        """With a value for each parameter that follows the training images."""
        return params

    @abstractmethod
    def steps(self, params: OptionsT) -> list[Step]: ...

    @abstractmethod
    def recipe(self, params: OptionsT) -> str:
        """The model and its training in words, to follow "The model is"."""

    def events(self, figures: Mapping[str, float]) -> list[str]:
        """Sentences on what happened in a model's training, from its stages' figures."""
        return []

    @abstractmethod
    def origin(self, params: OptionsT) -> Origin: ...

    @abstractmethod
    def initial(self, origin: Origin) -> Weights:
        """The starting point of a chain. Runs where the study is launched, so workers need no files or network."""

    @abstractmethod
    def check(self, params: OptionsT, initial: Weights) -> None:
        """Raise InputError for parameters that this network cannot train with."""

    def features(self, step: Step) -> Features | None:
        """With any, the samples of the step's job carry their `view_features`."""
        return None

    def extract(
        self, params: dict[str, Any], backbone: Weights | None, views: Sequence[tuple[Sample, int]]
    ) -> list[np.ndarray]:
        """The features of each sample's view."""
        raise NotImplementedError

    @abstractmethod
    def fit(self, job: Job) -> Fitted: ...

    def illustrate(self, classes: Classes, weights: Weights, train: Sequence[Sample]) -> np.ndarray | None:
        """An RGB picture of a preparing stage's result. It may show patients, so it goes to `--out` alone."""
        return None
