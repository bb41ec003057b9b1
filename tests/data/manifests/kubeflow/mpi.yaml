apiVersion: kubeflow.org/v1
kind: MPIJob
metadata: {name: ring}
spec:
  slotsPerWorker: 2
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec: {containers: [{name: mpi, image: "example.org/ring:1", command: [mpirun], args: [-np, "6", ./ring]}]}
    Worker:
      replicas: 3
      template:
        spec: {containers: [{name: mpi, image: "example.org/ring:1", resources: {limits: {cpu: 2, memory: 1Gi}}}]}
