# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: pytorch-elastic
kind: pytorchjob
code: .
command: torchrun train.py
roles:
  worker: {replicas: 3}
resources: {cpu: 1, memory: 2Gi}
elastic:
  min_replicas: 2
  max_replicas: 3
  # Once it has min_replicas workers, torchrun waits this many seconds for more. Its default is 30.
  rdzv_conf: {last_call_timeout: 5}
