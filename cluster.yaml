# A cluster on AWS for `ray up`: a CPU head, and four-GPU spot workers that scale from zero.
# Run it from this directory, after `pip wheel --no-deps -w dist .`. docs/clusters.md describes the security
# group and the two instance profiles that you must create first.
cluster_name: corpusflow
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  use_internal_ips: true  # Connect to the head from inside the VPC.
auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: corpusflow
  run_options: [--ulimit nofile=65536:65536]

head_node_type: head
available_node_types:
  head:
    # The head runs the driver and no worker.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # The pinned torch is built for CUDA 13, which needs NVIDIA driver 580 or later. Ray's default AMI is
      # older, so this is AWS's latest Deep Learning Base GPU AMI.
      ImageId: &ami resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      IamInstanceProfile: {Name: corpusflow-head}
      # A group that admits only its members and your SSH. Ray's default group opens SSH to the internet.
      SecurityGroupIds: &security_groups [sg-your-own]
      BlockDeviceMappings: &disks [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g6.12xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *ami
      # Workers read and write S3 themselves, and Ray gives them no profile by default.
      IamInstanceProfile: {Name: corpusflow-worker}
      SecurityGroupIds: *security_groups
      BlockDeviceMappings: *disks

file_mounts:
  ~/corpusflow: ./dist
  ~/constraints.txt: ./constraints.txt
setup_commands:
  - pip install --constraint ~/constraints.txt "$(ls ~/corpusflow/corpusflow-*.whl)[cluster]"

head_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
