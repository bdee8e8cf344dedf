"""MLflow stores absolute locations, which are wrong once an SQLite store has been moved or copied."""

import os
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gbray.core import storage

_SECONDS_FOR_LOCK = 60
_OWNERS_OF_FILES = (("runs", "artifact_uri"), ("logged_models", "artifact_location"))
_LOCATIONS = (
    *_OWNERS_OF_FILES,
    ("experiments", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_STUDIES_LOCATIONS = """
    SELECT artifact_location FROM (
        SELECT artifact_location, experiment_id FROM experiments
        UNION SELECT artifact_location, experiment_id FROM logged_models
    ) WHERE experiment_id IN (
        SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = 'gbray.study'
        UNION SELECT experiment_id FROM experiment_tags WHERE key LIKE 'mlflow.sharedViewState.trials%'
    )
"""


def relocate(database: Path) -> None:
    """Point the store at the `artifacts` folder beside it. MLflow's API cannot change a location, so SQL does."""
    new_root = database.with_name("artifacts").as_uri()
    with closing(sqlite3.connect(database, timeout=_SECONDS_FOR_LOCK)) as connection, connection:
        # Other tools' experiments may keep their files anywhere, so only studies tell where the store was.
        locations = [location for (location,) in connection.execute(_STUDIES_LOCATIONS)]
        roots = (re.sub(r"/models/m-\w+/artifacts$", "", location) for location in locations)
        old_roots = {root for root in roots if re.fullmatch("file://.*/artifacts", root)}
        for old_root in old_roots - {new_root}:
            _repoint(connection, old_root, new_root)


def _repoint(connection: sqlite3.Connection, old_root: str, new_root: str) -> None:
    for table, column in _LOCATIONS:
        for row, old in connection.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
            if f"{old}/".startswith(f"{old_root}/"):
                new = new_root + old.removeprefix(old_root)
                if (table, column) in _OWNERS_OF_FILES:
                    _fetch_if_left_behind(_path(old), _path(new))
                # A model that cannot be fetched from here keeps its place, until someone comes who can.
                if table in ("runs", "experiments") or _path(new).exists():
                    connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (new, row))


def _fetch_if_left_behind(old: Path, new: Path) -> None:
    """gbray 0.1.0 went on writing to the old place. That place is only read."""
    if os.access(old, os.R_OK) and not new.exists():
        storage.make_folder(new.parent)
        with tempfile.TemporaryDirectory(dir=new.parent) as scratch:
            shutil.copytree(old, Path(scratch, "whole"))
            Path(scratch, "whole").rename(new)


def _path(uri: str) -> Path:
    return Path(unquote(urlsplit(uri).path))
