"""Drivers and hardware."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "gpu-memory-fault",
        Cause.HARDWARE,
        "uncorrectable ecc error|uncorrectable nvlink error|ecc uncorrectable|nvlink uncorrectable|"
        "cudaerroreccuncorrectable|cudaerrornvlinkuncorrectable|over nvlink or a hardware error",
        unless="volatile|aggregate",
    ),
    Kind(
        "gpu-lost",
        Cause.HARDWARE,
        "has fallen off the bus|gpu is lost|nvrm xid|hw exception by gpu|unable to determine the device handle for|"
        "gpu requires reset",
    ),
    Kind(
        "driver-too-old",
        Cause.ERROR,
        "driver on your system is too old|driver version is insufficient|cudaerrorinsufficientdriver|"
        "ptx was compiled with an unsupported toolchain|unsupported ptx version",
        "Use an --image or a wheel that is built for an older CUDA version, or have the node's driver upgraded.",
    ),
    Kind(
        "driver-mismatch",
        Cause.ERROR,
        "driver library version mismatch|unsupported display driver cuda driver combination|"
        "forward compatibility was attempted|cuda error system driver mismatch",
        "The node's driver and its libraries differ in version, often after an upgrade. Ask the admin to reboot "
        "it, or choose other nodes with --selector.",
    ),
    Kind(
        "driver-not-ready",
        Cause.ERROR,
        "system not yet initialized|cuda error system not ready|cuda unknown error|"
        "failed to initialize nvml unknown error|cuda driver initialization failed|"
        "couldn't communicate with the nvidia driver",
        "Ask the admin to check the node's driver and, with NVSwitch, its Fabric Manager. Meanwhile choose other "
        "nodes with --selector.",
    ),
    Kind(
        "gpu-architecture",
        Cause.ERROR,
        "no kernel image is available|cuda error invalid device function|hip error invalid device function|"
        "unsupported gpu architecture|cuda error no binary for gpu",
        "The build lacks this GPU's architecture (compute capability). Install a version that has it, rebuild with "
        "TORCH_CUDA_ARCH_LIST, or choose other GPUs with --selector.",
    ),
    Kind(
        "gpu-too-old",
        Cause.ERROR,
        "only supports ampere gpus|bfloat16 is only supported on gpus|doesn't support bf16|"
        "does not support bfloat16|tf32 requires ampere|bf16 requires target sm 80",
        "This needs an Ampere GPU or newer. Use fp16 or fp32 and attention without FlashAttention, or choose newer "
        "GPUs with --gpus and --selector.",
    ),
    Kind(
        "cpu-build",
        Cause.ERROR,
        "not compiled with cuda|not compiled with gpu support|not linked with support for cuda|"
        "compiled without gpu support|gpu tree learner was not enabled",
        "That is a CPU-only build. Install one for CUDA and ask for --gpus, or run on the CPU.",
    ),
    Kind(
        "no-gpu",
        Cause.ERROR,
        "found no nvidia driver|no cuda gpus are available|no cuda capable device|no supported gpu backend found|"
        "no hip gpus are available|libcuda so 1 cannot open|libnvidia ml so 1 cannot open|"
        "cudaaccelerator can not run on your system|unable to initialize backend cuda|no gpu devices found|"
        "can only be used on cuda devices",
        "The replica sees no GPU. Ask for one with --gpus, and check CUDA_VISIBLE_DEVICES and the driver. Some "
        "clusters need --runtime-class nvidia.",
        unless="cuinit",
    ),
    Kind(
        "too-few-gpus",
        Cause.ERROR,
        "invalid device ordinal|invalid device id|device 0 device num gpus|number of required gpus exceeds",
        "It uses more GPUs than it has. Make --nproc-per-node equal --gpus, and choose the device by LOCAL_RANK, "
        "not by RANK.",
    ),
    Kind(
        "gpu-busy",
        Cause.ERROR,
        "busy or unavailable|cuda error device unavailable",
        "Another process holds a GPU that is in exclusive mode. Give each process its own GPU (--gpus, "
        "LOCAL_RANK), and look at nvidia-smi.",
    ),
    Kind(
        "cuda-after-fork",
        Cause.ERROR,
        "cannot re initialize cuda in forked subprocess|cuda error initialization error",
        'CUDA does not survive a fork. Use the "spawn" start method, or keep CUDA out of the dataset and the data '
        "loader's workers.",
    ),
    Kind(
        "illegal-instruction",
        Cause.SIGNAL,
        "illegal instruction|sigill|exitcode 4|return code 4|compiled to use * instructions but these aren't available",
        "A library was built for CPU instructions that this machine lacks, such as AVX. Use another build, or "
        "other nodes with --selector.",
        unless="cuda",
        regex=r"Illegal instruction|SIGILL|-4\b|aren't available",
    ),
    Kind(
        "device-assert",
        Cause.ERROR,
        "device side assert triggered|cudaerrorassert",
        "Usually a label or an index is out of range. Run it again with --env CUDA_LAUNCH_BLOCKING=1, or on the "
        "CPU, to see which.",
        weight=Weight.VAGUE,
    ),
    Kind(
        "kernel-fault",
        Cause.ERROR,
        "illegal memory access|unspecified launch failure|cuda error misaligned address|cuda error illegal address|"
        "cuda error an illegal instruction|memory access fault by gpu|cuda error unknown error|"
        "cuda error the launch timed out",
        "Run it again with --env CUDA_LAUNCH_BLOCKING=1 to find the kernel. If it always fails on one node, have "
        "that GPU checked.",
        weight=Weight.VAGUE,
    ),
    Kind(
        "gpu-library-failure",
        Cause.ERROR,
        "cublas status|cudnn status|unable to find a valid cudnn algorithm|unable to find an engine to execute|"
        "failed to get convolution algorithm|dnn library initialization failed|cusolver status",
        "This often hides a full GPU, a bad index or mismatched CUDA and cuDNN versions. Try smaller batches, and "
        "--env CUDA_LAUNCH_BLOCKING=1.",
        weight=Weight.VAGUE,
    ),
)
