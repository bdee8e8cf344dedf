"""The versions of the model that readers have seen."""

import unicodedata
from threading import Lock

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.models.folder import CARD_FILE
from gbray.models.model import Model
from gbray.tracking.locate import load_model


class Versions:
    """`reference` is a registered name, or whatever else names one model, such as its folder."""

    def __init__(self, reference: str) -> None:
        is_one_model = any(sign in reference for sign in "/@") or storage.exists(f"{reference}/{CARD_FILE}")
        self.given = load_model(reference) if is_one_model else None
        self.name = self.given.card.name if self.given else unicodedata.normalize("NFKC", reference)
        self.lock = Lock()
        """Held while one of them predicts."""
        self._loaded: dict[int, Model | str] = {}

    def load(self, numbers: set[int]) -> Model:
        """Gives the one that the next study builds on: the given one, or else the newest."""
        for number in sorted(numbers):
            try:
                self._loaded[number] = self._load(number)
            except InputError as error:
                self._loaded[number] = str(error)
        models = [model for model in self._loaded.values() if isinstance(model, Model)]
        if not (self.given or models):
            raise InputError(f"{self._loaded[max(numbers)]} Without the registry, give the model's folder.")
        return self.given or models[-1]

    def _load(self, number: int) -> Model:
        if self.given and self.given.card.version == number:
            return self.given
        return load_model(f"{self.name}/{number}")

    def __getitem__(self, number: int) -> Model:
        model = self._loaded[number]
        if isinstance(model, str):
            raise InputError(f"version {number} cannot be loaded: {model}")
        return model
