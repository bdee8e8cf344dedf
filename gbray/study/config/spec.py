"""The typed study file."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from gbray.core.errors import InputError
from gbray.core.options import Options, parse
from gbray.data.formats.listing import FILE_SUFFIXES
from gbray.data.source import Source
from gbray.data.splits import SplitOptions
from gbray.data.subgroups import Headings
from gbray.models.tasks import TASKS, TaskName
from gbray.runtime.resources import Resources
from gbray.study.config.document import flatten, merge, nest
from gbray.tasks.classes import PatientRule
from gbray.tasks.scoring import Scoring
from gbray.tasks.trainer import Trainer
from gbray.training.params import FROZEN, RegionParams

REGION_ARM = "region model"
_NAME = r"\w[\w .-]{0,99}"
_MOST_SEEDS = 1000
_SECONDS_A_UNIT = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_LONGEST_LIMIT = 30 * _SECONDS_A_UNIT["d"]
_PLAIN_STEMS = ("manifest", "data")


class Range(Options):
    """Where to search one parameter. A bare list is a choice."""

    uniform: tuple[float, float] | None = None
    loguniform: tuple[float, float] | None = None
    randint: tuple[int, int] | None = None
    """Both ends included."""
    choice: list[Any] | None = Field(None, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_list(cls, given: Any) -> Any:
        return {"choice": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of uniform, loguniform, randint and choice.")
        if not self.choice and self.landmarks[0] >= self.landmarks[1]:
            raise ValueError("give the low end first, then a higher one.")
        if self.loguniform and self.loguniform[0] <= 0:
            raise ValueError("loguniform needs ends above zero.")
        return self

    @property
    def landmarks(self) -> list[Any]:
        """The choices, or the two ends and a typical value between them."""
        if self.choice:
            return self.choice
        low, high = self.uniform or self.loguniform or self.randint or (0, 0)
        return [low, high, low + 1 if self.randint else low + (high - low) / 3.14159]


class Study(Options):
    name: str | None = None
    task: TaskName
    data: Source
    positive: str | None = None
    patient_rule: PatientRule = "any"
    grades: tuple[str, ...] | None = None
    """The classes in order, lowest first. None tells from their names, and an empty list says that they have none."""
    sensitivity: float | None = Field(None, gt=0, le=1)
    """The recall that the threshold is set for."""
    subgroups: Headings = ()
    """Columns of the manifest, for figures by group."""
    split: SplitOptions = SplitOptions()
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...] = Field((0,), min_length=1)
    params: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, Range] = Field(default_factory=dict)
    trials: int = Field(8, ge=1, le=10_000)
    cohort: int = Field(8, ge=1)
    halving: bool = True
    arms: dict[str, dict[str, Any]] = Field(default_factory=lambda: {"default": dict[str, Any]()}, min_length=1)
    time_limit: float | None = Field(None, gt=0, le=_LONGEST_LIMIT)
    """Seconds for the whole command."""
    ensemble: bool | None = None
    """Whether the model may combine several members. None allows it where gbray chooses what to try."""
    learning_curve: bool = False
    """Whether to train the winner's configuration on fewer patients too, to see if more would help."""
    resources: Resources = Resources()
    storage: str | None = None
    _searches_by_itself: bool = PrivateAttr(False)

    @field_validator("time_limit", mode="before")
    @classmethod
    def _read_duration(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|m|min|h|d|)", given.strip().lower())
        if not match:
            raise ValueError(f"give seconds, or a number with its unit, such as 90s, 10m or 2h, not '{given}'.")
        return float(match[1]) * _SECONDS_A_UNIT[match[2]]

    @field_validator("name", mode="before")
    @classmethod
    def _compose_accents(cls, name: Any) -> Any:
        return unicodedata.normalize("NFKC", name) if isinstance(name, str) else name

    @field_validator("name", "arms")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        for name in [given] if isinstance(given, str) else given or ():
            if not re.fullmatch(_NAME, name):
                raise ValueError(f"'{name}' must be up to 100 letters, digits, spaces, dots, dashes or underscores.")
        return given

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return given
        if not (str(given).isdecimal() and 1 <= int(given) <= _MOST_SEEDS):
            raise ValueError(f"give a count of 1 to {_MOST_SEEDS}, or a list of seeds, not {given!r}.")
        return tuple(range(int(given)))

    @field_validator("seeds")
    @classmethod
    def _check_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice.")
        return seeds

    @property
    def title(self) -> str:
        """The name, or else one made of the data's name and the task."""
        path = PurePosixPath(self.data.path)
        is_file = path.suffix.lower() in (*FILE_SUFFIXES, ".txt")
        data = (path.parent.name if path.stem.lower() in _PLAIN_STEMS else path.stem) if is_file else path.name
        return self.name or re.sub(r"\W+", "-", f"{data[:80]}-{self.task}").strip("-")

    @property
    def trainer(self) -> Trainer[Any]:
        return TASKS[self.task].trainer

    @property
    def scoring(self) -> type[Scoring[Any]]:
        return TASKS[self.task].scoring

    @property
    def tries_all_recipes(self) -> bool:
        """Whether it goes through a list of recipes and chooses among their models, rather than comparing arms."""
        return bool(self.time_limit or self.ensemble or self._searches_by_itself)

    @property
    def has_own_recipes(self) -> bool:
        named = self.params.keys() & self.trainer.network_params
        return bool(named or self.search or len(self.arms) > 1 or any(self.arms.values()))

    @property
    def takes_default_recipes(self) -> bool:
        """It has asked for nothing that a single network would be meant by."""
        is_plain = self.params.keys() <= self.trainer.input_params and not self.has_own_recipes
        is_plain = is_plain and "val" not in self.split.model_fields_set
        return is_plain and self.ensemble is None and len(self.seeds) == self.resources.workers == 1

    @property
    def finds_regions(self) -> bool:
        return self.region.region is not None

    @property
    def region(self) -> RegionParams:
        return parse(RegionParams, {key: self.params[key] for key in RegionParams.model_fields if key in self.params})

    @property
    def region_study(self) -> "Study | None":
        """Of the segmenter that finds the regions of interest, if this study trains its own."""
        block = {} if self.region.region == "auto" else self.region.region
        if not isinstance(block, dict):
            return None
        segment = TASKS["segment"].trainer
        block = block if block.keys() & segment.network_params else {"freeze": FROZEN} | block
        if parse(segment.params_type, block, "params.region").init:
            raise InputError("params.region.init: give that model as params.region, or train a new one without init.")
        changes = {"task": "segment", "params": block, "search": {}, "arms": {REGION_ARM: {}}}
        return self.model_copy(update=changes | {"name": self.title})

    def space(self, arm: str) -> dict[str, Range]:
        """An arm that sets a parameter itself does not search it."""
        return {name: values for name, values in self.search.items() if name not in flatten(self.arms[arm])}

    def params_of(self, arm: str, searched: Mapping[str, Any]) -> Any:
        params = merge(self.params, self.arms[arm])
        for name, value in searched.items():
            params = merge(params, nest(name, value))
        return parse(self.trainer.params_type, params, "search" if searched else f"arms.{arm}")

    def variants(self, arm: str) -> list[Any]:
        """The arm's parameters with each searched one at each of its landmarks in turn."""
        space = self.space(arm)
        first = {name: values.landmarks[0] for name, values in space.items()}
        changes = [{name: value} for name, values in space.items() for value in values.landmarks]
        return [self.params_of(arm, first | change) for change in changes or [{}]]

    def searches_stages(self, arm: str) -> bool:
        return len({tuple(step.name for step in self.trainer.steps(params)) for params in self.variants(arm)}) > 1


