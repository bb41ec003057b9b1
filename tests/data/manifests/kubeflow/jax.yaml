apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: waves}
spec:
  runPolicy: {suspend: true}
  jaxReplicaSpecs:
    Worker:
      replicas: 4
      template: {spec: {containers: [{name: jax, image: "example.org/waves:1", command: [python, fit.py]}]}}
