program: train.py
name: First try
method: grid
metric: {name: val_loss, goal: minimize}
parameters:
  lr: {values: [0.1, 1e-3]}
  augment: {value: true}
  net:
    parameters:
      depth: {min: 2, max: 3}
