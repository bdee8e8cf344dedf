"""All that a study needs before Ray starts: its data, classes, initial weights and splits."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.hashing import hash_values
from gbray.core.options import parse
from gbray.data.audit.findings import Audit
from gbray.data.dataset import DataError, Dataset
from gbray.data.pixels.depth import Levels
from gbray.data.source import Source
from gbray.data.splits import Sides, Split, Splitter
from gbray.evaluation.calibration import Calibration
from gbray.models.folder import Card
from gbray.models.model import Model
from gbray.models.seen import Seen
from gbray.models.tasks import TASKS
from gbray.study.audit import audit_study, load_usable, split_options, too_few_patients
from gbray.study.config.document import flatten, without_folder
from gbray.study.config.recipes import as_arms, list_recipes
from gbray.study.config.spec import Study
from gbray.study.regions import FoundRegions, ask_region_model, load_region_model, too_few_regions, without_regions
from gbray.study.store.code import code_key
from gbray.tasks.classes import Classes, order_grades
from gbray.tasks.trainer import INNER_FOLDS, Origin, Recipe
from gbray.tasks.weights import Weights
from gbray.tracking.locate import load_model
from gbray.training.params import FROZEN


@dataclass(frozen=True)
class Inputs:
    study: Study
    dataset: Dataset
    classes: Classes
    initial: dict[Origin, Weights]
    inherited: dict[str, Model]
    """The models that `params.init` names."""
    splits: list[Split]
    seen: set[int]
    """The samples that those models, or the region model, learned from."""
    audit: Audit
    recipes: list[Recipe] = field(default_factory=list)
    """If the study builds an ensemble. It then has an arm for each."""
    inner_folds: dict[Split, list[Split]] = field(default_factory=dict)
    """Where the recipes train: for each split, and with several splits for all the data too."""
    found: FoundRegions | None = None
    """With `params.region`. A study that trains its own region model has them only after that."""

    @cached_property
    def key(self) -> str:
        """The same for the same question on the same data, wherever that lies and whatever runs it."""
        # These change no model, so asking for one later adds it to the same study.
        analyses = {"learning_curve", "subgroups"}
        given = flatten(self.study.model_dump(mode="json", exclude={"data", "resources", "storage", *analyses}))
        # A job's files lie elsewhere after the head restarts, and their content is in `starts`.
        question = {name: without_folder(value) for name, value in given.items()}
        question |= {"workers": self.study.resources.workers, "crop": self.dataset.crop}
        # It changes no stage, but the sizes that are registered with the model.
        question["spacing"] = [sample.viewport.spacing for sample in self.dataset.samples]
        starts = sorted(weights.key for weights in self.initial.values())
        if self.found and not self.study.region_study:
            starts.append(self.found.models[()].key)
        splits = [vars(split) for split in self.splits]
        return hash_values(question, list(self.study.arms), self.dataset.key, starts, splits, code_key(self.study.task))

    @cached_property
    def pool(self) -> Dataset:
        """What stages index."""
        return replace(self.dataset, samples=(*self.dataset.samples, *(self.found.copies if self.found else ())))

    @property
    def trainable(self) -> tuple[int, ...]:
        return _trainable(self.study, self.dataset)

    @property
    def weights_by_key(self) -> dict[str, Weights]:
        return {weights.key: weights for weights in self.initial.values()}

    def params_of(self, arm: str, searched: dict[str, Any], split: Split) -> Any:
        params = _as_used(self.study, self.study.params_of(arm, searched), self.dataset, self.inherited)
        return self.study.trainer.settle(params, self.dataset.take(split.train + split.val))

    def initial_of(self, params: Any) -> Weights:
        return self.initial[self.study.trainer.origin(params)]

    def model(self, members: Sequence[tuple[Any, Weights]], shares: Sequence[float], calibration: Calibration) -> Model:
        """From each member's parameters and last weights, with no record yet of what it has seen in this study."""
        card = Card(
            name=self.study.title,
            task=self.study.task,
            classes=self.classes,
            pixel_scale=self.dataset.pixel_scale,
            crop=self.dataset.crop,
            calibration=calibration,
            shares=tuple(shares) if len(members) > 1 else None,
            seen=self._seen_before([params for params, _ in members]),
        )
        return Model(card, tuple(replace(own, backbone=self.initial_of(params).backbone) for params, own in members))

    def _seen_before(self, members: Sequence[Any]) -> Seen:
        models = (self.inherited.get(self.study.trainer.origin(params).init or "") for params in members)
        return next((model.card.seen for model in models if model), Seen(salt=secrets.token_hex(16)))


