# A whole cluster on one machine. Every port is published on loopback alone.
#   cluster/configure.sh head mlflow
#   docker compose --file cluster/docker/compose.yaml --profile gpu up --build    (or --profile cpu)
name: gbray

x-node-env: &node-env ${GBRAY_CONFIG:-${HOME}/.config/gbray}/node.env
x-services-env: &services-env ${GBRAY_CONFIG:-${HOME}/.config/gbray}/services.env
x-addresses: &addresses
  GBRAY_HEAD: head
  MLFLOW_TRACKING_URI: http://mlflow:5000
  AWS_ENDPOINT_URL: http://s3:8333
x-gbray: &gbray
  image: gbray:0.1.0
  pull_policy: never
  init: true
  restart: unless-stopped
  env_file: [*node-env]
  environment: *addresses
x-worker: &worker
  <<: *gbray
  command: [/opt/gbray/cluster/machines/worker.sh]
  shm_size: 8gb
  depends_on: [head]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    env_file: [*services-env]
    environment: {POSTGRES_USER: mlflow}
    volumes: ["postgres:/var/lib/postgresql/data"]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: >-
      server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=1024
      -volume.max=10000 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    env_file: [*node-env]
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  bucket:
    <<: *gbray
    command: [/opt/gbray/cluster/machines/bucket.sh]
    restart: "no"
    depends_on: [s3]

  mlflow:
    <<: *gbray
    command: [/opt/gbray/cluster/machines/mlflow.sh]
    env_file: [*node-env, *services-env]
    environment: {<<: *addresses, POSTGRES_HOST: postgres}
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_started}
      bucket: {condition: service_completed_successfully}

  head:
    <<: *gbray
    build: {context: ../.., dockerfile: cluster/docker/Dockerfile}
    command: [/opt/gbray/cluster/machines/head.sh, --dashboard-host=0.0.0.0]
    shm_size: 4gb
    ports: ["127.0.0.1:8265:8265", "127.0.0.1:8000:8000"]
    volumes: ["weights:/home/gbray/.cache"]
    depends_on: [mlflow]

  cpu-worker:
    <<: *worker
    profiles: [cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  postgres:
  s3:
  weights:
