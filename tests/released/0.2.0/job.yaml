version: 1
name: trained
kind: pytorchjob
command: sh train.sh
labels:
  team: a
code: /oarlock/code
roles:
  master:
    replicas: 1
  worker:
    replicas: 1