def parse_study(document: Mapping[str, Any]) -> Study:
    """Refuses whatever can be known to be wrong without opening the data."""
    is_auto = document.get("search") == "auto"
    if isinstance(document.get("search"), str) and not is_auto:
        raise InputError("search: give 'auto', or ranges, as in 'search.lr={loguniform: [1e-4, 1e-2]}'.")
    study = parse(Study, {**document, "search": {}} if is_auto else document)
    study._searches_by_itself = is_auto
    if study.time_limit and study.resources.workers > 1:
        raise InputError("time_limit: each model then trains on one worker, so leave resources.workers out.")
    if study.time_limit and study.learning_curve:
        raise InputError("learning_curve: its models must all train to the end, so leave time_limit out.")
    for name in sorted({"trials", "cohort"} & study.model_fields_set):
        if is_auto:
            raise InputError(f"{name}: search=auto has its own list of what to try, which time_limit can shorten.")
        if getattr(study, name) > 1 and not study.search:
            raise InputError(
                f"{name}: there is no search, so only one configuration would train. Leave {name} out, or say what "
                "to search, as in 'search.lr={loguniform: [1e-4, 1e-2]}'."
            )
    if not study.trainer.needs_validation_set and "val" in study.split.model_fields_set:
        raise InputError(f"split.val: {study.task} cross-validates inside each training set; see params.inner_folds.")
    if study.tries_all_recipes and "val" in study.split.model_fields_set:
        raise InputError("split.val: this study validates in inner folds of all the training patients. Leave it out.")
    if study.trainer.runs_as == "tasks" and study.resources.workers > 1:
        raise InputError(f"resources.workers: {study.task} runs its folds side by side, each on one worker.")
    parse(study.trainer.params_type, study.params, "params")
    if study.sensitivity and not study.scoring.calibrates:
        raise InputError(f"sensitivity: the task {study.task} has no threshold to set. Leave it out.")
    if (study.region_study or not study.finds_regions) and study.region.region_classes:
        raise InputError("params.region_classes: it chooses among the classes of the model that params.region names.")
    for arm, changes in study.arms.items():
        if changes.keys() & RegionParams.model_fields.keys():
            raise InputError(f"arms.{arm}: all arms are tested on the same regions, so set region under params.")
        study.params_of(arm, {})
        study.variants(arm)
    for name, values in study.search.items():
        if len(values.landmarks) > 1 and not any(_takes_effect(study, arm, name) for arm in study.arms):
            raise InputError(f"search.{name}: no arm's training depends on it, so searching it would change nothing.")
    return study


def _takes_effect(study: Study, arm: str, name: str) -> bool:
    space = study.space(arm)
    if name not in space:
        return False
    for end in (0, -1):
        others = {other: values.landmarks[end] for other, values in space.items()}
        variants = [study.params_of(arm, others | {name: value}) for value in space[name].landmarks]
        if len({repr((study.trainer.steps(params), study.trainer.origin(params))) for params in variants}) > 1:
            return True
    return False
