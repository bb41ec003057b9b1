# This is a Kubeflow manifest. Submit it with its code: oarlock submit -f pytorchjob.yaml --code .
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
              image: pytorch/pytorch:latest # In a cluster, add scikit-learn to the image or use --requirements.
              command: [python, train.py]
    Worker:
      replicas: 1
      template: *pod
