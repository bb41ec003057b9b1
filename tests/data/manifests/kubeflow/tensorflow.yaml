# Every role of a TFJob, with a claim, a port of its own and a policy for each.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: flowers, namespace: vision, labels: {team: vision}}
spec:
  enableDynamicWorker: true
  runPolicy: {cleanPodPolicy: Running, ttlSecondsAfterFinished: 600}
  tfReplicaSpecs:
    Chief:
      template:
        metadata: {annotations: {sidecar.istio.io/inject: "false"}}
        spec:
          volumes: [{name: photos, persistentVolumeClaim: {claimName: photos}}]
          containers:
            - name: tensorflow
              image: example.org/flowers:3
              command: [python, fit.py, --from=/photos]
              volumeMounts: [{name: photos, mountPath: /photos, readOnly: true}]
              ports: [{name: tfjob-port, containerPort: 4000}]
    Worker:
      replicas: 3
      restartPolicy: ExitCode
      template:
        spec:
          containers:
            - name: tensorflow
              image: example.org/flowers:3
              command: [python, fit.py]
              resources: {limits: {nvidia.com/gpu: 1}}
    ps:
      replicas: 2
      restartPolicy: OnFailure
      template: {spec: {containers: [{name: tensorflow, image: "example.org/flowers:3"}]}}
    Evaluator:
      template: {spec: {containers: [{name: tensorflow, image: "example.org/judge:1", args: [--every=60]}]}}
