"""`make test-cluster` runs these, as root, in namespaces with no way out. K=words chooses among them."""

import os
import shutil
import socket

import pytest

from gbray.core import storage

from .lab import BUCKET, Lab
from .studies import SEARCH, outcome_of


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, manifest):
    if os.geteuid() or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("These tests build a network of their own. Run them as root with `make test-cluster`.", 2)
    if missing := [name for name in ("weed", "socat", "ip", "pgrep") if not shutil.which(name)]:
        pytest.exit(f"Install {', '.join(missing)}, as .ci/run does.", 2)
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        lab.bring_up()
        for file in manifest.parent.iterdir():
            storage.write(f"{BUCKET}/data/phantoms/{file.name}", file.read_bytes())
        yield lab
    finally:
        lab.shut_down()


@pytest.fixture
def lab(cluster):
    """The whole cluster, whatever an earlier test did to it."""
    cluster.bring_up()
    yield cluster
    for job in cluster.jobs:
        if job.is_running:
            cluster.stop(job)


@pytest.fixture(scope="session")
def undisturbed(cluster):
    """The search that the faults disturb, on half a GPU a trial. Meanwhile, where Ray holds resources is sampled."""
    cluster.bring_up()
    job, placements = cluster.submit(SEARCH | {"name": "undisturbed"}, "resources.gpus=0.5"), []

    def sample():
        groups = [group for group in cluster.listed("placement_groups") if group["state"] == "CREATED"]
        placements.append([bundle for group in groups for bundle in group["bundles"]])
        return not job.is_running

    job.while_running(sample, "its end", pause=1, seconds=600)
    job.finish()
    nodes = {node["node_id"]: node["node_ip"] for node in cluster.listed("nodes")}
    placed = [[(nodes[bundle["node_id"]], bundle["unit_resources"]) for bundle in bundles] for bundles in placements]
    return {"outcome": outcome_of(cluster, "undisturbed"), "placements": placed, "log": job.output}
