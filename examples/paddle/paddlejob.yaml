# This is a Kubeflow manifest. Submit it with its code: oarlock submit -f paddlejob.yaml --code .
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: paddle-manifest
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: paddle
              image: paddlepaddle/paddle:3.3.1
              command: [python, -m, paddle.distributed.launch]
              args: ["--nnodes=$(PADDLE_NNODES)", train.py]
              resources:
                limits: {cpu: 1, memory: 2Gi}
