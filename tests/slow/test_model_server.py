"""Each format is made by its own library, served by the real bundle, and queried by Triton's client."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from oarlock.runtime.model_server.errors import ModelError, RequestError
from oarlock.runtime.model_server.loaders import load_model
from oarlock.runtime.model_server.model import Batching
from oarlock.runtime.model_server.tensors import as_tensor
from tests.manual import blocks
from tests.model_servers import ModelServer, body, outputs, tensor
from tests.support import need_module, write_files

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(300, 4)).astype("f4")
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0.5)
TEXTS = ["a good film", "bad"]


@pytest.fixture(autouse=True)
def restore_what_loaders_change(monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def library(name):
    need_module(name.partition(".")[0])
    return pytest.importorskip(name)


def strings(values):
    return np.array([each.encode() for each in values], object)


def assert_same(got, expected):
    expected = np.asarray(expected)
    assert got.shape == expected.shape
    if expected.dtype.kind in "OU":
        assert [each.decode() if isinstance(each, bytes) else each for each in got] == expected.tolist()
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


def check_served(server, inputs, expected):
    """Compare the answers, in binary and in JSON, with what is expected. Return the model's metadata."""
    http, utilities = library("tritonclient.http"), library("tritonclient.utils")
    with http.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        assert client.is_server_ready() and client.is_model_ready("m")
        for binary in (True, False):
            sent = [
                http.InferInput(name, each.shape, utilities.np_to_triton_dtype(each.dtype)).set_data_from_numpy(
                    each, binary
                )
                for name, each in inputs.items()
            ]
            wanted = None if binary else [http.InferRequestedOutput(name, binary_data=False) for name in expected]
            result = client.infer("m", sent, outputs=wanted)
            assert {"data" in each for each in result.get_response()["outputs"]} == {not binary}
            for name, values in expected.items():
                assert_same(result.as_numpy(name), values)
        metadata = client.get_model_metadata("m")
    return {each["name"]: (each["datatype"], each["shape"]) for each in metadata["inputs"] + metadata["outputs"]}


def predict(path, **inputs):
    """Load a model in this process, which spares a variant of a format the seconds that its import takes."""
    model = load_model(Path(path), None, None)
    model.check(inputs)
    return {name: as_tensor(name, value) for name, value in model.predict(inputs).items()}


def test_xgboost():
    model = library("xgboost").XGBClassifier(n_estimators=40, early_stopping_rounds=1, n_jobs=1)
    model.fit(X, Y, eval_set=[(X, np.roll(Y, 1))], verbose=False).save_model("model.json")
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    rows = np.where(X > 1.5, np.nan, X)
    expected = model.predict_proba(rows)
    with ModelServer(".", model=Path("model.json").rename("MODEL.JSON")) as server:
        described = check_served(server, {"input": rows}, {"output": expected})
        assert described == {"input": ("FP32", [-1, 4]), "output": ("FP32", [-1, 3])}
        refused = server.ask(body(tensor("input", [1, 2, 3], [1, 3])))
        assert refused.status == 400 and "'input' has the shape [1, 3]" in refused.json["error"]
        with ThreadPoolExecutor(16) as pool:
            answers = pool.map(server.ask, (body(tensor("input", row.tolist(), [1, 4])) for row in rows))
        assert_same(np.array([outputs(each)["output"] for each in answers]), expected)


@pytest.mark.filterwarnings("ignore:.*gblinear")
@pytest.mark.parametrize("kind", ["gbtree", "gblinear"])
def test_xgboost_boosters(kind):
    xgboost = library("xgboost")
    data = xgboost.DMatrix(X, Y, feature_names=list("abcd"))
    booster = xgboost.train({"booster": kind, "nthread": 1}, data, 3)
    booster.save_model("model.ubj")
    Path("model.pkl").write_bytes(pickle.dumps(booster))
    for file in ("model.ubj", "model.pkl"):
        assert_same(predict(file, input=X)["output"], booster.predict(data))


def test_lightgbm():
    lightgbm = library("lightgbm")
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y > 0), 5)
    booster.save_model("model.txt")
    with ModelServer(".", model=".") as server:
        described = check_served(server, {"input": X}, {"output": booster.predict(X)})
    assert described == {"input": ("FP64", [-1, 4]), "output": ("FP64", [-1])}
    Path("windows.txt").write_text(booster.model_to_string(), newline="\r\n")
    assert_same(predict("windows.txt", input=X)["output"], booster.predict(X))


