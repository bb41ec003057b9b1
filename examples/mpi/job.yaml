# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: mpi-digits
kind: mpijob
code: .
command: mpirun python -m mpi4py train.py
roles:
  launcher: {}
  worker: {replicas: 3}
resources: {cpu: 1, memory: 1Gi}
