# yaml-language-server: $schema=../../docs/job.schema.json
version: 1
name: paddle-ps
kind: paddlejob
code: .
command: python -m paddle.distributed.launch train_ps.py
roles:
  master: {replicas: 1} # The master is the parameter server.
  worker: {replicas: 2}
resources: {cpu: 1, memory: 2Gi}
run: {finish_timeout: 1s} # The parameter server never exits, so do not wait long for it.
