"""Memory."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "kv-cache-too-small",
        Cause.GPU_OUT_OF_MEMORY,
        "no available memory for the cache blocks|can be stored in kv cache|"
        "larger than the available kv cache memory|less than desired gpu memory utilization",
        "Lower vLLM's max_model_len, set gpu_memory_utilization to fit the GPU's free memory, or use more --gpus.",
    ),
    Kind(
        "gpu-library-allocation",
        Cause.GPU_OUT_OF_MEMORY,
        "cublas status alloc failed|cudnn status alloc failed|cufft alloc failed|cusparse status alloc failed",
        "Use smaller batches, and check that no other process holds the GPU's memory.",
    ),
    Kind(
        "xla-out-of-memory",
        Cause.GPU_OUT_OF_MEMORY,
        "resource exhausted * out of memory|oom when allocating|resourceexhaustederror * failed to allocate|"
        "resource exhausted * to allocate|dst tensor is not initialized",
        "Use smaller batches or mixed precision. JAX and TensorFlow reserve most of a GPU, so give each process "
        "its own.",
    ),
    Kind(
        "gpu-out-of-memory",
        Cause.GPU_OUT_OF_MEMORY,
        "cuda out of memory|cuda error out of memory|cuda failure * out of memory|"
        "cuda runtime error * out of memory|hip out of memory|xpu out of memory|mps backend out of memory|"
        "torch outofmemoryerror|cuda outofmemoryerror|cudaerrormemoryallocation|cupy * outofmemoryerror|"
        "out of memory error on gpu|failed to cuda calloc|cuda * out of memory",
        unless="defaultcpuallocator|running low on memory",
    ),
    Kind(
        "ray-out-of-memory",
        Cause.OUT_OF_MEMORY,
        "node running low on memory|killed due to memory pressure|rayoutofmemoryerror|objectstorefullerror",
        "Raise --memory, or run fewer tasks at once by asking Ray for more CPUs for each.",
    ),
    Kind(
        "spark-result-too-large",
        Cause.ERROR,
        "bigger than spark driver maxresultsize",
        "Write the result out instead of collecting it, or raise --conf spark.driver.maxResultSize and "
        "--driver-memory-request.",
    ),
    Kind(
        "java-heap",
        Cause.OUT_OF_MEMORY,
        "java lang outofmemoryerror|sparkoutofmemoryerror|for exceeding * memory limits",
        "Raise --driver-memory-request or --executor-memory-request, or use more partitions.",
    ),
    Kind(
        "loader-worker-killed",
        Cause.SIGNAL,
        "dataloader worker * killed by signal killed",
        "The kernel usually does that when memory runs out. Raise --memory, or lower num_workers and the batch size.",
    ),
    Kind(
        "shared-memory-for-nccl",
        Cause.NCCL,
        "error while creating shared memory segment|failed to extend dev shm|posix fallocate failed",
        "NCCL needs more room in /dev/shm. Raise --share-memory, to 8Gi for example.",
    ),
    Kind(
        "shared-memory",
        Cause.ERROR,
        "insufficient shared memory|out of shared memory|killed by signal bus error|unable to write to file torch|"
        "unable to allocate shared memory|dev shm * no space left|no space left * dev shm|"
        "shared memory * no space left",
        "Shared memory (/dev/shm) is full. Raise --share-memory, to 8Gi for example, or lower the data loader's "
        "num_workers.",
        unless="triton|out of resource",
    ),
    Kind(
        "thread-limit",
        Cause.ERROR,
        "can't start new thread|pthread create failed|thread creation failed|"
        "fork * resource temporarily unavailable|unable to create * native thread|"
        "system error * resource temporarily unavailable|threadpoolbuilderror|"
        "blockingioerror errno 11 resource temporarily unavailable",
        "A limit on threads or processes was hit. Add --env OMP_NUM_THREADS=1 and --env OPENBLAS_NUM_THREADS=1, or "
        "start fewer workers.",
        unless="unable to lock",
    ),
    Kind(
        "open-file-limit",
        Cause.ERROR,
        "too many open files|received 0 items of ancdata",
        'Start the command with "ulimit -n 65536;", close files, or call '
        'torch.multiprocessing.set_sharing_strategy("file_system").',
    ),
    Kind(
        "triton-shared-memory",
        Cause.ERROR,
        "out of resource shared memory",
        "The kernel needs more on-chip memory than this GPU has. Lower its block sizes or num_stages.",
    ),
    Kind(
        "model-does-not-fit",
        Cause.GPU_OUT_OF_MEMORY,
        "some modules are dispatched on the cpu or the disk|offload the whole model to the disk",
        "The model does not fit in GPU memory. Ask for more --gpus or larger ones, or use lower precision.",
    ),
    Kind(
        "out-of-memory",
        Cause.OUT_OF_MEMORY,
        "memoryerror|arraymemoryerror|arrowmemoryerror|std bad alloc|cannot allocate memory|can't allocate memory|"
        "defaultcpuallocator not enough memory|oom kill|oomkilled",
        weight=Weight.GENERAL,
    ),
)
