"""Serve an XGBoost model with kserve's ModelServer, on loopback only. It reads the variables MODEL and PORT."""

import logging
import os

import kserve
import uvicorn
import xgboost

path, port = os.environ["MODEL"], int(os.environ["PORT"])  # kserve takes the command line for itself.


class LoopbackConfig(uvicorn.Config):
    """kserve has no option for the address."""

    def __init__(self, *args, **options):
        super().__init__(*args, **{**options, "host": "127.0.0.1", "access_log": False})


class Model(kserve.Model):
    def __init__(self):
        super().__init__("m")
        self.booster = xgboost.Booster({"nthread": 1}, model_file=path)
        self.ready = True

    async def predict(self, request, headers=None):
        result = self.booster.inplace_predict(request.inputs[0].as_numpy(), validate_features=False)
        output = kserve.InferOutput("output", list(result.shape), "FP32", data=result.tolist())
        return kserve.InferResponse(request.id or "1", self.name, [output])


uvicorn.Config = LoopbackConfig
logging.disable(logging.INFO)  # Otherwise kserve logs two timings for each request.
kserve.ModelServer(http_port=port, enable_grpc=False, enable_latency_logging=False).start([Model()])
