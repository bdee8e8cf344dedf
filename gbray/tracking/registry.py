"""Registered models, their versions and aliases."""

import json
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import mlflow
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from gbray.core.errors import InputError, suggest
from gbray.models.model import Model
from gbray.models.tasks import TASKS
from gbray.tracking import pyfunc
from gbray.tracking.entities import as_text
from gbray.tracking.requirements import pinned_requirements
from gbray.tracking.store import open_client

CHAMPION = "champion"
CANDIDATE = "candidate"


class Listing(NamedTuple):
    """A model's row in the Models tab of its experiment."""

    name: str
    params: Mapping[str, str]


class Champion(NamedTuple):
    version: ModelVersion
    purpose: str
    """The registered model's description, in which its owner says what images it is for."""


def register(
    client: MlflowClient,
    run_id: str,
    model: Model,
    description: str,
    tags: Mapping[str, str],
    metrics: list[Metric],
    flaws: Sequence[str] = (),
    listing: Listing | None = None,
) -> int:
    """Register the run's winner once. The newest version is the candidate.

    The winner becomes the champion only if there is none and it has no `flaws`.
    """
    name = model.card.name
    try:
        client.create_registered_model(name, tags={"task": model.card.task})
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    earlier = client.search_model_versions(f"name = '{name}' and tags.weights = '{model.key}'")
    registered = next((one for one in earlier if one.run_id == run_id), None)
    if registered is None:
        logged = _log_model(client, run_id, model, metrics, listing or Listing(name, {}))
        tags = {**tags, "weights": model.key}
        if flaws:
            tags["flaws"] = " ".join(flaws)
        registered = client.create_model_version(
            name, logged.artifact_location, run_id, dict(tags), description=description, model_id=logged.model_id
        )
        # From this tag, the Models tab links the row to its version.
        versions = json.dumps([{"name": name, "version": registered.version}])
        client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": versions})
    if int(registered.version) == _newest(client, name):
        client.set_registered_model_alias(name, CANDIDATE, registered.version)
    if not flaws and CHAMPION not in client.get_registered_model(name).aliases:
        client.set_registered_model_alias(name, CHAMPION, registered.version)
    return int(registered.version)


def load_registered(reference: str) -> Model:
    client = open_client()
    return download(client, _find(client, reference))


def promote(name: str, number: int) -> None:
    """Make a version the champion, once it has been seen to load."""
    client = open_client()
    download(client, _find(client, f"{name}/{number}"))
    client.set_registered_model_alias(name, CHAMPION, str(number))


def champions(client: MlflowClient) -> dict[str, Champion]:
    """By name. Other tools' models in the same registry lack gbray's tag."""
    page = client.search_registered_models()
    models = list(page)
    while page.token:
        page = client.search_registered_models(page_token=page.token)
        models += page
    named = [model for model in models if model.tags.get("task") in TASKS and CHAMPION in model.aliases]
    found = {}
    for model in named:
        champion = client.get_model_version(model.name, str(model.aliases[CHAMPION]))
        found[model.name] = Champion(champion, (model.description or "").strip())
    return found


def _newest(client: MlflowClient, name: str) -> int:
    (newest,) = client.search_model_versions(f"name = '{name}'", max_results=1, order_by=["version_number DESC"])
    return int(newest.version)


def _without_champion(candidate: ModelVersion) -> str:
    name, number = candidate.name, candidate.version
    reason = (
        f" Version {number} was not made the champion: {candidate.tags['flaws']}" if "flaws" in candidate.tags else ""
    )
    return (
        f"The model '{name}' has no champion.{reason}\n"
        f"To try version {number} anyway, give {name}/{number}. "
        f"To make it the champion, run: gbray promote {name} {number}"
    )


def _find(client: MlflowClient, reference: str) -> ModelVersion:
    parts = re.fullmatch(r"(.*?)(?:@([^@/]+)|/(\d{1,9}))?", reference, re.DOTALL)
    name, alias, number = parts.groups() if parts else (reference, None, None)
    try:
        aliases = client.get_registered_model(name).aliases
    except MlflowException:
        names = [model.name for model in client.search_registered_models(max_results=1000)]
        hint = suggest(name, names) if names else "No model is registered yet."
        raise InputError(f"'{name}' is neither a model folder nor a registered model. {hint}") from None
    if number is None:
        alias = alias or CHAMPION
        if alias == CHAMPION and alias not in aliases and CANDIDATE in aliases:
            raise InputError(_without_champion(client.get_model_version_by_alias(name, CANDIDATE)))
        if alias not in aliases:
            raise InputError(f"The model '{name}' has no alias '{alias}'. {suggest(alias, aliases)}")
        number = str(aliases[alias])
    try:
        return client.get_model_version(name, number)
    except MlflowException:
        numbers = sorted(int(one.version) for one in client.search_model_versions(f"name = '{name}'"))
        raise InputError(
            f"The model '{name}' has no version {number}. It has: {', '.join(map(str, numbers))}."
        ) from None


def download(client: MlflowClient, registered: ModelVersion) -> Model:
    name, number = registered.name, int(registered.version)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            source = client.get_model_version_download_uri(name, str(number))
            folder = mlflow.artifacts.download_artifacts(
                f"{source}/data/model", dst_path=scratch, tracking_uri=client.tracking_uri
            )
        except (MlflowException, OSError) as error:
            raise InputError(f"Version {number} of '{name}' holds no gbray model: {error}") from None
        return Model.load(folder).with_card(name=name, version=number)


def _log_model(client: MlflowClient, run_id: str, model: Model, metrics: list[Metric], listing: Listing) -> LoggedModel:
    experiment = client.get_run(run_id).info.experiment_id
    name = re.sub(r"""[/:.%"']""", "_", listing.name)  # MLflow refuses these characters.
    params = {key: as_text(value) for key, value in listing.params.items()}
    logged = client.create_logged_model(experiment, name, run_id, params=params, model_type=model.card.task)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")
        model.save(f"{scratch}/model")
        mlflow.pyfunc.save_model(
            f"{scratch}/pyfunc",
            loader_module=pyfunc.__name__,
            data_path=f"{scratch}/model",
            # gbray travels with the model, as a requirement by its name could install a stranger's package.
            code_paths=[str(Path(__file__).parents[1])],
            pip_requirements=pinned_requirements(),
            signature=pyfunc.signature(model),
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=logged.model_id),
        )
        client.log_model_artifacts(logged.model_id, f"{scratch}/pyfunc")
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    linked = [Metric(one.key, one.value, one.timestamp, one.step, model_id=logged.model_id) for one in metrics]
    client.log_batch(run_id, linked)
    return logged
