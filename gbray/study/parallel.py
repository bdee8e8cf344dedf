"""One stage trained data-parallel by Ray Train, from inside its Tune trial."""

import logging
import os
import tempfile
import uuid
from typing import Any

import ray
import ray.train
from ray.train.torch import TorchTrainer
from ray.tune.integration.ray_train import TuneReportCallback

from gbray.study.resources import Share, use_own_share
from gbray.study.stages import Stage
from gbray.study.worker import Workbench, run_stage

# Ray swaps in its second version's classes at import, so its type hints describe other ones.
train: Any = ray.train


def run_parallel(stage: Stage, bench: Workbench, share: Share) -> None:
    """The trial itself holds next to nothing, so a stage that is not split still gets one worker to run on."""
    workers = 1 if stage.test or stage.step.prepares else share.workers
    resources = {"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})
    # The request is known to fit, but a shared or autoscaling cluster may need longer than Train's minute to free it.
    os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "3600")
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix="gbray-train-") as scratch:
        trainer = TorchTrainer(
            _work,
            train_loop_config={"stage": ray.put(stage), "bench": ray.put(bench), "share": share},
            scaling_config=train.ScalingConfig(
                num_workers=workers, use_gpu=bool(share.gpus), resources_per_worker=resources
            ),
            run_config=train.RunConfig(
                name=uuid.uuid4().hex,
                storage_path=scratch,
                callbacks=[TuneReportCallback()],
                # The schedule retries, and Train's controller would otherwise do so forever.
                failure_config=train.FailureConfig(max_failures=0, controller_failure_limit=0),
            ),
        )
        try:
            trainer.fit()
        except train.WorkerGroupError as error:
            raise next(iter(error.worker_failures.values())) from error


def _work(config: dict[str, Any]) -> None:
    use_own_share(config["share"])
    if config["share"].gpus:
        import torch

        torch.cuda.set_device(train.torch.get_device())
    stage, bench = ray.get([config["stage"], config["bench"]])
    leads = train.get_context().get_world_rank() == 0
    run_stage(stage, bench, lambda figures: train.report({"figures": figures}), leads)
