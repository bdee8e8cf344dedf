"""The Serve application: a gateway, with predictions and explanations as deployments that scale apart."""

import os
from typing import Any

from fastapi import FastAPI
from ray import serve
from ray.serve.config import BackpressureConfig
from ray.serve.handle import DeploymentHandle

from gbray.serving.access import KEY_VARIABLE, check_exposure
from gbray.serving.network import listen_on_own_address, proxy_host
from gbray.serving.replicas import LARGEST_BATCH, Explanations, Predictions
from gbray.serving.routes import RETRY_SECONDS, make_api


@serve.ingress()
class Gateway:
    def __init__(self, predictions: DeploymentHandle, explanations: DeploymentHandle) -> None:
        check_exposure(proxy_host())
        listen_on_own_address()
        self.predictions, self.explanations = predictions, explanations

    def __serve_build_asgi_app__(self) -> FastAPI:
        return make_api(self.predictions, self.explanations, os.environ.get(KEY_VARIABLE, ""))


def build(arguments: dict[str, Any]) -> serve.Application:
    """The `import_path` of a Serve config, whose `deployments` may override any of these options."""

    def deployment(kind: type, at_once: int, waiting: int) -> serve.Deployment:
        return serve.deployment(
            max_ongoing_requests=at_once,
            max_queued_requests=waiting,
            backpressure_config=BackpressureConfig(retry_after_s=RETRY_SECONDS),
            ray_actor_options={"num_cpus": 0},
            logging_config={"enable_access_log": False},
            graceful_shutdown_wait_loop_s=0.2,
            max_constructor_retry_count=3,
        )(kind)

    predictions = deployment(Predictions, 2 * LARGEST_BATCH, 64).bind()
    explanations = deployment(Explanations, 1, 8).bind()
    # It takes more than both others together, so that a full queue of one kind holds back nothing else.
    return deployment(Gateway, 160, 160).bind(predictions, explanations)
