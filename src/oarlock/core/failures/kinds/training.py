"""Training code."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "unused-parameters",
        Cause.ERROR,
        "expected to have finished reduction|parameters that were not used in producing",
        "Some parameters got no gradient. Freeze the unused ones, or pass find_unused_parameters=True (in "
        'Lightning, strategy="ddp_find_unused_parameters_true").',
    ),
    Kind(
        "marked-twice",
        Cause.ERROR,
        "expected to mark a variable ready only once|has been marked as ready twice",
        "Use gradient checkpointing with use_reentrant=False, or give DDP static_graph=True.",
    ),
    Kind(
        "different-models",
        Cause.ERROR,
        "ddp expects same model across all ranks|appears not to match sizes of the same param",
        "Build the same model on every rank. If a rank reports 0 parameters, look for one that came late or is out "
        "of step.",
    ),
    Kind(
        "wrapped-model",
        Cause.ERROR,
        "distributeddataparallel object has no attribute|dataparallel object has no attribute",
        "The wrapper hides the model's attributes. Reach them through model.module.",
    ),
    Kind(
        "no-process-group",
        Cause.ERROR,
        "default process group has not been initialized",
        "Call torch.distributed.init_process_group first, or leave out what needs it, such as SyncBatchNorm and "
        "DistributedSampler.",
    ),
    Kind(
        "process-group-twice",
        Cause.ERROR,
        "initialize the default process group twice",
        "Call init_process_group once, or only if not torch.distributed.is_initialized(). Trainers call it for you.",
    ),
    Kind(
        "no-rank-variables",
        Cause.ERROR,
        "environment variable * expected but not set|keyerror rank|keyerror local rank|keyerror world size|"
        "keyerror master addr|keyerror master port",
        "Submit it as a pytorchjob and start it with torchrun, which sets RANK, LOCAL_RANK and WORLD_SIZE.",
        regex=r"expected, but|KeyError: '[A-Z_]+'",
    ),
    Kind(
        "lightning-devices",
        Cause.ERROR,
        "you requested gpu * your machine only has|you requested gpus * your machine only has",
        "Make Lightning's devices match --gpus, which counts the GPUs of one replica.",
    ),
    Kind(
        "lightning-world-size",
        Cause.ERROR,
        "in lightning but the * does not match|you set devices * does not match|you set num nodes * does not match",
        "Make Lightning's devices equal --nproc-per-node, and its num_nodes equal --workers.",
    ),
    Kind(
        "monitored-metric",
        Cause.ERROR,
        "conditioned on metric * not available|could not find the monitored key|metric for best model * not found",
        "Monitor a name that is really logged, and make sure that validation runs.",
    ),
    Kind(
        "no-loss",
        Cause.ERROR,
        "model did not return a loss",
        'Give the model labels: name the column "labels", or use a data collator that makes them.',
    ),
    Kind(
        "device-map",
        Cause.ERROR,
        "loaded with device map auto in any distributed mode|zero 3 is not compatible with * device map|"
        "precision on a different device than the one",
        'Leave out device_map="auto" when each rank has a GPU of its own, or run a single process.',
    ),
    Kind(
        "deepspeed-batch-size",
        Cause.ERROR,
        "check batch related parameters|deepspeed config values that mismatch",
        "Make DeepSpeed's config agree: train_batch_size is the micro batch, times the accumulation steps, times "
        'the world size. With Trainer, use "auto".',
    ),
    Kind(
        "two-devices",
        Cause.ERROR,
        "to be on the same device|input type torch floattensor and weight type torch cuda|"
        "input type torch cuda * weight type torch floattensor|on the same device as the indexed tensor|"
        "can't convert cuda * tensor to numpy|no backend type associated with device type cpu|"
        "tensors must be cuda and dense",
        "Move the model and every tensor to the same device with .to(device), taking the device from LOCAL_RANK. "
        "NumPy needs .cpu() first.",
    ),
    Kind(
        "no-gradient",
        Cause.ERROR,
        "does not require grad and does not have a grad fn|optimizer got an empty parameter list|"
        "no gradients provided for any variable|doesn't have any parameter that requires a gradient",
        "Check for frozen parameters, no_grad and detach. With LoRA and gradient checkpointing, call "
        "model.enable_input_require_grads().",
    ),
    Kind(
        "in-place-change",
        Cause.ERROR,
        "modified by an inplace operation",
        "Find the in-place operation with torch.autograd.set_detect_anomaly(True). With two forward passes under "
        "DDP, pass broadcast_buffers=False.",
    ),
    Kind(
        "backward-twice",
        Cause.ERROR,
        "backward through the graph a second time",
        "Detach what is carried from one step to the next, such as a hidden state, or sum the losses and call "
        "backward once.",
    ),
    Kind(
        "no-main-guard",
        Cause.ERROR,
        "finished its bootstrapping phase",
        'Put the script\'s work under if __name__ == "__main__":, since each spawned process imports it.',
    ),
    Kind(
        "keras-strategy",
        Cause.ERROR,
        "attempt to convert a value perreplica|pass this dataset to * create per worker dataset",
        "Keras 3's fit does not work under this strategy. Write the loop with strategy.run, or install tf-keras "
        "and add --env TF_USE_LEGACY_KERAS=1.",
    ),
    Kind(
        "paddle-parameter-servers",
        Cause.ERROR,
        "distfleetwrapper|commcontext|clone incompatible function arguments",
        "PaddlePaddle 3's wheels lack parameter-server mode. Use paddlepaddle 2.6, or leave out the masters.",
        regex=r"Error.*(DistFleetWrapper|CommContext'|clone\(\))",
    ),
    Kind(
        "jax-process-count",
        Cause.ERROR,
        "number of processes must be defined|process id of the current process must be",
        "JAX does not read NUM_PROCESSES and PROCESS_ID. Pass them to jax.distributed.initialize.",
    ),
    Kind(
        "lora-targets",
        Cause.ERROR,
        "target modules * not found in the base model|please specify target modules",
        "Set LoRA's target_modules to names that model.named_modules() lists.",
    ),
    Kind(
        "no-scaled-gradients",
        Cause.ERROR,
        "no inf checks were recorded",
        "None of this optimizer's parameters got a gradient. Check that they are not frozen, and call "
        "scaler.scale(loss).backward() first.",
    ),
    Kind(
        "not-divisible",
        Cause.ERROR,
        "batch size * divisible by|world size * divisible by|attention heads * divisible by",
        "Make that size a multiple of the number of ranks, or change --workers or --nproc-per-node.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "unknown-keyword",
        Cause.ERROR,
        "got an unexpected keyword argument",
        "Check the argument's name, in the code or its config, against the installed version of the library.",
        weight=Weight.GENERAL,
    ),
)
