# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: ray-digits
kind: rayjob
code: .
command: python train.py
roles:
  head: {}
  worker: {replicas: 1}