def storage_root(study: Study) -> str:
    return study.storage or str(storage.home())


def gather_inputs(
    study: Study, has_gpus: Callable[[], bool] = lambda: False, on_audited: Callable[[Study], None] = lambda _: None
) -> Inputs:
    """`on_audited` is called once the data is known to be usable, and before the slow imports."""
    recipes = list_recipes(study, has_gpus)
    study, trainer = as_arms(study, recipes), study.trainer
    given = [params for arm in study.arms for params in _reachable(study, arm)]
    references = {trainer.origin(params).init for params in given}
    inherited = {reference: _model_to_tune(reference, study.task) for reference in references if reference}
    if recipes and len(inherited) > 1:
        raise InputError("params.init: an ensemble can record what only one earlier model has seen. Give just one.")
    region_model, region_classes = load_region_model(study)
    earlier = [*inherited.values(), *filter(None, [region_model])]
    checked = audit_study(study, *load_usable(TASKS[study.task], _source(study, earlier)))
    if checked.audit.errors:
        raise DataError(checked.audit.errors)
    dataset = checked.dataset
    classes = study.scoring.find_classes(dataset, study.positive)
    order = () if study.grades == () else order_grades(classes.names, study.grades or ())
    classes = classes.model_copy(update={"patient_rule": study.patient_rule, "order": order})
    if study.region_study and not any(sample.marks for sample in dataset.samples):
        raise InputError("params.region: no image has a mask to train a region model on. Add masks, or name a model.")
    on_audited(study)
    used = [_as_used(study, params, dataset, inherited) for params in given]
    origins = {trainer.origin(params) for params in used}
    initial = {
        origin: _member_to_tune(inherited[origin.init]) if origin.init else trainer.initial(origin)
        for origin in origins
    }
    for params in used:
        trainer.check(params, initial[trainer.origin(params)])
    seen = set[int]().union(*(own.among(dataset.samples) for model in earlier for own in model.seen))
    if region_model and not inherited and len(seen) == len(dataset.samples):
        raise InputError(
            "params.region: that model has learned from every patient here, so none is left to test on. "
            "Set params.region=auto, which trains a region model inside each split."
        )
    with _keeping_sides(study) as sides:
        options = split_options(trainer, dataset, study.split)
        splitter = Splitter(dataset, options, sides, seen, trainer.needs_validation_set)
        splits, found = splitter.draw(study.seeds), None
        if region_model:
            dataset, found = ask_region_model(region_model, region_classes, dataset, [one.test for one in splits])
        splits = _usable_splits(study, dataset, classes, splits)
        inner_folds = _draw_inner_folds(study, splitter, dataset, classes, splits) if recipes else {}
    splits = list(inner_folds)[: len(splits)] or splits
    audit = Audit((*checked.audit.problems, *without_regions(dataset))) if study.finds_regions else checked.audit
    return Inputs(study, dataset, classes, initial, inherited, splits, seen, audit, recipes, inner_folds, found)


def _as_used(study: Study, params: Any, dataset: Dataset, inherited: dict[str, Model]) -> Any:
    """A fine-tuned model keeps its preprocessing, unless the study sets its own."""
    if model := inherited.get(study.trainer.origin(params).init or ""):
        member, kind = _member_to_tune(model), type(params)
        kept = {name: value for name, value in member.settings.items() if name in kind.model_fields}
        kept |= {"freeze": FROZEN} if member.backbone else {}
        given = params.model_dump(exclude_unset=True) | {"model": model.card.name, "weights": "init"}
        params = parse(kind, kept | given, "params")
    return study.trainer.adapt(params, dataset)


