"""From what a user calls a model to the model. A folder needs no MLflow."""

from pathlib import Path

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.models.folder import CARD_FILE
from gbray.models.model import Model


def load_model(reference: str) -> Model:
    """`reference` is a folder, a registered name (its champion), `name@alias` or `name/3`."""
    folder = storage.resolve(reference)
    if storage.is_s3(folder) or storage.exists(f"{folder}/{CARD_FILE}"):
        return Model.load(folder)
    if storage.exists(f"{folder}/model/{CARD_FILE}") and reference.startswith(("/", ".", "~")):
        return Model.load(f"{folder}/model")
    if reference.startswith(("/", ".", "~")):
        state = f"holds no {CARD_FILE}" if Path(folder).exists() else "does not exist"
        raise InputError(f"{reference} is not a model folder: it {state}.")
    from gbray.tracking.registry import load_registered

    return load_registered(reference.removeprefix("models:/"))
