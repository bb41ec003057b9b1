# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: jax-digits
kind: jaxjob
code: .
command: python train.py
roles:
  worker: {replicas: 2}
resources: {cpu: 1, memory: 2Gi}
