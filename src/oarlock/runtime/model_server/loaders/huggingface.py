"""Load a folder of Transformers as a pipeline that takes text. Nothing is downloaded, and none of its code is run."""

import importlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError, RequestError
from ..mlmodel import read_flavors
from ..model import Batching, Model, TensorSpec
from ..tensors import Tensors, to_text

_TASKS = {
    "ForSequenceClassification": "text-classification",
    "ForTokenClassification": "token-classification",
    "ForMaskedLM": "fill-mask",
    "ForCausalLM": "text-generation",
    "LMHeadModel": "text-generation",
    "Model": "feature-extraction",
}
"""The end of a model's class name tells its task."""
_OUTPUTS = {
    "text-classification": [TensorSpec("label", "BYTES", (-1,)), TensorSpec("score", "FP32", (-1,))],
    "token-classification": [TensorSpec("entities", "BYTES", (-1,))],
    "fill-mask": [TensorSpec("candidates", "BYTES", (-1,))],
    "text-generation": [TensorSpec("generated_text", "BYTES", (-1,))],
    "feature-extraction": [TensorSpec("embedding", "FP32", (-1, -1))],
}
_MOST_CHARACTERS_PER_TOKEN = 100
_MOST_TOKENS = 32768  # This holds for a model that states no limit.
_NEW_TOKENS = 256
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json")


def load(folder: Path) -> Model:
    task, tokenizer = _task(folder), _tokenizer_folder(folder)
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")  # These are read at import.
    torch, transformers = map(importlib.import_module, ("torch", "transformers"))
    pipeline = transformers.pipeline(
        task,
        model=str(folder),
        tokenizer=transformers.AutoTokenizer.from_pretrained(str(tokenizer), trust_remote_code=False),
        device=0 if torch.cuda.is_available() else -1,
        trust_remote_code=False,
    )
    transformers.logging.set_verbosity_error()  # Some of its warnings come with every call.
    positions = getattr(pipeline.model.config, "max_position_embeddings", None) or _MOST_TOKENS
    most_tokens = min(pipeline.tokenizer.model_max_length, positions)

    def predict(inputs: Tensors) -> dict[str, Any]:
        texts = to_text("text", inputs["text"]).tolist()
        lengths = [_count_tokens(pipeline, text, index, most_tokens) for index, text in enumerate(texts)]
        if task == "text-generation":
            rooms = (most_tokens + 1 - length for length in lengths)
            return {"generated_text": [_generate(pipeline, *each) for each in zip(texts, rooms, strict=True)]}
        try:
            return _outputs(task, pipeline, texts)
        except transformers.pipelines.PipelineException as error:
            raise RequestError(f"The model refused 'text': {error}") from None

    return Model("huggingface", predict, Batching.NEVER, [TensorSpec("text", "BYTES", (-1,))], _OUTPUTS[task])


def _count_tokens(pipeline: Any, text: str, index: int, most: int) -> int:
    takes = f"at index {index}, but the model takes from 1 to {most} tokens. Split a long text"
    if len(text) > most * _MOST_CHARACTERS_PER_TOKEN:  # Tokenizing it could take gigabytes.
        raise RequestError(f"Input 'text' has {len(text)} characters {takes}.")
    if not 0 < (count := len(pipeline.tokenizer(text)["input_ids"])) <= most:
        raise RequestError(f"Input 'text' has {count} tokens {takes}.")
    return count


def _generate(pipeline: Any, text: str, room: int) -> Any:
    """Continue the text as the model's generation settings say, but not past the model's last position."""
    wanted = pipeline.model.generation_config.max_new_tokens or _NEW_TOKENS
    return pipeline(text, max_new_tokens=min(wanted, room))[0]["generated_text"]


def _outputs(task: str, pipeline: Any, texts: list[str]) -> dict[str, Any]:
    """Run each text by itself, since padding them to one length would change their results."""
    if task == "text-classification":
        best = [pipeline(text)[0] for text in texts]
        return {"label": [each["label"] for each in best], "score": np.array([each["score"] for each in best], "f4")}
    if task == "feature-extraction":
        return {"embedding": np.array([np.mean(pipeline(text)[0], axis=0) for text in texts], "f4")}
    options = {"aggregation_strategy": "simple"} if task == "token-classification" else {}
    documents = [json.dumps(pipeline(text, **options), default=lambda number: number.item()) for text in texts]
    return {_OUTPUTS[task][0].name: documents}


def _task(folder: Path) -> str:
    config = json.loads((folder / "config.json").read_bytes())
    architecture = (config.get("architectures") or ["model of no stated architecture"])[0]
    task = next((task for ending, task in _TASKS.items() if architecture.endswith(ending)), None)
    if task is None or config.get("is_encoder_decoder"):
        served = f"Only these tasks are served: {', '.join(_OUTPUTS)}."
        raise ModelError(f"{folder} holds a {architecture}. {served} Serve it with --handler.")
    return task


def _tokenizer_folder(folder: Path) -> Path:
    logged = [folder.parent / "components/tokenizer"] if read_flavors(folder.parent) else []
    for each in (folder, *logged):
        if any((each / name).is_file() for name in _TOKENIZER_FILES):
            return each
    raise ModelError(f"{folder} has no tokenizer. Save one there with save_pretrained, or serve it with --handler.")
