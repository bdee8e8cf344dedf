# ray up cluster/aws/cluster.yaml, then ray dashboard cluster/aws/cluster.yaml for the tunnel.
# Replace each REPLACE first. docs/cluster-setup.md says what they need.
cluster_name: gbray
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REPLACE.dkr.ecr.us-east-1.amazonaws.com/gbray:0.1.0
  container_name: gbray
  run_options: [--user=root, --env-file=/run/gbray.env, --ulimit=nofile=65536]

# The settings come from Parameter Store, so that no secret is in this file. S3 is reached through the machines' role.
initialization_commands:
  - sudo install --mode=600 --owner=ubuntu /dev/null /run/gbray.env
  - aws ssm get-parameter --region us-east-1 --name /gbray/node.env --with-decryption --query Parameter.Value --output text > /run/gbray.env
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin REPLACE.dkr.ecr.us-east-1.amazonaws.com

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      ImageId: &image ami-REPLACE
      IamInstanceProfile: {Name: gbray-head}
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: gbray-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
      # A stage whose machine is taken back goes on from its last checkpoint.
      InstanceMarketOptions: {MarketType: spot}

# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - RAY_enable_autoscaler_v2=1 ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