def _reachable(study: Study, arm: str) -> list[Any]:
    """The arm's variants, and parameters for any other initial weights that searched values pick together."""
    variants, space = study.variants(arm), study.space(arm)
    first = {name: values.landmarks[0] for name, values in space.items()}
    # Weights are picked by names and paths, so numbers need not be combined.
    names = [name for name in space if any(isinstance(getattr(params, name, None), str) for params in variants)]
    origins = {study.trainer.origin(params) for params in variants}
    for values in product(*(space[name].landmarks for name in names)):
        params = study.params_of(arm, first | dict(zip(names, values, strict=True)))
        if study.trainer.origin(params) not in origins:
            origins.add(study.trainer.origin(params))
            variants.append(params)
    return variants


def _source(study: Study, earlier: Sequence[Model]) -> Source:
    """An earlier model keeps its crop and its scale for deep images, unless the study sets its own."""
    theirs: dict[str, set[Any]] = {
        "pixel_scale": {model.card.pixel_scale for model in earlier if isinstance(model.card.pixel_scale, Levels)},
        "crop": {model.card.crop for model in earlier if model.card.crop},
    }
    kept: dict[str, Any] = {}
    for name, values in theirs.items():
        if values and not getattr(study.data, name):
            if len(values) > 1:
                raise InputError(f"The earlier models differ in data.{name}. Set it to one of theirs.")
            kept[name] = next(iter(values))
    return study.data.model_copy(update=kept)


def _model_to_tune(reference: str, task: str) -> Model:
    model = load_model(reference)
    if model.card.task != task:
        raise InputError(f"params.init: {reference} is a {model.card.task} model, and this study's task is {task}.")
    return model


def _member_to_tune(model: Model) -> Weights:
    """An ensemble's first whole network, which can learn more of a new site than a head can."""
    return min(model.members, key=lambda member: member.backbone is not None)


@contextmanager
def _keeping_sides(study: Study) -> Iterator[Sides]:
    """The earlier patients' sides, which are stored again with those that the block draws."""
    uri = f"{storage_root(study)}/studies/{study.title}/sides.json"
    try:
        sides: Sides = json.loads(storage.read(uri)) if storage.exists(uri) else {}
        yield sides
        storage.write(uri, json.dumps(sides).encode())
    except (OSError, json.JSONDecodeError) as error:
        raise InputError(f"Cannot use the study's storage at {uri}: {error}") from None


def _trainable(study: Study, dataset: Dataset) -> tuple[int, ...]:
    """A model that is to grade found regions learns from no image without one."""
    takes_all = not study.finds_regions
    return tuple(index for index, sample in enumerate(dataset.samples) if takes_all or sample.marks)


def _usable_splits(study: Study, dataset: Dataset, classes: Classes, drawn: list[Split]) -> list[Split]:
    trainable, splits = set(_trainable(study, dataset)), []
    for split in drawn:
        train, val = (tuple(index for index in side if index in trainable) for side in (split.train, split.val))
        splits.append(replace(split, train=train, val=val))
        if problems := too_few_patients(TASKS[study.task], dataset, classes, splits[-1]):
            is_for_regions = not too_few_patients(TASKS[study.task], dataset, classes, split)
            raise DataError(too_few_regions(dataset) if is_for_regions else problems)
    return splits


def _draw_inner_folds(
    study: Study, splitter: Splitter, dataset: Dataset, classes: Classes, splits: list[Split]
) -> dict[Split, list[Split]]:
    """Keyed by the splits with their validation patients in training, as every one of them now trains."""
    first = splits[0]
    everything = Split(first.seeds, "", tuple(sorted({*_trainable(study, dataset)} - {*first.val})), first.val, ())

    def is_usable(fold: Split) -> bool:
        return not too_few_patients(TASKS[study.task], dataset, classes, replace(fold, test=first.test))

    inner_folds = {}
    for split in [*splits, everything] if len(splits) > 1 else splits:
        drawn = splitter.inner_folds(split, INNER_FOLDS) if study.trainer.needs_validation_set else []
        pooled = replace(split, train=tuple(sorted(split.train + split.val)), val=())
        inner_folds[pooled] = list(filter(is_usable, drawn)) or [split]
    return inner_folds
