# An annotate job on KubeRay, which creates a cluster for it and deletes that when it ends.
# See docs/clusters.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corpusflow
  # For credentials without keys, bind this account to a cloud identity. On EKS:
  # annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::ACCOUNT:role/corpusflow"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: corpusflow-job}
data:
  job.yaml: |
    kind: annotate
    model: ja
    input: {paths: [s3://my-bucket/corpus/]}
    output: {path: s3://my-bucket/segmented}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: corpusflow}
spec:
  # KubeRay reruns a job after any non-zero status, so rejected rows must not exit with 3.
  entrypoint: python -m corpusflow drive 0.1.0 /job/job.yaml --allow-rejected
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # A retry resumes from the committed parts.
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: corpusflow
          containers:
            - name: head
              image: &image registry.example/corpusflow:0.1.0  # Ray's GPU image, with corpusflow installed
              # If this Secret exists, its keys (such as AWS_ACCESS_KEY_ID) become environment variables.
              envFrom: &credentials [{secretRef: {name: corpusflow-credentials, optional: true}}]
              resources: {limits: {cpu: 4, memory: 16Gi}}
              volumeMounts: [{name: job, mountPath: /job}]
          volumes: [{name: job, configMap: {name: corpusflow-job}}]
    workerGroupSpecs:
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: corpusflow
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources: {limits: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}}
