# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: volcano-digits
kind: volcanojob
code: .
command: python train.py
volcano:
  plugins:
    pytorch: [--master=lead, --worker=others]
roles:
  lead: {replicas: 1}
  others: {replicas: 1}
resources: {cpu: 1, memory: 2Gi}
