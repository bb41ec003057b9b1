# Workers that run their image's own command, and must all succeed.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: shards}
spec:
  successPolicy: AllWorkers
  runPolicy: {activeDeadlineSeconds: 3600, backoffLimit: 4}
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template: {spec: {containers: [{name: tensorflow, image: "example.org/shards:1", imagePullPolicy: Never}]}}
