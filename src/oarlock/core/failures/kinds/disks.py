"""Disks and permissions."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "failed-save",
        Cause.DISK_FULL,
        "pytorchstreamwriter failed writing|inline container * unexpected pos|not enough disk space|"
        "not enough free disk space",
        "The disk is probably full. Free some space, keep fewer checkpoints, or save to a larger claim with --storage.",
    ),
    Kind(
        "shared-compiler-cache",
        Cause.ERROR,
        "stale file handle * triton|triton * stale file handle|no such file or directory * triton cache|"
        "resource busy * triton cache",
        "Ranks race in a shared cache. Give each replica its own with --env TRITON_CACHE_DIR=/tmp/triton.",
    ),
    Kind(
        "unwritable-cache",
        Cause.ERROR,
        "permission denied * cache|read only file system * cache|read only file system * hub models|"
        "permission denied * triton|permission denied * config matplotlib",
        "Point caches to a writable folder, with --env HOME=/tmp or --env HF_HOME=/tmp/hf, or mount a claim there "
        "with --data.",
    ),
    Kind(
        "unknown-user",
        Cause.ERROR,
        "getpwuid uid not found|no username set in the environment",
        "The image has no name for this user ID. Add --env USER=user and --env HOME=/tmp, or change --run-as-user.",
    ),
    Kind(
        "file-lock",
        Cause.ERROR,
        "unable to lock file|unable to lock the file|no locks available|database is locked",
        "Let only one process write the file. If the file system has no locks, use a local disk, or for HDF5 add "
        "--env HDF5_USE_FILE_LOCKING=FALSE.",
    ),
    Kind(
        "output-exists",
        Cause.ERROR,
        "fileexistserror|already exists and is not empty|directory not empty|path already exists|"
        "filealreadyexistsexception",
        "Another rank or an earlier attempt made that path. Create it on rank 0 only or with exist_ok=True, and "
        "resume from it or overwrite it.",
    ),
    Kind(
        "socket-path",
        Cause.ERROR,
        "af unix path too long|af unix path length cannot exceed",
        "The temporary folder's path is too long for a socket. Add --env TMPDIR=/tmp.",
    ),
    Kind(
        "other-file-system",
        Cause.ERROR,
        "invalid cross device link",
        "A file cannot be renamed to another mount. Use shutil.move, or put the temporary file beside its target.",
    ),
    Kind(
        "no-temporary-folder",
        Cause.ERROR,
        "no usable temporary directory found",
        "The disk is full or read-only. Free some space, or name a writable folder with --env TMPDIR=DIR.",
    ),
    Kind(
        "watch-limit",
        Cause.ERROR,
        "inotify instance limit reached|inotify watch limit reached",
        "The node's limit on watched files is used up. Stop watching folders, or have its fs.inotify limits raised.",
    ),
    Kind(
        "folder-for-file",
        Cause.ERROR,
        "isadirectoryerror",
        "That path is a folder. Give the file in it, and remember that --data mounts a claim as a folder.",
    ),
    Kind(
        "busy-nfs-file",
        Cause.ERROR,
        "device or resource busy",
        "A folder on NFS was removed while a file in it was open. Close it first, or put TMPDIR on a local disk "
        "with --env.",
        regex=r"\.nfs[0-9a-f]",
    ),
    Kind(
        "disk-full",
        Cause.DISK_FULL,
        "no space left on device|disk quota exceeded|database or disk is full",
        "Free some disk space or keep fewer checkpoints. In a cluster, write them and caches to a claim, with "
        "--storage or --data.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "read-only",
        Cause.ERROR,
        "read only file system",
        "That mount is read-only. Write to a writable folder, such as $OARLOCK_OUTPUT_DIR or /tmp.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "storage-fault",
        Cause.ERROR,
        "stale file handle|input output error|transport endpoint is not connected",
        "The storage or its network mount failed, or another rank replaced the file. Check the volume. --retry N "
        "gets past a brief fault.",
        weight=Weight.GENERAL,
        unless="gloo|socket",
    ),
    Kind(
        "permission-denied",
        Cause.ERROR,
        "permissionerror|permission denied",
        "Check the path's owner and permissions against the job's user (--run-as-user), or write to "
        "$OARLOCK_OUTPUT_DIR.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "missing-file",
        Cause.MISSING_FILE,
        "can't open file|filenotfounderror|filenotfoundexception|no such file or directory|path does not exist|"
        "can't cd to|notadirectoryerror|parent directory * does not exist|unsuccessful tensorslicereader",
        weight=Weight.GENERAL,
    ),
)
