"""Programs that hang, for the tests of stacks and stalls."""

# Replica 1 waits in a function of its own, in Python. The others wait in native code that keeps the interpreter's lock.
ODD_ONE_OUT = """
import ctypes, os, time
def fetch_batch():
    while True:
        time.sleep(600)
def exchange():
    while True:
        ctypes.PyDLL(None).read(os.pipe()[0], ctypes.create_string_buffer(1), 1)
print("up")
if os.environ["OARLOCK_ATTEMPT"] == "1":
    fetch_batch() if os.environ["RANK"] == "1" else exchange()
"""
ODD_ONE = "worker-0 is in `fetch_batch` (<string>:5); the other 2 are in `exchange` (<string>:8)"

SLEEPING_RANK = """
import datetime, signal, sys, time, torch, torch.distributed as dist
def fetch_batch():
    print("up")
    time.sleep(600 * (dist.get_rank() == int(sys.argv[1])))
dist.init_process_group("gloo")
dist.barrier()
group = dist.new_group(timeout=datetime.timedelta(seconds=int(sys.argv[2])))
if sys.argv[3:]:  # As Lightning does.
    signal.signal(signal.SIGTERM, lambda *_: dist.broadcast(torch.ones(1), src=0))
fetch_batch()
dist.all_reduce(torch.ones(1), group=group)
"""
