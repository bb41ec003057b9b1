# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: tensorflow-ps
kind: tfjob
code: .
command: python train_ps.py
env:
  NO_GCE_CHECK: "true" # Keeps TensorFlow from asking whether it is in Google's cloud.
roles:
  chief: {}
  worker: {replicas: 2}
  ps:
    resources: {memory: 1Gi}
resources: {cpu: 1, memory: 2Gi}
