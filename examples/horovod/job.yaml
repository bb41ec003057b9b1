# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: horovod-clusters
kind: horovodjob
code: .
command: horovodrun python train.py
roles:
  launcher: {}
  worker: {replicas: 2}
resources: {cpu: 1, memory: 1Gi}
