# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: elastic-clusters
kind: etjob
code: .
command: horovodrun python train.py
roles:
  launcher: {}
  worker: {replicas: 2, restart_policy: OnFailure}
elastic: {min_replicas: 1, max_replicas: 4}
resources: {cpu: 1, memory: 1Gi}
