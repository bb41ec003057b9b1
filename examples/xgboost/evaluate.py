"""Score a saved model on the rows that train.py holds out."""

import json
import os
from pathlib import Path

import xgboost
from sklearn import metrics
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

_, x, _, y = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
chances = xgboost.Booster(model_file=os.environ["MODEL_PATH"]).inplace_predict(x)
results = {
    "accuracy": metrics.accuracy_score(y, chances > 0.5),
    "auc": metrics.roc_auc_score(y, chances),
    "log_loss": metrics.log_loss(y, chances),
    "rows": len(y),
}
Path(os.environ["METRICS_PATH"]).write_text(json.dumps(results))
