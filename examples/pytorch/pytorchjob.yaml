# Kubeflow's format. Submit it with its code: oarlock submit -f pytorchjob.yaml --code .
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pytorch-manifest
spec:
  pytorchReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:latest # A cluster also needs scikit-learn in it, or --requirements.
              command: [python, train.py]
    Worker:
      replicas: 1
      template: *pod
