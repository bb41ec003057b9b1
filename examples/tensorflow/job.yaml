# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: tensorflow-digits
kind: tfjob
code: .
command: python train.py
env:
  NO_GCE_CHECK: "true" # Keeps TensorFlow from asking whether it is in Google's cloud.
roles:
  worker: {replicas: 2}
resources: {cpu: 1, memory: 2Gi}
