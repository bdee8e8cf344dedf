# One image for the head, the workers and MLflow's server. From the repository's root:
#   docker build --file cluster/docker/Dockerfile --tag gbray:0.1.0 .
# PyTorch's wheels bring CUDA, so a GPU needs only its driver and NVIDIA's container toolkit.
FROM python:3.11-slim-bookworm

# OpenCV needs libGL and GLib, KubeRay's probes wget, and Ray's cluster launcher ssh and rsync.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/gbray
COPY . .
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt ".[server]" \
    && useradd --create-home --uid 1000 gbray \
    && echo '{}' > /home/gbray/ray_bootstrap_config.yaml \
    && install --directory --owner=gbray /home/gbray/.cache

USER 1000
WORKDIR /home/gbray
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
# Beside another busy process, workers must neither yield their cores nor spin on them.
ENV RAY_worker_niceness=0 GOMP_SPINCOUNT=3000
CMD ["gbray", "--help"]
