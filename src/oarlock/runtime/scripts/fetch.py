"""Stand in for the image of a TrainJob's initializer where no image runs: `fetch.py FOLDER`.

It fills the folder from STORAGE_URI, and reads the same variables as Kubeflow's images do. OARLOCK_FETCH says whether
that is a dataset or a model. This runs under the job's own Python.
"""

import fnmatch
import importlib
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

MODEL_FILES = ["*.json", "*.safetensors", "*.model", "*.txt", "*.gguf"]
OTHER_WEIGHTS = "*.msgpack,*.h5,*.bin,*.pt,*.pth"


def from_hub(source: str, folder: Path, is_model: bool, ignored: "list[str]") -> None:
    importlib.import_module("huggingface_hub").snapshot_download(
        "/".join(source.split("/")[:2]),
        repo_type="model" if is_model else "dataset",
        local_dir=folder,
        allow_patterns=MODEL_FILES if is_model else None,
        ignore_patterns=ignored,
        token=os.environ.get("ACCESS_TOKEN"),
    )


def from_s3(source: str, folder: Path, is_model: bool, ignored: "list[str]") -> None:
    bucket, _, prefix = source.partition("/")
    storage = importlib.import_module("boto3").resource(
        "s3",
        endpoint_url=os.environ.get("ENDPOINT"),
        region_name=os.environ.get("REGION"),
        aws_access_key_id=os.environ.get("ACCESS_KEY_ID"),
        aws_secret_access_key=os.environ.get("SECRET_ACCESS_KEY"),
    )
    for item in storage.Bucket(bucket).objects.filter(Prefix=prefix):
        name = item.key[len(prefix) :].lstrip("/") or Path(item.key).name
        if item.key.endswith("/") or ".." in Path(name).parts or any(fnmatch.fnmatch(item.key, p) for p in ignored):
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        item.Object().download_file(str(folder / name))


def main(folder: Path) -> None:
    uri, what = urlsplit(os.environ.get("STORAGE_URI", "")), os.environ["OARLOCK_FETCH"]
    if not (fetch := {"hf": from_hub, "s3": from_s3}.get(uri.scheme)):
        sys.exit(f"ValueError: the {what}'s storageUri must start with hf:// or s3:// to be fetched on this machine")
    ignored = os.environ.get("IGNORE_PATTERNS", OTHER_WEIGHTS if what == "model" else "")
    fetch(uri.netloc + uri.path, folder, what == "model", [each.strip() for each in ignored.split(",") if each])
    print(f"oarlock: the {what} is in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
