"""A lab's cluster, started with the scripts in cluster/, and a laptop that has only Ray's token and a tunnel."""

import json
import os
import shutil
import socket
import uuid

import requests
import yaml

from gbray.core import storage

from .machines import ADDRESSES, HOME, REPOSITORY, Machine, Program, make_network

SCRIPTS = REPOSITORY / "cluster/machines"
BUCKET = "s3://gbray"
S3_DISK = f"{HOME}/.local/share/gbray/s3"
WORKERS = ("worker-1", "worker-2")

_SMALL = ["--object-store-memory=400000000"]
# A trial that asks for too much must fail, rather than take this machine down.
_MEMORY_LIMIT = ["prlimit", f"--data={4 * 2**30}"]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESSES["services"], port)) == 0


class Lab:
    def __init__(self, folder):
        make_network()
        self.machines = {name: Machine(name, folder) for name in ADDRESSES}
        self.services, self.head, self.laptop = (self.machines[name] for name in ("services", "head", "laptop"))
        self.programs, self.jobs = {}, []
        self.services.boot()
        self.services.run(REPOSITORY / "cluster/configure.sh", self.head.address, self.services.address)
        config = self.services.home / ".config/gbray"
        self.settings, self.private = (
            dict(line.split("=", 1) for line in (config / name).read_text().splitlines())
            for name in ("node.env", "services.env")
        )
        os.environ.update(self.settings)
        for name in ("head", *WORKERS):
            (self.machines[name].home / ".config/gbray").mkdir(parents=True)
            shutil.copy(config / "node.env", self.machines[name].home / ".config/gbray")
        self.services.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=4g", "s3", S3_DISK)
        self.laptop.boot()
        shutil.copytree(REPOSITORY / "jobs", self.laptop.home / "jobs")
        shutil.copy(REPOSITORY / "tests/tiny-yolo.yaml", self.laptop.home / "jobs")

    def bring_up(self):
        """Start whatever is not running, and wait until all of it answers."""
        for name, arguments in {"postgres": [], "s3": [], "mlflow": ["--workers=1"]}.items():
            if name not in self.programs or not self.programs[name].is_running:
                self.programs[name] = self.services.start(SCRIPTS / f"{name}.sh", *arguments)
        if not self.head.is_on:
            self.head.boot()
            # Stages of a few seconds get checkpoints too.
            self.programs["head"] = self.head.start(SCRIPTS / "head.sh", *_SMALL, GBRAY_CHECKPOINT_SECONDS="0.2")
            self._open_tunnels()
            self.programs["head"].wait_for("Ray runtime started")
        for worker in (self.machines[name] for name in WORKERS if not self.machines[name].is_on):
            worker.boot()
            line = [*_MEMORY_LIMIT, SCRIPTS / "worker.sh", "--num-cpus=3", "--num-gpus=1", *_SMALL]
            self.programs[worker.name] = worker.start(*line, OMP_NUM_THREADS="1", RAY_enable_worker_prestart="0")
        self.programs["s3"].while_running(lambda: is_open(8333), "S3's port")
        self.programs["mlflow"].while_running(self._mlflow_answers, "MLflow's answer")
        self.programs["head"].while_running(self._has_both_workers, "both workers", pause=1)

    def shut_down(self):
        for machine in self.machines.values():
            machine.power_off()

    def on_laptop(self, *line):
        token = self.settings["RAY_AUTH_TOKEN"]
        return self.laptop.start(
            *line, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token, RAY_ADDRESS="http://127.0.0.1:8265"
        )

    def submit(self, study, *overrides):
        """`study` is a file in the laptop's jobs/, or the content of a new one. The job's log is followed."""
        if isinstance(study, dict):
            file = f"{study['name']}.yaml"
            (self.laptop.home / "jobs" / file).write_text(yaml.safe_dump(study, sort_keys=False))
            study, overrides = file, (*overrides, "--out", f"{BUCKET}/results/{study['name']}")
        return self.submit_command("gbray", "run", study, *overrides)

    def submit_command(self, *line, options=()):
        name = uuid.uuid4().hex[:12]
        options = ["--submission-id", name, "--runtime-env", "jobs/runtime-env.yaml", *options]
        job = self.on_laptop("ray", "job", "submit", *options, "--", *line)
        job.name = name
        self.jobs.append(job)
        return job

    def stop(self, job):
        self.on_laptop("ray", "job", "stop", job.name).finish()
        return job.finish()

    def ask_ray(self, path):
        headers = {"Authorization": f"Bearer {self.settings['RAY_AUTH_TOKEN']}"}
        answer = requests.get(f"http://127.0.0.1:8265/api/{path}", headers=headers, timeout=60)
        answer.raise_for_status()
        return answer.json()

    def listed(self, kind):
        return self.ask_ray(f"v0/{kind}?detail=1&limit=10000")["data"]["result"]["result"]

    def summary(self, name):
        return json.loads(storage.read(f"{BUCKET}/results/{name}/summary.json"))

    def _open_tunnels(self):
        """In the place of `ssh -L`: ports on the laptop's loopback, and on the tests', that lead to the head's."""
        for tunnel in self.programs.get("tunnels", ()):
            tunnel.kill()
        self.programs["tunnels"] = []
        for near_end in ([], self.laptop.entry[:3]):
            for port in (8265, 8000):
                far_end = f"EXEC:{' '.join(self.head.entry[:3])} socat - TCP\\:127.0.0.1\\:{port}"
                line = [*near_end, "socat", f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr", far_end]
                self.programs["tunnels"].append(Program(line, self.head.logs / "tunnels.log", os.environ))

    def _mlflow_answers(self):
        return is_open(5000) and requests.get(f"{self.settings['MLFLOW_TRACKING_URI']}/health", timeout=120).ok

    def _has_both_workers(self):
        try:
            alive = [node["node_ip"] for node in self.listed("nodes") if node["state"] == "ALIVE"]
        except requests.RequestException:
            return False
        return sorted(alive) == sorted(ADDRESSES[name] for name in ("head", *WORKERS))