def test_sklearn_as_mlflow_logs_it():
    model = library("sklearn.ensemble").RandomForestClassifier(3).fit(X, np.array(["low", "mid", "high"])[Y])
    write_files("logged", {"MLmodel": "flavors:\n  sklearn:\n    pickled_model: model.skops\n"})
    library("skops.io").dump(model, "logged/model.skops")
    with ModelServer(".", model="logged") as server:
        expected = {"predict": model.predict(X), "predict_proba": model.predict_proba(X)}
        described = check_served(server, {"input": X}, expected)
    assert (described["predict"], described["predict_proba"]) == (("BYTES", [-1]), ("FP64", [-1, 3]))


def test_sklearn_pipelines_take_columns_and_text():
    make_pipeline, linear = library("sklearn.pipeline").make_pipeline, library("sklearn.linear_model").Ridge
    frame = library("pandas").DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue", "grey"])[Y]})
    encoder = (library("sklearn.preprocessing").OneHotEncoder(), ["colour"])
    columns = library("sklearn.compose").make_column_transformer(encoder, remainder="passthrough")
    model = make_pipeline(columns, linear()).fit(frame, X[:, 1])
    library("joblib").dump(model, "columns.joblib", compress=3)
    got = predict("columns.joblib", colour=strings(frame["colour"]), size=X[:, 0])
    assert_same(got["predict"], model.predict(frame))
    with pytest.raises(RequestError, match="'colour' has 1 rows, but 'size' has 300"):
        predict("columns.joblib", colour=strings(["red"]), size=X[:, 0])
    model = make_pipeline(library("sklearn.feature_extraction.text").TfidfVectorizer(), linear()).fit(TEXTS, [1, 0])
    Path("text.pkl").write_bytes(pickle.dumps(model))
    assert_same(predict("text.pkl", input=strings(TEXTS))["predict"], model.predict(TEXTS))


GRAPH = """
<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]>
graph (float[N, 4] x, int64[N] ids, string[N] tag) => (float[N, 4] y, float[N] picked, string[N] same,
                                                       seq(map(int64, float)) classes) {
    table = Constant <value = float[3] {0.5, 1.5, 2.5}> ()
    y = Softmax(x)
    picked = Gather(table, ids)
    same = Identity(tag)
    classes = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1, 2, 3]> (y)
}
"""


def test_onnx():
    library("onnx").save(library("onnx.parser").parse_model(GRAPH), "model.onnx")
    session = library("onnxruntime").InferenceSession("model.onnx")
    y, picked, same = session.run(["y", "picked", "same"], {"x": X[:2], "ids": Y[:2], "tag": np.array(["é", "b"])})
    with ModelServer(".", model="model.onnx", max_batch=8) as server:
        inputs = {"x": X[:2], "ids": Y[:2], "tag": strings("éb")}
        described = check_served(server, inputs, {"y": y, "picked": picked, "same": same, "classes": y})
        assert (described["x"], described["tag"]) == (("FP32", [-1, 4]), ("BYTES", [-1]))
        others = tensor("x", [1, 2, 3, 4], [1, 4]), tensor("tag", ["a"], datatype="BYTES")
        refused = server.ask(body(tensor("ids", [9], datatype="INT64"), *others))
        assert refused.status == 400 and "'ids'" in refused.json["error"]
        assert server.log.splitlines()[-1].endswith("in batches of up to 8 rows.")


def test_exported_pytorch():
    torch = library("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.table = torch.nn.Linear(4, 2), torch.nn.Embedding(3, 2)

        def forward(self, x, scale, *, ids):
            logits = self.linear(x) * scale + self.table(ids)
            return {"logits": logits, "best": logits.argmax(1)}

    net, x, ids, rows = Net(), torch.from_numpy(X), torch.from_numpy(Y), {0: torch.export.Dim("rows")}
    sizes = {"x": rows, "scale": None, "ids": rows}
    torch.export.save(torch.export.export(net, (x[:2], 3), {"ids": ids[:2]}, dynamic_shapes=sizes), "model.pt2")
    with ModelServer(".", model="model.pt2") as server:
        expected = {name: each.detach().numpy() for name, each in net(x, 3, ids=ids).items()}
        described = check_served(server, {"ids": Y, "x": X}, expected)
        assert list(described.values()) == [("FP32", [-1, 4]), ("INT64", [-1]), ("FP32", [-1, 2]), ("INT64", [-1])]
        row = tensor("x", [1, 2, 3, 4], [1, 4])
        statuses = [server.ask(body(row, tensor("ids", each, datatype="INT64"))).status for each in ([1], [9])]
        assert statuses == [200, 400]
        assert server.log.splitlines()[-1].endswith("one request at a time.")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_other_files_of_pytorch():
    torch = library("torch")
    net = torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.Dropout())
    torch.save(net, "module.pth")
    torch.jit.script(net).save("script.pt")
    torch.export.save(torch.export.export(net.eval(), (torch.from_numpy(X),)), "fixed.pt2")
    for file in ("module.pth", "script.pt", "fixed.pt2"):
        assert_same(predict(file, input=X)["output"], net(torch.from_numpy(X)).detach().numpy())
        with pytest.raises(RequestError, match=r"'input'.* shape"):
            predict(file, input=X[:, :3].copy())
    assert load_model(Path("fixed.pt2"), None, None).batching is Batching.NEVER
    torch.save(net.state_dict(), "weights.pt")
    with pytest.raises(ModelError, match=r"state_dict.*torch\.export\.save.*--handler"):
        predict("weights.pt")


