# A RayJob with most of what one can hold, written as Oarlock writes it back.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: groups}
spec:
  entrypoint: python train.py --epochs 3
  entrypointNumCpus: 0.5
  entrypointResources: '{"licence": 1.0}'
  runtimeEnvYAML: |
    pip:
    - a==1.0
    env_vars:
      A: '1'
  metadata: {team: vision}
  jobId: first
  submissionMode: HTTPMode
  backoffLimit: 2
  activeDeadlineSeconds: 600
  preRunningDeadlineSeconds: 300
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 30
  rayClusterSpec:
    rayVersion: 2.52.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 5, env: [{name: A, value: b}]}
    headGroupSpec:
      serviceType: NodePort
      headService: {metadata: {name: head}, spec: {ports: [{name: serve, port: 8000}]}}
      rayStartParams: {num-cpus: "2", port: "6380", resources: '"{\"licence\": 2}"'}
      template:
        spec:
          containers:
          - name: ray-head
            image: example.org/ray:2.52.0
            ports: [{name: gcs, containerPort: 6380}]
            resources: {requests: {cpu: "1", memory: 2Gi}, limits: {cpu: "2", memory: 2Gi}}
          - {name: logs, image: example.org/logs:1}
    workerGroupSpecs:
    - groupName: CPU_pool
      replicas: 2
      minReplicas: 1
      maxReplicas: 5
      idleTimeoutSeconds: 30
      rayStartParams: {labels: zone=$ZONE}
      template:
        spec:
          containers: [{name: ray-worker, image: example.org/ray:2.52.0, command: [pip, install, a]}]
    - groupName: tpus
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      numOfHosts: 4
      rayStartParams: {}
      template:
        spec:
          nodeSelector: {pool: tpu}
          containers: [{name: ray-worker, image: example.org/ray-tpu:2.52.0}]
