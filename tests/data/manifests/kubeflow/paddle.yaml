apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: clicks}
spec:
  paddleReplicaSpecs:
    Master:
      template: &pod
        spec:
          volumes: [{name: memory, emptyDir: {medium: Memory}}]
          containers:
            - name: paddle
              image: example.org/clicks:1
              command: [python]
              args: [-m, paddle.distributed.launch, fit.py]
              volumeMounts: [{name: memory, mountPath: /dev/shm}]
    Worker: {replicas: 2, template: *pod}
