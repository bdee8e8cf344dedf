"""Serves on the given port with two replicas, which name themselves in X-Replica, until its input is closed."""

import sys

from ray import serve

from gbray.runtime.cluster import connected
from gbray.serving import app


class NamedIngress(app.Ingress):
    def __serve_build_asgi_app__(self):
        api, name = super().__serve_build_asgi_app__(), serve.get_replica_context().replica_tag

        @api.middleware("http")
        async def named(request, call_next):
            response = await call_next(request)
            response.headers["X-Replica"] = name
            return response

        return api


with connected():
    serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
    explanations = serve.deployment(app.Explanations, ray_actor_options={"num_cpus": 0}).bind()
    ingress = serve.deployment(NamedIngress, num_replicas=2, ray_actor_options={"num_cpus": 0})
    serve.run(ingress.bind(explanations, None))
    print("ready", flush=True)
    sys.stdin.read()
