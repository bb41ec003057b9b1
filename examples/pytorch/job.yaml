# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: pytorch-digits
kind: pytorchjob
code: .
command: python train.py
roles:
  master: {replicas: 1}
  worker: {replicas: 2}
resources: {cpu: 1, memory: 2Gi}
run: {retry: 1}
