"""All that a study needs before Ray starts: its data, classes, initial weights and splits."""

import json
import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gbray import storage
from gbray.check import load_usable, split_options, too_few_patients
from gbray.contract import Classes, Origin, Weights
from gbray.data.audit import Audit
from gbray.data.dataset import DataError, Dataset
from gbray.data.splits import Sides, Split, Splitter
from gbray.errors import InputError
from gbray.evaluation.calibration import Calibration
from gbray.hashing import hash_values
from gbray.model import Card, Model, Seen
from gbray.study.checkup import audit_study
from gbray.study.document import flatten, without_folder
from gbray.study.spec import Study
from gbray.study.stages import code_key
from gbray.tracking.locate import load_model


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
    """The samples that those models learned from."""
    audit: Audit

    @cached_property
    def key(self) -> str:
        """The same for the same question on the same data, wherever that lies and whatever runs it."""
        given = flatten(self.study.model_dump(mode="json", exclude={"data", "resources", "storage"}))
        # A job's files lie elsewhere after the head restarts, and their content is in `starts`.
        question = {name: without_folder(value) for name, value in given.items()}
        question["workers"] = self.study.resources.workers
        starts = sorted(weights.key for weights in self.initial.values())
        splits = [vars(split) for split in self.splits]
        return hash_values(question, list(self.study.arms), self.dataset.key, starts, splits, code_key(self.study.task))

    def params_of(self, arm: str, searched: dict[str, Any]) -> Any:
        return _as_used(self.study, self.study.params_of(arm, searched), self.dataset, self.inherited)

    def model(self, params: Any, weights: Weights, calibration: Calibration) -> Model:
        """From a last stage's weights, with no record yet of what it has seen in this study."""
        task = self.study.method
        weights = task.complete(weights, self.initial[task.origin(params)])
        card = Card(
            name=self.study.title,
            task=self.study.task,
            classes=self.classes,
            settings=weights.settings,
            calibration=calibration,
            seen=self.seen_before(params),
        )
        return Model(card, weights)

    def seen_before(self, params: Any) -> Seen:
        model = self.inherited.get(self.study.method.origin(params).init or "")
        return model.card.seen if model else Seen(salt=secrets.token_hex(16))


def storage_root(study: Study) -> str:
    return study.storage or str(storage.home())


def gather_inputs(study: Study) -> Inputs:
    task = study.method
    checkup = audit_study(study, *load_usable(task, study.data))
    if checkup.audit.errors:
        raise DataError(checkup.audit.errors)
    dataset = checkup.dataset
    classes = task.classes(dataset, study.positive).model_copy(update={"patient_rule": study.patient_rule})
    given = [study.variants(arm) for arm in study.arms]
    references = {task.origin(params).init for variants in given for params in variants}
    inherited = {reference: _model_to_tune(reference, study.task) for reference in references if reference}
    used = [[_as_used(study, params, dataset, inherited) for params in variants] for variants in given]
    origins = set[Origin]().union(*(_pairings({task.origin(params) for params in variants}) for variants in used))
    initial = {origin: inherited[origin.init].weights if origin.init else task.initial(origin) for origin in origins}
    for params in (params for variants in used for params in variants):
        task.check(params, initial[task.origin(params)])
    seen = set[int]().union(*(model.card.seen.among(dataset.samples) for model in inherited.values()))
    splits = _draw_splits(study, dataset, classes, seen)
    return Inputs(study, dataset, classes, initial, inherited, splits, seen, checkup.audit)


def _as_used(study: Study, params: Any, dataset: Dataset, inherited: dict[str, Model]) -> Any:
    """A fine-tuned model keeps its preprocessing, unless the study sets its own."""
    if model := inherited.get(study.method.origin(params).init or ""):
        unset = type(params).model_fields.keys() - params.model_fields_set
        kept = {name: value for name, value in model.card.settings.items() if name in unset}
        params = params.model_copy(update=kept | {"model": model.card.name, "weights": "init"})
    return study.method.adapt(params, dataset)


def _pairings(origins: set[Origin]) -> set[Origin]:
    """The network and its weights may both be searched, so every pairing can come up."""
    if any(origin.init for origin in origins) or len({origin.weights for origin in origins}) == 1:
        return origins
    return {Origin(one.model, other.weights) for one in origins for other in origins}


def _model_to_tune(reference: str, task: str) -> Model:
    model = load_model(reference)
    if model.card.task != task:
        raise InputError(f"params.init: {reference} is a {model.card.task} model, and this study's task is {task}.")
    return model


def _draw_splits(study: Study, dataset: Dataset, classes: Classes, seen: set[int]) -> list[Split]:
    options = split_options(study.method, dataset, study.split)
    uri = f"{storage_root(study)}/studies/{study.title}/sides.json"
    try:
        sides: Sides = json.loads(storage.read(uri)) if storage.exists(uri) else {}
        splits = Splitter(dataset, options, sides, seen, study.method.trains_networks).draw(study.seeds)
        for split in splits:
            if problems := too_few_patients(study.method, dataset, classes, split):
                raise DataError(problems)
        storage.write(uri, json.dumps(sides).encode())
    except (OSError, json.JSONDecodeError) as error:
        raise InputError(f"Cannot use the study's storage at {uri}: {error}") from None
    return splits
