"""Checkpoints."""

from oarlock.core.failures.kind import Kind
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "not-the-weights",
        Cause.ERROR,
        "invalid load key v|unsupported operand 118|headertoolarge|header too large",
        "The file is probably a Git LFS pointer or a corrupt download, not the weights. Run git lfs pull, or "
        "download it again.",
    ),
    Kind(
        "corrupt-checkpoint",
        Cause.ERROR,
        "pytorchstreamreader failed|failed finding central directory|error while deserializing header|"
        "pickle data was truncated|invalid load key|unexpected eof expected * more bytes|truncated file eof|"
        "file signature not found|invalid magic number corrupt",
        "The checkpoint is incomplete or corrupt. Use an earlier one, or download it again. Save from one rank, to "
        "a temporary name, and then rename it.",
    ),
    Kind(
        "weights-only",
        Cause.ERROR,
        "weights only load failed|weightsunpickler error",
        "PyTorch 2.6 loads only weights by default. If you trust the file, pass weights_only=False, or list its "
        "classes with add_safe_globals.",
    ),
    Kind(
        "wrapped-keys",
        Cause.ERROR,
        "unexpected key * in state dict module|missing key * in state dict module|in state dict orig mod",
        "The keys differ by the prefix that DDP or torch.compile adds. Save model.module.state_dict(), or strip "
        'the "module." or "_orig_mod." prefix.',
    ),
    Kind(
        "checkpoint-shapes",
        Cause.ERROR,
        "copying a param with shape|trying to set a tensor of shape",
        "The model's config differs from the checkpoint's. Build it with the same sizes, or leave those layers out "
        "of what you load.",
    ),
    Kind(
        "checkpoint-keys",
        Cause.ERROR,
        "error s in loading state dict|missing key in checkpoint state dict|not found in checkpoint",
        "The checkpoint is of another model or version. Compare its keys with the model's, and use strict=False "
        "only if the difference is meant.",
    ),
    Kind(
        "optimizer-state",
        Cause.ERROR,
        "loaded state dict contains a parameter group|loaded state dict has a different number of parameter groups",
        "The trained parameters differ from the checkpoint's. Resume with the same model and optimizer, or load "
        "only the weights.",
    ),
    Kind(
        "checkpoint-world-size",
        Cause.ERROR,
        "used a dp world size of|loading a checkpoint for mp",
        "Resume with the world size that saved the checkpoint (--workers, --nproc-per-node), or convert it, as to "
        "DeepSpeed's universal format.",
    ),
    Kind(
        "checkpoint-device",
        Cause.ERROR,
        "attempting to deserialize object on * device",
        'The checkpoint was saved on a GPU that this replica lacks. Pass map_location="cpu" to torch.load, or ask '
        "for --gpus.",
    ),
    Kind(
        "no-checkpoint",
        Cause.MISSING_FILE,
        "no valid checkpoint found|can't find a valid checkpoint|checkpoint file not found",
        "Resume only if a checkpoint exists. Save in $OARLOCK_OUTPUT_DIR, which a cluster keeps between attempts "
        "only with --storage.",
    ),
    Kind(
        "model-folder",
        Cause.MISSING_FILE,
        "repo id must be in the form|repo id must use alphanumeric|does not appear to have a file named|"
        "no file named * found in directory|can't load tokenizer for|incorrect path or model id|"
        "should have a model type key in its config",
        "Check that the model's path exists in the replica and holds all its files. --data mounts a claim, and "
        "--code leaves out what git ignores.",
    ),
    Kind(
        "shared-tensors",
        Cause.ERROR,
        "some tensors share memory|contain shared tensors",
        "safetensors cannot hold tied weights. Save with save_model, or set save_safetensors=False.",
    ),
    Kind(
        "pickled-class",
        Cause.ERROR,
        "can't get attribute * on module",
        "The pickle needs its class, importable under the same name and version. Save a state_dict in place of the "
        "whole model.",
    ),
    Kind(
        "meta-tensor",
        Cause.ERROR,
        "cannot copy out of meta tensor|is on the meta device",
        "Some weights were never loaded. Check the checkpoint and device_map, or call to_empty() and load them "
        "before moving the model.",
    ),
)
