# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: spark-digits
kind: sparkjob
code: .
spark: {application: train.py}
roles:
  executor: {replicas: 2}
