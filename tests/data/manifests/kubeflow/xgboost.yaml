apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: churn}
spec:
  xgbReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
            - name: xgboost
              image: example.org/churn:2
              args: [--depth=4]
              ports: [{name: xgboostjob-port, containerPort: 4001}]
    Worker: {replicas: 2, restartPolicy: ExitCode, template: *pod}
