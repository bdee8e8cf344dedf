"""One stage trained data-parallel by Ray Train, from inside its Tune trial."""

import logging
import os
import socket
import tempfile
import uuid
from typing import Any

import psutil
import ray
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer
from ray.tune.integration.ray_train import TuneReportCallback

from gbray.runtime.cluster import Broadcast, own_share
from gbray.runtime.resources import Share
from gbray.runtime.work import Work, Worker, as_result

# Ray swaps in its second version's classes at import, so its type hints describe other ones.
train: Any = ray.train


class _SharedCards(Backend):
    share_cuda_visible_devices = True


class _OwnRendezvous(TorchConfig):
    """Leaves the process group to `_meet`, as PyTorch's own rendezvous listens on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedCards


def run_parallel(work: Work, broadcast: Broadcast[Worker], share: Share) -> None:
    """The trial itself holds next to nothing, so a stage that is not split still gets one worker to run on."""
    workers = share.workers if work.is_data_parallel else 1
    resources = {"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})
    # The request is known to fit, but a shared or autoscaling cluster may need longer than Train's minute to free it.
    os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "3600")
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix="gbray-train-") as scratch:
        trainer = TorchTrainer(
            _work,
            train_loop_config={"payload": ray.put(work.payload), "broadcast": broadcast, "share": share},
            torch_config=_OwnRendezvous(),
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
    payload, worker = ray.get(config["payload"]), config["broadcast"].open()
    with own_share(worker.warm_up, config["share"].threads):
        rank = train.get_context().get_world_rank()
        _meet(rank, train.get_context().get_world_size())
        worker.run(payload, lambda figures: train.report(as_result([figures])), leads=rank == 0)
    torch.distributed.destroy_process_group()


def _meet(rank: int, workers: int) -> None:
    """Form the process group on the addresses that Ray uses, which are loopback when it is embedded."""
    address = ray.util.get_node_ip_address()
    for interface, own in psutil.net_if_addrs().items():
        if any(one.address == address for one in own):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    listener = None if rank else socket.create_server((address, 0))
    host, port = broadcast_from_rank_zero(listener.getsockname() if listener else None)
    descriptor = listener.detach() if listener else None
    store = torch.distributed.TCPStore(host, port, workers, is_master=rank == 0, master_listen_fd=descriptor)
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)
