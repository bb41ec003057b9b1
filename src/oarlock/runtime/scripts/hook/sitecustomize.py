"""Let this Python process be asked where it is. A job's replicas have this folder first on PYTHONPATH.

The process keeps a file in OARLOCK_STACKS_DIR, named after its id, and writes its stack there on a signal. It holds a
lock on that file. The kernel drops the lock when the process ends or becomes another program, so a lock proves to
take_stacks.py that the process has registered. That script says what the two signals are for.

It also lists its packages in that folder's file `packages`, which core/packages.py reads.

Every Python that a job starts runs this, so it imports little, prints nothing, and is valid even in Python 2.
"""

import os
import sys

_LOWEST_DESCRIPTOR = 200  # A program that closes all of its files is unlikely to open another under this number.
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def _open_own_file(folder):  # type: (str) -> int
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
    descriptor = os.open(os.path.join(folder, str(os.getpid())), flags, 0o600)
    os.write(descriptor, os.fsencode(",".join(os.environ.get(name, "") for name in _RANK_VARIABLES) + "\n"))
    return descriptor


def _register(folder):  # type: (str) -> None
    import _signal as signal  # type: ignore[import-not-found, unused-ignore]
    import faulthandler
    import fcntl

    opened = _open_own_file(folder)
    descriptor = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
    os.close(opened)
    own_file = [os.fstat(descriptor)]

    def has_own_file():  # type: () -> bool
        try:
            return os.path.samestat(os.fstat(descriptor), own_file[0])
        except OSError:
            return False

    def oarlock_answer(*_):  # type: (*object) -> None
        if has_own_file():
            faulthandler.dump_traceback(descriptor, all_threads=False)

    def register_fork():  # type: () -> None
        """A fork inherits the handlers, so it needs only a file of its own under the same descriptor."""
        try:
            if has_own_file():
                os.close(descriptor)
                opened = _open_own_file(folder)
                os.dup2(opened, descriptor, inheritable=False)
                os.close(opened)
                own_file[0] = os.fstat(descriptor)
                os.lockf(descriptor, os.F_TLOCK, 0)
        except OSError:
            pass

    signal.signal(signal.SIGURG, oarlock_answer)
    signal.siginterrupt(signal.SIGURG, False)
    spare = signal.SIGRTMAX - 3 if hasattr(signal, "SIGRTMAX") else signal.SIGINFO
    faulthandler.register(spare, descriptor, all_threads=False)
    # A launcher such as torchrun ends its other ranks when one fails. This leaves word of where they were.
    if os.environ.get("LOCAL_WORLD_SIZE", "1") != "1" and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        faulthandler.register(signal.SIGTERM, descriptor, all_threads=False, chain=True)
    os.lockf(descriptor, os.F_TLOCK, 0)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=register_fork)
    if os.path.basename(sys.executable or "").startswith("python"):  # A pod may have no other to take the stacks with.
        os.symlink(sys.executable, os.path.join(folder, "python"))


def _list_packages(folder):  # type: (str) -> None
    """The latest process counts, so a `pip install` in the command does too. A tool of another Python does not."""
    file = os.path.join(folder, "packages")
    ending = os.fsencode("\n" + sys.prefix)
    if os.path.basename(os.path.dirname(getattr(sys, "argv", [""])[0])) == "bin" and os.path.exists(file):
        with open(file, "rb") as earlier:
            if not earlier.read().endswith(ending):
                return
    words = [".".join(map(str, sys.version_info[:3]))]
    for path in filter(os.path.isdir, sys.path):
        words += [name.rpartition(".")[0] for name in os.listdir(path) if name.endswith((".dist-info", ".egg-info"))]
    draft = file + "." + str(os.getpid())
    with open(draft, "wb") as stream:
        stream.write(os.fsencode(" ".join(words)) + ending)
    os.rename(draft, file)


def _import_the_hidden_sitecustomize():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != here]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


if os.environ.get("OARLOCK_STACKS_DIR"):
    for _step in (_register, _list_packages):
        try:
            _step(os.environ["OARLOCK_STACKS_DIR"])
        except (ImportError, AttributeError, LookupError, OSError, RuntimeError, ValueError):
            pass
_import_the_hidden_sitecustomize()
