# A TrainJob of Kubeflow Trainer. It has no field for code, so: oarlock submit -f trainjob.yaml --code .
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: trainjob-digits
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    command: [torchrun, train.py]
    resourcesPerNode:
      limits: {cpu: 1, memory: 2Gi}
