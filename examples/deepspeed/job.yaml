# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: deepspeed-digits
kind: deepspeedjob
code: .
command: deepspeed train.py
roles:
  launcher: {}
  worker: {replicas: 2}
resources: {cpu: 1, memory: 2Gi}
