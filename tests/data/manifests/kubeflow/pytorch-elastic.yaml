# An elastic job that scales on a metric.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: speech}
spec:
  elasticPolicy:
    minReplicas: 2
    maxReplicas: 6
    maxRestarts: 9
    rdzvBackend: c10d
    metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 65}}}]
  pytorchReplicaSpecs:
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: pytorch
              image: example.org/speech:7
              command: [python, -m, torch.distributed.run, fit.py]
              env: [{name: CORPUS, value: small}]
              resources: {requests: {cpu: 2}}