def tiny_pipeline(task, architecture, tokenizer_folder="model"):
    """Save a model with random weights in the folder `model`, and return the library's own pipeline for it."""
    transformers = library("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film"]
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(words)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 12}
    kind = getattr(transformers, architecture)
    transformers.set_seed(0)
    model = kind(kind.config_class(vocab_size=len(words), initializer_range=1.0, **sizes)).eval()
    model.save_pretrained("model")
    tokenizer.save_pretrained(tokenizer_folder)
    return transformers.pipeline(task, model=model, tokenizer=tokenizer, device=-1)


def test_hugging_face_as_mlflow_logs_it():
    results = tiny_pipeline("text-classification", "BertForSequenceClassification", "components/tokenizer")(TEXTS)
    Path("MLmodel").write_text("flavors:\n  transformers:\n    model_binary: model\n")
    with ModelServer(".", model=".") as server:
        expected = {name: [each[name] for each in results] for name in ("label", "score")}
        assert check_served(server, {"text": strings(TEXTS)}, expected)["text"] == ("BYTES", [-1])
        for text, words in (("a " * 20, "22 tokens at index 1"), ("a " * 1000, "2000 characters")):
            refused = server.ask(body(tensor("text", ["a", text], datatype="BYTES")))
            assert refused.status == 400 and words in refused.json["error"]


def test_the_other_tasks_of_hugging_face():
    pipeline = tiny_pipeline("feature-extraction", "BertModel")
    assert_same(predict("model", text=strings(TEXTS))["embedding"], [np.mean(each[0], 0) for each in pipeline(TEXTS)])
    pipeline = tiny_pipeline("fill-mask", "BertForMaskedLM")
    assert json.loads(predict("model", text=strings(["a [MASK]"]))["candidates"][0]) == pipeline("a [MASK]")
    with pytest.raises(RequestError, match="MASK"):
        predict("model", text=strings(["a"]))
    pipeline = tiny_pipeline("token-classification", "BertForTokenClassification")
    entities = json.loads(predict("model", text=strings(TEXTS))["entities"][0])
    assert entities == pipeline(TEXTS[0], aggregation_strategy="simple") != []
    pipeline = tiny_pipeline("text-generation", "GPT2LMHeadModel")
    library("transformers").set_seed(1)
    (expected,) = pipeline("a good", max_new_tokens=9)
    model = load_model(Path("model"), None, None)
    library("transformers").set_seed(1)
    assert model.predict({"text": strings(["a good"])}) == {"generated_text": [expected["generated_text"]]}


def test_code_in_a_hugging_face_folder_is_not_run():
    tiny_pipeline("feature-extraction", "BertModel")
    own = {"model_type": "own", "architectures": ["OwnModel"], "auto_map": {"AutoConfig": "own.Config"}}
    write_files("model", {"config.json": json.dumps(own), "own.py": "open('ran', 'w')"})
    with pytest.raises(ValueError, match="custom code"):
        predict("model")
    assert not Path("ran").exists()


def test_the_handler_and_the_client_of_the_manual(capsys):
    library("tritonclient")
    handler, client = blocks("python", "docs/model-server.md")
    write_files(".", {"predict.py": handler})
    np.save("weights.npy", [1.0, 2.0])
    with ModelServer(".", name="api", model="weights.npy", handler="predict.py") as server:
        exec(client.replace("8000", str(server.port)), {})
    assert capsys.readouterr().out == "[11.]\n"


@pytest.mark.parametrize(("file", "needs"), [("a.ubj", "xgboost"), ("a.onnx", "onnxruntime")])
def test_a_damaged_model_ends_the_server_with_a_sentence(file, needs):
    need_module(needs)
    Path(file).write_text("{damaged")
    with ModelServer(".", model=file) as server:
        assert server.last_words().startswith(f"The model could not be loaded from {file}: ")
