# A jar that is retried, with a volume and settings from a ConfigMap.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: words, namespace: text}
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  image: example.org/words:1
  imagePullPolicy: IfNotPresent
  mainClass: org.example.Words
  mainApplicationFile: local:///jars/words.jar
  arguments: [/books, "10"]
  timeToLiveSeconds: 900
  restartPolicy: {type: OnFailure, onFailureRetries: 2, onFailureRetryInterval: 7}
  sparkConfigMap: settings
  volumes: [{name: books, persistentVolumeClaim: {claimName: books}}]
  driver: &process
    cores: 1
    coreRequest: 250m
    coreLimit: "2"
    memory: 600m
    labels: {team: text}
    securityContext: {runAsUser: 1234}
    volumeMounts: [{name: books, mountPath: /books}]
  executor: *process
