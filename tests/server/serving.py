"""The tests of the server's models, services and notebooks share what they start."""

from pathlib import Path

from oarlock import Service
from tests.serving import replica
from tests.support import PATIENCE

MARKUP = "<img src=x onerror=alert(1)>"
TRAIN = """
import json, os, sys
import numpy, xgboost

folder = os.path.join(os.environ["OARLOCK_OUTPUT_DIR"], "model")
os.mkdir(folder)
rows = xgboost.DMatrix(numpy.array([[0, 0], [1, 1]] * 5), label=[3, 7] * 5)
xgboost.train({"eta": 1, "lambda": 0, "nthread": 1}, rows, 1).save_model(os.path.join(folder, "model.ubj"))
with open(os.path.join(folder, "description.json"), "w") as file:
    json.dump({"id": "abc", "model_type": "xgboost"}, file)
print("loss=0.25")
"""
"""Its model predicts 3 for [0, 0] and 7 for [1, 1]."""
_QUICK_LAB = """
import http.server, os

print("http://127.0.0.1/lab?token=" + os.environ["JUPYTER_TOKEN"])
print("JUPYTER_TOKEN=" + os.environ["JUPYTER_TOKEN"], flush=True)
address = os.environ["OARLOCK_HOST"], int(os.environ["PORT"])
http.server.ThreadingHTTPServer(address, http.server.SimpleHTTPRequestHandler).serve_forever()
"""


def quick_lab_variables():
    """With these, a local notebook runs a file server that prints its token, which starts faster than JupyterLab."""
    Path("quick").mkdir(exist_ok=True)
    Path("quick/jupyterlab.py").write_text(_QUICK_LAB)
    return {"PYTHONPATH": str(Path("quick").absolute())}


def start_quick_lab(local, name="lab", **fields):
    local.client.notebooks.start(Service(name=name, job=replica(local, env=quick_lab_variables()), **fields))
    return local.client.notebooks.wait(name, timeout=PATIENCE)
