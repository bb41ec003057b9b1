version: 1
name: chain
steps:
  tune:
    kind: job
    command: echo loss={{x}}; echo {{x}} > "$OARLOCK_OUTPUT_DIR/model"
    sweep: {parameters: {x: "1,2"}, minimize: loss}
  keep: {needs: [tune], register: {model_name: kept, model_job: tune, model_path: model, alias: champion}}
