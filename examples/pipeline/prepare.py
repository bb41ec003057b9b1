"""Split the breast cancer data into three files: to train on, to compare settings on, and to test the winner on."""

import sys
from pathlib import Path

import numpy
from sklearn.datasets import load_breast_cancer

x, y = load_breast_cancer(return_X_y=True)
rows = numpy.random.default_rng(0).permutation(len(y))
for name, share in zip(("train", "valid", "test"), numpy.split(rows, [340, 455]), strict=True):
    numpy.savez(Path(sys.argv[1], f"{name}.npz"), x=x[share], y=y[share])
    print(f"{name}.npz has {len(share)} rows")
