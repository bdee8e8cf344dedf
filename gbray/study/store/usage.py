"""What a store holds, for whom, and what can go. Results, earlier splits and MLflow's files are never removed."""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from gbray.core import storage
from gbray.core.errors import InputError, suggest
from gbray.core.storage import FileInfo
from gbray.study.store.stages import FEATURES, RECORD, StageStore

DAY = 24 * 3600
_SECONDS_BETWEEN_CLAIMS = 30
_SECONDS_AN_ATTEMPT_MAY_TAKE_TO_COMMIT = 3600


class Claim:
    """The list of the stages that a study uses. It is renewed while the study runs, and so also tells when it did."""

    def __init__(self, root: str, title: str, key: str) -> None:
        self.uri = f"{root}/claims/{title}/{key}.json"
        # A resumed study may not look at its features again.
        self.keys = set(json.loads(storage.read(self.uri)) if storage.exists(self.uri) else ())
        self.written = -float("inf")

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.written > _SECONDS_BETWEEN_CLAIMS

    def write(self, keys: Iterable[str]) -> None:
        self.keys.update(keys)
        storage.write(self.uri, json.dumps(sorted(self.keys)).encode())
        self.written = time.monotonic()


def has_run(root: str, title: str) -> bool:
    return bool(storage.list_files(f"{root}/claims/{title}"))


@dataclass(frozen=True)
class Usage:
    """Of all the studies with one name."""

    study: str
    last_run: float
    stages: int
    size: int
    own_size: int
    """Without the stages that other studies use too."""


class StoreUsage:
    def __init__(self, root: str) -> None:
        self.root = root
        self.stages: dict[str, list[FileInfo]] = defaultdict(list)
        try:
            for entry in storage.list_entries(f"{root}/stages"):
                self.stages[entry.name.partition("/")[0]].append(entry)
            self.claims = {
                entry: set(json.loads(storage.read(f"{root}/claims/{entry.name}"))) & self.stages.keys()
                for entry in storage.list_entries(f"{root}/claims")
                if entry.name.endswith(".json")
            }
            self.feature_lists = storage.list_entries(f"{root}/{FEATURES}")
        except OSError as error:
            raise InputError(f"Cannot read the store at {root}: {error}") from None

    def size(self, keys: Iterable[str]) -> int:
        return sum(entry.size for key in keys for entry in self.stages[key])

    def usage(self) -> list[Usage]:
        """The latest first."""
        rows = []
        for study in {_study(claim) for claim in self.claims}:
            own = [claim for claim in self.claims if _study(claim) == study]
            keys, others = self._claimed(own), self._claimed(self.claims.keys() - set(own))
            last_run = max(claim.modified for claim in own)
            rows.append(Usage(study, last_run, len(keys), self.size(keys), self.size(keys - others)))
        return sorted(rows, key=lambda row: -row.last_run)

    def unneeded(self, studies: Collection[str] = (), days: float | None = None) -> dict[str, int]:
        """Sizes by URI: leftovers, and the stages that only the named studies, or those idle for `days`, use."""
        known = {_study(claim) for claim in self.claims}
        for study in set(studies) - known:
            hint = suggest(study, known) if known else "It holds none."
            raise InputError(f"The store at {self.root} has no study '{study}'. {hint}")
        cutoff = -float("inf") if days is None else time.time() - days * DAY
        dropped = {claim for claim in self.claims if _study(claim) in studies or claim.modified < cutoff}
        released, kept = self._claimed(dropped), self._claimed(self.claims.keys() - dropped)
        files = {}
        for key, entries in self.stages.items():
            idle = key in released or max(entry.modified for entry in entries) < cutoff
            # The record goes first, so that a stage is never seen finished without its arrays.
            whole = sorted(entries, key=lambda entry: not entry.name.endswith(RECORD))
            for entry in whole if idle and key not in kept else self._leftovers(key):
                files[f"{self.root}/stages/{entry.name}"] = entry.size
        for entry in self.feature_lists:
            if f"{self.root}/stages/{PurePosixPath(entry.name).stem}/{RECORD}" in files:
                files[f"{self.root}/{FEATURES}/{entry.name}"] = entry.size
        return files | {f"{self.root}/claims/{claim.name}": claim.size for claim in dropped}

    def _claimed(self, claims: Iterable[FileInfo]) -> set[str]:
        return set[str]().union(*(self.claims[claim] for claim in claims))

    def _leftovers(self, key: str) -> list[FileInfo]:
        """What killed attempts left. An unfinished stage keeps its checkpoints."""
        entries = {entry.name.partition("/")[2]: entry for entry in self.stages[key]}
        if RECORD not in entries:
            needed = {name for name in entries if name.startswith("checkpoint")}
        elif len(entries) > 2:
            needed = {RECORD, StageStore(self.root).arrays_file(key) or ""}
        else:
            return []
        cutoff = time.time() - _SECONDS_AN_ATTEMPT_MAY_TAKE_TO_COMMIT
        return [entry for name, entry in entries.items() if name not in needed and entry.modified < cutoff]


def remove_all(uris: Iterable[str]) -> None:
    try:
        for uri in uris:
            storage.remove(uri)
            storage.remove_if_empty(uri.rpartition("/")[0])
    except OSError as error:
        raise InputError(f"Cannot remove from the store: {error}") from None


def _study(claim: FileInfo) -> str:
    return claim.name.partition("/")[0]
