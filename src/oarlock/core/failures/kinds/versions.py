"""Versions, libraries and builds."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "numpy-abi",
        Cause.ERROR,
        "numpy dtype size changed|numpy ndarray size changed|compiled using numpy 1 x|multiarray failed to import|"
        "array api not found|numpy is not available|module numpy has no attribute|was removed in the numpy 2 0|"
        "no module named numpy core",
        "A package does not fit this version of NumPy. Upgrade that package, or pin NumPy, often to numpy<2, in "
        "--requirements or the image.",
    ),
    Kind(
        "protobuf-version",
        Cause.ERROR,
        "descriptors cannot * be created directly|protobuf gencode|cannot import name * from google protobuf",
        "Install the version of protobuf that the package was generated for, which for old code is 3.20, or "
        "upgrade that package.",
    ),
    Kind(
        "torchvision-mismatch",
        Cause.ERROR,
        "operator torchvision * does not exist|no such operator torchvision|couldn't load custom c ops|"
        "compiled with different cuda",
        "Reinstall torch, torchvision and torchaudio together, in matching versions from one index.",
    ),
    Kind(
        "undefined-symbol",
        Cause.ERROR,
        "undefined symbol",
        "A compiled library was built for another version of its framework or CUDA. Reinstall or rebuild it to "
        "match, and check LD_LIBRARY_PATH.",
    ),
    Kind(
        "old-system-library",
        Cause.ERROR,
        "version glibc * not found|version glibcxx * not found|version cxxabi * not found",
        "The binary needs a newer glibc or libstdc++. Use a newer --image, upgrade libstdc++, or rebuild it in the "
        "image that runs it.",
    ),
    Kind(
        "cudnn-version",
        Cause.ERROR,
        "cudnn version incompatibility|cudnn version mismatch|loaded runtime cudnn library",
        "Remove the other cuDNN from LD_LIBRARY_PATH, or install the version that the framework was built for.",
    ),
    Kind(
        "cuda-toolkit-version",
        Cause.ERROR,
        "does not match the version torch was compiled with|mismatches the version that was used to compile|"
        "cudamismatchexception",
        "Use an --image whose CUDA toolkit matches torch.version.cuda, or install the PyTorch build for the "
        "toolkit's version.",
    ),
    Kind(
        "no-cuda-toolkit",
        Cause.ERROR,
        "cuda home does not exist|cuda home environment variable is not set|nvcc not found|nvcc command not found|"
        "no such file or directory * nvcc|nvcc no such file|libdevice not found",
        'Compiling needs the CUDA toolkit, with nvcc. Use a "devel" --image, or set CUDA_HOME with --env.',
    ),
    Kind(
        "no-compiler",
        Cause.ERROR,
        "failed to find c compiler|no working c compiler|invalidcxxcompiler|ninja is required to load|"
        "command gcc failed no such file",
        'The image lacks build tools. Install gcc, g++ and ninja in it, or use a "devel" --image.',
    ),
    Kind(
        "no-headers",
        Cause.ERROR,
        "fatal error * h no such file or directory",
        'Install the package that has this header in the image, such as python3-dev for Python.h, or use a "devel" '
        "--image.",
    ),
    Kind(
        "opencv-graphics",
        Cause.MISSING_MODULE,
        "libgl so 1 cannot open|libgthread 2 0 so 0 cannot open|libglib 2 0 so 0 cannot open",
        "Install opencv-python-headless in place of opencv-python, or add libgl1 and libglib2.0-0 to the image.",
    ),
    Kind(
        "no-display",
        Cause.ERROR,
        "no display name and no display|cannot connect to x server|could not connect to display|"
        "display environment variable is missing|nosuchdisplayexception",
        "A job has no display. Run headless, as with --env MPLBACKEND=Agg or --env MUJOCO_GL=egl, or under xvfb-run.",
    ),
    Kind(
        "openmp-clash",
        Cause.ERROR,
        "mkl threading layer intel is incompatible|omp error 15",
        "Two OpenMP runtimes are loaded. Add --env MKL_THREADING_LAYER=GNU, or install the packages from one source.",
    ),
    Kind(
        "unknown-architecture",
        Cause.ERROR,
        "transformers does not recognize this architecture|rope scaling must be a dictionary|"
        "did not match any variant of untagged enum|tokenizer class * does not exist",
        "Upgrade transformers and tokenizers to a version that knows this model, or install the model's own code.",
    ),
    Kind(
        "bitsandbytes-setup",
        Cause.ERROR,
        "cuda setup failed|bitsandbytes * cuda is required but not available",
        "Install a version of bitsandbytes that supports this CUDA, check LD_LIBRARY_PATH, and ask for --gpus.",
    ),
    Kind(
        "old-python",
        Cause.ERROR,
        "unsupported operand type s for type and|typeerror type object is not subscriptable|"
        "requires a different python",
        "The code needs a newer version of Python. Use an --image or an environment that has one.",
    ),
    Kind(
        "relative-import",
        Cause.ERROR,
        "attempted relative import",
        'Run the file as a module of its package, as in "python -m package.train", or use absolute imports.',
    ),
    Kind(
        "remote-code",
        Cause.ERROR,
        "trust remote code true to|pass the argument trust remote code",
        "The model or dataset runs code of its own. Read that code, and then pass trust_remote_code=True.",
    ),
    Kind(
        "spark-python-version",
        Cause.ERROR,
        "python in worker has different version",
        "Give the driver and the executors the same version of Python: use one --image, and set PYSPARK_PYTHON "
        "with --env.",
    ),
    Kind(
        "java-version",
        Cause.ERROR,
        "unsupportedclassversionerror|unsupported class file major version|java gateway process exited|"
        "java lang nosuchmethoderror|java home is not set",
        "Check that Java is installed (JAVA_HOME), and that the versions of Java, Scala and Spark match those that "
        "the application was built for.",
    ),
    Kind(
        "missing-class",
        Cause.MISSING_MODULE,
        "error failed to load class|no main class set|classnotfoundexception|noclassdeffounderror|"
        "no filesystem for scheme|failed to find * data source",
        "Check --main-class, and that --jar, --jars and --packages hold all that it needs.",
    ),
    Kind(
        "pip-failed",
        Cause.SETUP,
        "no matching distribution found|resolutionimpossible|could not find a version that satisfies|"
        "failed building wheel for",
        "Check the package's name and version against the job's Python, and that pip can reach its index.",
    ),
    Kind(
        "missing-library",
        Cause.MISSING_MODULE,
        "cannot open shared object file|error while loading shared libraries",
        "Install that library, in that version, in the image, or add its folder to LD_LIBRARY_PATH with --env.",
        unless="dlerror|plugin",
    ),
    Kind(
        "static-tls",
        Cause.ERROR,
        "cannot allocate memory in static tls block",
        "Libraries were loaded in a bad order; memory is not short. Import that library first, or name its file in "
        "LD_PRELOAD with --env.",
    ),
    Kind(
        "keras-3",
        Cause.ERROR,
        "installed version of keras is keras 3|is not supported in keras 3|not supported by keras 3",
        "The code needs Keras 2. Add tf-keras to --requirements, and pass --env TF_USE_LEGACY_KERAS=1.",
    ),
    Kind(
        "dataset-script",
        Cause.ERROR,
        "dataset scripts are no longer supported",
        "Pin datasets below version 4 in --requirements, or load a Parquet copy of the dataset.",
    ),
    Kind(
        "language-data",
        Cause.MISSING_FILE,
        "please use the nltk downloader|e050 can't find model",
        'Download the language data in the image or before training, with nltk.download() or "python -m spacy '
        'download".',
    ),
    Kind(
        "no-ffmpeg",
        Cause.MISSING_MODULE,
        "could not load libtorchcodec|ffmpeg was not found|couldn't find appropriate backend to handle uri",
        "Install FFmpeg in the image, in a version that the audio or video package supports.",
    ),
    Kind(
        "changed-api",
        Cause.ERROR,
        "cannot import name|attributeerror module * has no attribute|"
        "is required for a normal functioning of this module|requires the latest version of|"
        "pkg resources versionconflict|has been removed in v2|upgrade torch to at least|unsupported pickle protocol|"
        "dataset cached in a localfilesystem is not supported",
        "The package's version probably differs from the one that the code was written for. Pin matching versions "
        "in --requirements or the image.",
        weight=Weight.GENERAL,
        unless="circular import",
    ),
    Kind(
        "python-syntax",
        Cause.ERROR,
        "syntaxerror|indentationerror|taberror",
        "Fix the syntax at that line. If it runs elsewhere, the job has an older version of Python, or runs a file "
        "that is not Python.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "circular-import",
        Cause.ERROR,
        "most likely due to a circular import",
        "Rename any file of yours that has a package's name, or break the circle of imports.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "missing-module",
        Cause.MISSING_MODULE,
        "no module named|error while finding module|packagenotfounderror|importerror * pip install|"
        "importerror * please install|importerror * not installed|importerror * not found in your environment|"
        "importerror * requires|please install * pip install|modulenotfounderror",
        "Install the module for the Python that the job runs, with --requirements or in the image, or activate its "
        "environment before you submit. For your own code, check PYTHONPATH.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "extension-build",
        Cause.ERROR,
        "error building extension|ninja build stopped|object has no attribute ds opt adam",
        "Read the compiler's error above. Check that the image's compiler and CUDA toolkit match the framework's "
        "version.",
        weight=Weight.VAGUE,
    ),
)
