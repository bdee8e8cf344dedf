"""The registered champions, kept loaded and up to date."""

import logging
import math
import threading
import time
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from cachetools.func import ttl_cache

from gbray.core.errors import InputError
from gbray.data.pixels.scans import Scan

if TYPE_CHECKING:
    from gbray.models.folder import Card
    from gbray.models.model import Model

_POLL_SECONDS = 2
_RETRY_SECONDS = 30
_logger = logging.getLogger("ray.serve")


class UnknownModelError(LookupError):
    pass


class UnavailableModelError(RuntimeError):
    pass


@dataclass(frozen=True)
class _Failure:
    source: str | None
    message: str
    when: float = field(default_factory=time.monotonic)


class Champions:
    """A request takes its model once, so a swap, which replaces one reference, never shows it two."""

    def __init__(self, warm: Callable[["Model", np.ndarray], object]) -> None:
        from gbray.tracking.store import open_client

        self._client, self._warm = open_client(), warm
        self.models: dict[str, Model] = {}
        self.purposes: dict[str, str] = {}
        self._sources: dict[str, str | None] = {}
        self._failures: dict[str, _Failure] = {}
        self.refresh()

    def follow(self) -> None:
        threading.Thread(target=self._poll, daemon=True).start()

    @property
    def problems(self) -> dict[str, str]:
        return {name: failure.message for name, failure in self._failures.copy().items()}

    def registered_name(self, name: str) -> str:
        """A study's name has its accents composed, while some systems send them as characters of their own."""
        return name if name in self.models else unicodedata.normalize("NFKC", name)

    def get(self, name: str) -> "Model":
        name = self.registered_name(name)
        if model := self.models.get(name):
            return model
        if problem := self.problems.get(name):
            raise UnavailableModelError(problem)
        raise UnknownModelError("no registered model of that name has a champion; /v1/models lists those that do")

    def card(self, name: str, version: int | None) -> "Card":
        """Of the champion, or of another registered version, whose prediction a reader may still have open."""
        card = self.get(name).card
        return card if version in (None, card.version) else _registered_card(card.name, version)

    def refresh(self) -> None:
        from gbray.tracking import registry

        champions = registry.champions(self._client)
        self.purposes = {name: champion.purpose for name, champion in champions.items()}
        wanted = {name: champion.version for name, champion in champions.items()}
        self.models = {name: model for name, model in self.models.items() if name in wanted}
        self._failures = {
            name: failure
            for name, failure in self._failures.items()
            if name in wanted and wanted[name].source == failure.source
        }
        for name, version in wanted.items():
            failure, served = self._failures.get(name), self.models.get(name)
            is_served = served and (served.card.version, self._sources[name]) == (int(version.version), version.source)
            if is_served or (failure and time.monotonic() - failure.when < _RETRY_SECONDS):
                continue
            try:
                model = self._warmed(registry.download(self._client, version))
            except Exception as error:
                self._failures[name] = _Failure(version.source, f"version {version.version} cannot be served: {error}")
                _logger.warning("%s: %s", name, self._failures[name].message)
            else:
                self.models, self._sources[name] = self.models | {name: model}, version.source
                self._failures.pop(name, None)

    def _warmed(self, model: "Model") -> "Model":
        if model.predictor.takes_images:
            image = np.random.default_rng(0).integers(1, 256, (128, 128), np.uint8)
            # Not through its crop, whose margins may be wider than this picture.
            regions = [image > 0, None] if model.region_model else [image > 0]
            for judged in model.judge([(Scan.of(image), region) for region in regions]):
                if not all(map(math.isfinite, judged.output.probabilities.values())):
                    raise ValueError("its probabilities are not finite")
            self._warm(model, image)
        return model

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            try:
                self.refresh()
            except Exception as error:
                _logger.warning("MLflow does not answer (%s), so the champions stay.", type(error).__name__)


@ttl_cache(maxsize=32)
def _registered_card(name: str, version: int) -> "Card":
    from gbray.tracking.registry import load_registered
    from gbray.tracking.store import open_client

    try:
        open_client()
    except InputError:
        raise UnavailableModelError(f"version {version} cannot be looked up, as MLflow does not answer") from None
    return load_registered(f"{name}/{version}").card
