# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: paddle-digits
kind: paddlejob
code: .
command: python -m paddle.distributed.launch train.py
roles:
  worker: {replicas: 2}
resources: {cpu: 1, memory: 2Gi}
