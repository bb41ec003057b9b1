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
        "tensors must be cuda and dense|expected a * device type for generator",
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
        "nested-processes",
        Cause.ERROR,
        "daemonic processes are not allowed to have children",
        "A pool's or data loader's worker started processes of its own. Set the inner num_workers to 0, or use "
        "threads there.",
    ),
    Kind(
        "not-contiguous",
        Cause.ERROR,
        "tensors must be contiguous|view size is not compatible with input tensor's size",
        "Call .contiguous() on the tensor first, or use reshape() in place of view().",
    ),
    Kind(
        "trainer-arguments",
        Cause.ERROR,
        "requires the save and eval strategy to match|evaluation requires an eval dataset|"
        "didn't pass an eval dataset|max steps has to be specified|requires the saving steps to be a round multiple",
        "The Trainer's arguments do not fit each other or the datasets. Change those that the message names.",
    ),
    Kind(
        "frozen-quantized-model",
        Cause.ERROR,
        "cannot perform fine tuning on purely quantized models",
        "Attach trainable adapters with PEFT's get_peft_model(), or load the model without quantization.",
    ),
    Kind(
        "fsdp-dtypes",
        Cause.ERROR,
        "must flatten tensors with uniform dtype|fsdp expects uniform original parameter dtype",
        "FSDP needs one dtype in each wrapped module. Cast the whole model, adapters included, before wrapping it.",
    ),
    Kind(
        "fsdp-layer-class",
        Cause.ERROR,
        "could not find the transformer layer class",
        "Set FSDP's transformer_layer_cls_to_wrap to the name of this model's own block class.",
    ),
    Kind(
        "sharded-weight",
        Cause.ERROR,
        "weight must be 2 d",
        "A sharded weight was used outside its wrapper. Call the FSDP or ZeRO-3 model's own forward(), or gather "
        "the weights first.",
    ),
    Kind(
        "recomputation-differs",
        Cause.ERROR,
        "recomputed values for the following tensors have different metadata|"
        "different number of tensors was saved during the original forward",
        "A checkpointed block ran differently the second time. Set use_cache=False, or try use_reentrant=True.",
    ),
    Kind(
        "two-lightnings",
        Cause.ERROR,
        "model must be a lightningmodule",
        "Import the Trainer and the LightningModule from the same package: either lightning.pytorch or "
        "pytorch_lightning.",
    ),
    Kind(
        "deterministic-cublas",
        Cause.ERROR,
        "set * cublas workspace config",
        "Pass --env CUBLAS_WORKSPACE_CONFIG=:4096:8, or turn deterministic algorithms off.",
    ),
    Kind(
        "schedule-ended",
        Cause.ERROR,
        "tried to step * the specified number of total steps",
        "The learning-rate schedule is shorter than the run. Compute its total steps from this rank's batches and "
        "the epochs.",
    ),
    Kind(
        "offload-optimizer",
        Cause.ERROR,
        "using zero offload with a client provided optimizer",
        'Use DeepSpeedCPUAdam, or set "zero_force_ds_cpu_optimizer": false in DeepSpeed\'s config.',
    ),
    Kind(
        "compile-failed",
        Cause.ERROR,
        "torch dynamo exc|torch inductor exc",
        "torch.compile failed. Run without it, with --env TORCHDYNAMO_DISABLE=1, to see whether the model itself "
        "works.",
        weight=Weight.VAGUE,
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
