"""Collectives and the network."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "duplicate-gpu",
        Cause.NCCL,
        "duplicate gpu detected",
        "Two ranks share a GPU. Call torch.cuda.set_device with LOCAL_RANK, and keep --nproc-per-node within --gpus.",
    ),
    Kind(
        "nccl-unavailable",
        Cause.NCCL,
        "doesn't have nccl built in|processgroupnccl is only supported with gpus",
        "NCCL needs --gpus and a CUDA build of the framework. On CPUs, use the gloo backend.",
    ),
    Kind(
        "nccl-interface",
        Cause.NCCL,
        "no socket interface found|no usable listening interface found",
        "NCCL_SOCKET_IFNAME names no interface of this replica. Unset it, or add --env NCCL_SOCKET_IFNAME=eth0.",
    ),
    Kind(
        "locked-memory",
        Cause.NCCL,
        "ibv reg mr * failed|ibv create cq * failed|ibv create qp * failed",
        "RDMA needs locked memory. Ask the admin to raise the memlock limit (ulimit -l), or add --env "
        "NCCL_IB_DISABLE=1.",
    ),
    Kind(
        "peer-access",
        Cause.NCCL,
        "peer access is not supported|doesn't support faster communication broadband via p2p",
        "These GPUs cannot reach each other directly. Add --env NCCL_P2P_DISABLE=1, and for RTX 4000 cards --env "
        "NCCL_IB_DISABLE=1.",
    ),
    Kind(
        "gloo-interface",
        Cause.GLOO,
        "unable to find address for|unable to find interface for",
        "GLOO_SOCKET_IFNAME names no interface of this replica. Unset it, or add --env GLOO_SOCKET_IFNAME=eth0.",
    ),
    Kind(
        "collective-mismatch",
        Cause.GLOO,
        "op preamble length op nbytes|detected mismatch between collectives",
        "Make all ranks call the same collectives in the same order, with the same shapes.",
    ),
    Kind(
        "rendezvous-port",
        Cause.PORT_IN_USE,
        "server socket has failed to listen|server socket has failed to bind|distnetworkerror * eaddrinuse|"
        "tcpstore * address already in use",
        "Either two processes think that they are rank 0, so check NODE_RANK and start one launcher in each "
        "replica, or the port is a fixed one: use $MASTER_PORT.",
    ),
    Kind("no-libuv", Cause.ERROR, "use libuv was requested", "This PyTorch build lacks libuv. Pass --env USE_LIBUV=0."),
    Kind(
        "port-in-use",
        Cause.PORT_IN_USE,
        "address already in use|eaddrinuse|could not start grpc server",
        weight=Weight.GENERAL,
    ),
    Kind(
        "infiniband",
        Cause.LOST_CONNECTION,
        "got completion * vendor err|ibv modify qp failed",
        "If no peer died, the InfiniBand or RoCE path is broken. Check --rdma, NCCL_IB_HCA and NCCL_IB_GID_INDEX, "
        "or add --env NCCL_IB_DISABLE=1.",
    ),
    Kind(
        "wrong-interface",
        Cause.LOST_CONNECTION,
        "socketstartconnect|socketpollconnect|connectfullmesh failed|nccl * no route to host|"
        "nccl * network is unreachable",
        "If no peer died, the ranks chose an interface that cannot reach the others. Set NCCL_SOCKET_IFNAME or "
        "GLOO_SOCKET_IFNAME with --env, and check firewalls.",
    ),
    Kind(
        "xgboost-tracker",
        Cause.LOST_CONNECTION,
        "failed to connect to the tracker",
        "Start RabitTracker on rank 0, and pass dmlc_retry=10 to CommunicatorContext so that workers wait for it.",
    ),
    Kind(
        "collective-timeout",
        Cause.TIMEOUT,
        "collective operation timeout|timed out waiting * for * operation to complete|"
        "failed to pass monitoredbarrier|reached monitoredbarrier|timeout self rank|watchdog got stuck|"
        "nccl operations have failed or timed out|either an error or timeout|timeout at nccl work",
        "A rank is slow, stuck or skips a collective call. Make all ranks run the same number of steps, or raise "
        "the process group's timeout.",
    ),
    Kind(
        "rendezvous-timeout",
        Cause.TIMEOUT,
        "waiting for clients|client socket has timed out|rendezvoustimeouterror|"
        "timed out initializing process group|timed out * trying to connect to",
        "Not all ranks met in time. Check that each one starts, and that it uses the job's MASTER_ADDR, "
        "MASTER_PORT and WORLD_SIZE, or raise the timeout.",
    ),
    Kind(
        "loader-timeout",
        Cause.ERROR,
        "dataloader timed out after",
        "A data loader's worker is slow or stuck. Check the storage, raise the loader's timeout, or try num_workers=0.",
    ),
    Kind(
        "lost-connection",
        Cause.LOST_CONNECTION,
        "connection closed by * peer|connection reset by * peer|connection refused|broken pipe|socket closed|"
        "connection was likely closed|gloo * read error|remote process exited|remote process exiting|ncclremoteerror|"
        "failed to connect to all addresses|connectionreseterror|connectionrefusederror|connectionabortederror|"
        "rendezvousconnectionerror|rendezvousclosederror|unavailableerror|statuscode unavailable|error unavailable|"
        "xlaruntimeerror unavailable|jaxruntimeerror unavailable|failed to recv|distnetworkerror failed to send|"
        "detected fatal errors|another task died|other end is likely closed|poll error condition|"
        "oarlock lost the worker|lost communication with a remote daemon|no route to host|"
        "unable to reliably start one or more daemons|nccl communicator was aborted|fetchfailedexception|"
        "horovod has been shut down",
        weight=Weight.GENERAL,
    ),
    Kind(
        "unavailable-peer",
        Cause.LOST_CONNECTION,
        "unavailable|failed to send|read error",
        weight=Weight.GENERAL,
        regex=r"UNAVAILABLE:|Failed to send, |Read error \[",
    ),
    Kind(
        "timeout",
        Cause.TIMEOUT,
        "timeouterror|timeoutexception|timed out waiting|timed out after|deadline exceeded|deadlineexceedederror|"
        "operation timeout|socket timeout|wait timeout after|barrier timed out|store * got error * timeout|"
        "gettimeouterror",
        weight=Weight.GENERAL,
    ),
    Kind(
        "unknown-host",
        Cause.ERROR,
        "name or service not known|temporary failure in name resolution|unknownhostexception|"
        "could not resolve hostname",
        "Check the host's name and the replica's DNS. For a peer, use the address in the job's variables.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "nccl-error",
        Cause.NCCL,
        "nccl error|ncclsystemerror|ncclinternalerror|ncclunhandledcudaerror|ncclinvalidusage|ncclinvalidargument|"
        "nccl operation * failed|ncclcomminitrank failed",
        weight=Weight.VAGUE,
    ),
    Kind(
        "gloo-error",
        Cause.GLOO,
        "gloo|processgroupgloo",
        weight=Weight.VAGUE,
        unless="terminate called|calledprocesserror",
        regex=r"gloo::|enforce fail|Error:",
    ),
)
