version: 1
name: cancer
defaults:
  code: .
steps:
  prepare:
    command: python prepare.py "$OARLOCK_OUTPUT_DIR"
  tune:
    needs: [prepare]
    command: python train.py {{prepare.output}} --depth {{depth}} --eta {{eta}}
    sweep:
      parameters: {depth: 2..6, eta: "0.02..0.6:log"}
      minimize: valid-logloss
      score: last  # The model that is saved is that of the last round.
      trials: 4
      parallel: 2
      seed: 1
  test:
    needs: [prepare, tune]
    command: python evaluate.py
    evaluation:
      model_name: cancer-tuned
      model_job: tune
      model_path: model.json
      dataset_path: "{{prepare.output}}/test.npz"
      require: [accuracy>=0.9]
  keep:
    needs: [test]
    register: {alias: champion}  # This keeps the model that was tested, if it has passed.
