# A Python application whose executors come and go, under Volcano.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: sessions}
spec:
  type: Python
  pythonVersion: "3"
  sparkVersion: 4.0.0
  image: example.org/sessions:1
  mainApplicationFile: local:///app/sessions.py
  batchScheduler: volcano
  dynamicAllocation: {enabled: true, initialExecutors: 3, minExecutors: 2, maxExecutors: 8}
  driver: {memory: 600m, securityContext: {runAsUser: 1234}}
  executor: {memory: 600m}
