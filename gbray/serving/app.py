"""The Serve application: predictions, which also answer HTTP, and explanations, as deployments that scale apart."""

import os
from typing import Any

from fastapi import FastAPI
from ray import serve
from ray.serve.config import BackpressureConfig, RequestRouterConfig
from ray.serve.experimental.round_robin_router import RoundRobinRouter
from ray.serve.handle import DeploymentHandle

from gbray.runtime.ray_private import Address, answer_directly_at, proxy_host
from gbray.serving.access import KEY_VARIABLE, check_exposure
from gbray.serving.redirects import RelativeRedirects
from gbray.serving.replicas import Explanations, Predictions
from gbray.serving.responses import RETRY_SECONDS
from gbray.serving.routes import make_api


@serve.ingress()
class Ingress:
    """It predicts in its own process, as a hop to another would cost as much as a small network does."""

    def __init__(self, explanations: DeploymentHandle, address: Address | None) -> None:
        check_exposure(proxy_host())
        if address:
            check_exposure(address[0])
            answer_directly_at(address)
        self.predictions, self.explanations = Predictions(), explanations

    def __serve_build_asgi_app__(self) -> FastAPI:
        api = make_api(self.predictions, self.explanations, os.environ.get(KEY_VARIABLE, ""))
        api.add_middleware(RelativeRedirects)
        return api


def build(arguments: dict[str, Any]) -> serve.Application:
    """The `import_path` of a Serve config, whose `deployments` may override any of these options."""
    return application(None)


def application(address: Address | None) -> serve.Application:
    """With an `address`, requests come straight to the replica, and not through Serve's proxy."""

    def deployment(name: str, kind: type, at_once: int, waiting: int, **options: Any) -> serve.Deployment:
        return serve.deployment(
            name=name,
            max_ongoing_requests=at_once,
            max_queued_requests=waiting,
            backpressure_config=BackpressureConfig(retry_after_s=RETRY_SECONDS),
            ray_actor_options={"num_cpus": 0},
            logging_config={"enable_access_log": False},
            graceful_shutdown_wait_loop_s=0.2,
            # A replica that is scaled away may have a queue of explanations to see through. Ctrl-C should not wait.
            graceful_shutdown_timeout_s=5 if address else 300,
            max_constructor_retry_count=3,
            **options,
        )(kind)

    # A replica computes one at a time, but must hold several for a still to pass a clip.
    explanations = deployment("Explanations", Explanations, 4, 8).bind()
    # By default a proxy fills its own node's replica first, which would refuse predictions while others stand idle.
    in_turn = RequestRouterConfig.model_validate({"request_router_class": RoundRobinRouter})
    # It takes more than all its queues hold together, so that a full one holds back nothing else.
    return deployment("Predictions", Ingress, 160, 160, request_router_config=in_turn).bind(explanations, address)
