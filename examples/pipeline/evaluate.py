"""Score a saved model on rows that neither its training nor the sweep has seen."""

import json
import os
from pathlib import Path

import numpy
import xgboost

test = numpy.load(os.environ["DATASET_PATH"])
chances = xgboost.Booster(model_file=os.environ["MODEL_PATH"]).inplace_predict(test["x"])
results = {"accuracy": float(((chances > 0.5) == test["y"]).mean()), "rows": len(chances)}
Path(os.environ["METRICS_PATH"]).write_text(json.dumps(results))
