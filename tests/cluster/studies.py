"""The studies that the cluster runs, and what they leave in S3 and MLflow."""

import io
import re
from collections import Counter

import numpy as np
import torch

import gbray
from gbray.core import storage
from gbray.study.store.stages import StageStore
from gbray.tracking.store import open_client

from .lab import BUCKET

PHANTOMS = f"{BUCKET}/data/phantoms"
DETECTOR = {"model": "tiny-yolo.yaml", "image_size": 64, "epochs": 3, "batch_size": 8, "lr": 0.01, "refine": False}
DETECTOR["augment"] = {"mosaic": 0, "scale": 0.3, "rotate": 0, "stretch": 0, "gamma": 0, "brightness": 0.3}
CLASSIFIER = {"model": "paper-cnn", "image_size": 96, "crop": False, "epochs": 2, "equalize": "none"}

FIRST_EPOCHS = 48
"""Enough for a fault to arrive in mid-stage, with seconds to spare."""
# The first cut then falls between the stages, and the second in the last one, which patience keeps short.
LAST = {"view": "full", "epochs": 7 * FIRST_EPOCHS, "patience": 3}
TRAINING_STAGES = 4 + 2 + 1
SEARCH = {
    "task": "detect",
    "data": PHANTOMS,
    "params": DETECTOR | {"curriculum": [{"view": "zoom2", "epochs": FIRST_EPOCHS}, LAST]},
    "search": {"lr": [1e-6, 1e-5, 0.003, 0.01]},
    "trials": 4,
    "resources": {"cpus": 1, "gpus": 1},
}


def disturbed(name):
    """The search with a store of its own, so that it reuses nothing."""
    return SEARCH | {"name": name, "storage": f"{BUCKET}/stores/{name}"}


def finished_on(log):
    """The node of each stage, by its chain's label and its own name."""
    return {
        (chain, step): node for chain, step, node in re.findall(r"Finished (.+): ([\w ]+) in \d+ s on ([\w-]+)", log)
    }


def runs_of(name):
    client = open_client()
    return client.search_runs([client.get_experiment_by_name(name).experiment_id])


def outcome_of(lab, name):
    """A finished study's plan and scores, after a check that MLflow has each run, point and version once."""
    client, runs, summary = open_client(), runs_of(name), lab.summary(name)
    assert max(Counter(run.info.run_name for run in runs).values()) == 1
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert [version.run_id for version in client.search_model_versions(f"name = '{name}'")] == [summary["run_id"]]
    trials = {run.info.run_name: run for run in runs if run.data.tags["kind"] == "trial"}
    scores = {"test": summary["test"]["map50"]["value"]}
    for title, run in trials.items():
        for metric in ("curves/train_loss", "curves/val_map50"):
            points = client.get_metric_history(run.info.run_id, metric)
            assert sorted(point.step for point in points) == list(range(1, len(points) + 1))
            scores |= {f"{title}: {metric} {point.step}": point.value for point in points}
    plan = {title: (run.data.params["lr"], run.data.tags["outcome"]) for title, run in trials.items()}
    arrays = gbray.load(f"{summary['out']}/model").members[0].arrays
    weights = np.concatenate([array.ravel() for _, array in sorted(arrays.items())])
    return {"plan": plan, "winner": summary["winner"]["params"]["lr"], "scores": scores, "weights": weights}


class Stages:
    def __init__(self, study):
        self.root = study["storage"]
        self.store = StageStore(self.root)

    def files(self):
        return storage.list_files(f"{self.root}/stages")

    def records(self):
        names = [name for name in self.files() if name.endswith("record.json")]
        return {name.partition("/")[0]: storage.read(f"{self.root}/stages/{name}") for name in names}

    def checkpointed(self):
        """The curves in the last checkpoint of each unfinished stage that has two."""
        files = self.files()
        keys = [name.partition("/")[0] for name in files if name.endswith("checkpoint-1")]
        saved = {key: self.store.load_checkpoint(key) for key in keys if f"{key}/record.json" not in files}
        return {
            key: torch.load(io.BytesIO(one.content))["notes"]["curves"]
            for key, one in saved.items()
            if one and not one.ends_rung
        }

    def are_under_way(self, count):
        """Whether so many stages have checkpoints, and a good way still to go."""
        return sum(len(curves) < 0.7 * FIRST_EPOCHS for curves in self.checkpointed().values()) >= count
