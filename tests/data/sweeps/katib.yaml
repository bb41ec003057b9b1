apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: tune}
spec:
  objective: {type: maximize, objectiveMetricName: Validation-accuracy, goal: 0.99}
  algorithm: {algorithmName: grid}
  maxFailedTrialCount: 2
  parameters:
    - {name: size, parameterType: int, feasibleSpace: {min: "2", max: "4", step: "2"}}
    - {name: opt, parameterType: categorical, feasibleSpace: {list: [plain, "a b; $(HOME)"]}}
  trialTemplate:
    primaryContainerName: train
    trialParameters:
      - {name: layers, reference: size}
      - {name: optimizer, reference: opt}
      - {name: trial, reference: "${trialSpec.Name}"}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: train
                image: example.org/train:1
                command: [sh, -c]
                args:
                  - printf '%s|' ${trialParameters.trial} ${trialParameters.optimizer} {{kept}}; echo; echo Validation-accuracy = 0.${trialParameters.layers}
