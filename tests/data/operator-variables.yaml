# The variables that Kubeflow's training-operator v1.9.0 was seen to give each replica of these jobs.
# Every job is named j, and every host is written as its pod's name.
jax-2workers:
  job: {"kind": "jaxjob", "roles": {"Worker": {"replicas": 2}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "COORDINATOR_PORT": "6666", "COORDINATOR_ADDRESS": "j-worker-0", "NUM_PROCESSES": "2", "PROCESS_ID": "0"}
    worker-1: {"PYTHONUNBUFFERED": "1", "COORDINATOR_PORT": "6666", "COORDINATOR_ADDRESS": "j-worker-0", "NUM_PROCESSES": "2", "PROCESS_ID": "1"}
nowebhook-pytorch-lowercase-roles:
  job: {"kind": "pytorchjob", "roles": {"master": {"replicas": 1}, "worker": {"replicas": 1}}}
  variables:
    master-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "2", "RANK": "0", "PET_NODE_RANK": "0", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "2"}
    worker-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "2", "RANK": "1", "PET_NODE_RANK": "1", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "2"}
nowebhook-pytorch-master-no-replicas:
  job: {"kind": "pytorchjob", "roles": {"Master": {"replicas": 1}}}
  variables:
    master-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "1", "RANK": "0", "PET_NODE_RANK": "0", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "1"}
paddle-collective-2workers:
  job: {"kind": "paddlejob", "roles": {"Worker": {"replicas": 2}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
paddle-custom-port:
  job: {"kind": "paddlejob", "roles": {"Worker": {"replicas": 2, "port": 37777}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:37777"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:37777"}
paddle-elastic-max-only:
  job: {"kind": "paddlejob", "roles": {"Worker": {"replicas": 2}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
paddle-elastic-min-only:
  job: {"kind": "paddlejob", "roles": {"Worker": {"replicas": 2}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
paddle-elastic-neither:
  job: {"kind": "paddlejob", "roles": {"Worker": {"replicas": 2}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2", "PADDLE_MASTER": "j-worker-0:36543"}
paddle-elastic-no-worker-minmax:
  job: {"kind": "paddlejob", "roles": {"Master": {"replicas": 1}}}
  variables:
    master-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "1", "PADDLE_MASTER": "j-master-0:36543", "PADDLE_SERVER_NUM": "1"}
paddle-no-replicas-no-ports:
  job: {"kind": "paddlejob", "roles": {"Worker": {"replicas": 1}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "1", "PADDLE_MASTER": "j-worker-0:36543"}
paddle-ps-master-2workers:
  job: {"kind": "paddlejob", "roles": {"Master": {"replicas": 1}, "Worker": {"replicas": 2}}}
  variables:
    master-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "3", "PADDLE_MASTER": "j-master-0:36543", "PADDLE_SERVER_NUM": "1"}
    worker-0: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "3", "PADDLE_MASTER": "j-master-0:36543", "PADDLE_TRAINER_NUM": "1"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "3", "PADDLE_MASTER": "j-master-0:36543", "PADDLE_TRAINER_NUM": "1"}
pytorch-elastic-max-only:
  job: {"kind": "pytorchjob", "roles": {"Worker": {"replicas": 2}}, "elastic": {"maxReplicas": 3}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "3:3"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "3:3"}
pytorch-elastic-min-only:
  job: {"kind": "pytorchjob", "roles": {"Worker": {"replicas": 2}}, "elastic": {"minReplicas": 1}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "1:1"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "1:1"}
pytorch-elastic-neither:
  job: {"kind": "pytorchjob", "roles": {"Worker": {"replicas": 2}}, "elastic": {}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "2:2"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "2:2"}
pytorch-elastic-workers:
  job: {"kind": "pytorchjob", "roles": {"Worker": {"replicas": 2}}, "elastic": {"rdzvBackend": "c10d", "minReplicas": 1, "maxReplicas": 3, "maxRestarts": 5}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "1:3", "PET_MAX_RESTARTS": "5"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_RDZV_BACKEND": "c10d", "PET_NNODES": "1:3", "PET_MAX_RESTARTS": "5"}
pytorch-master-2workers:
  job: {"kind": "pytorchjob", "roles": {"Master": {"replicas": 1}, "Worker": {"replicas": 2}}}
  variables:
    master-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "3", "RANK": "0", "PET_NODE_RANK": "0", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "3"}
    worker-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "3", "RANK": "1", "PET_NODE_RANK": "1", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "3"}
    worker-1: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "3", "RANK": "2", "PET_NODE_RANK": "2", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "3"}
pytorch-master-only:
  job: {"kind": "pytorchjob", "roles": {"Master": {"replicas": 1}}}
  variables:
    master-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "1", "RANK": "0", "PET_NODE_RANK": "0", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "1"}
pytorch-nproc-per-node:
  job: {"kind": "pytorchjob", "roles": {"Master": {"replicas": 1}, "Worker": {"replicas": 2}}, "nproc_per_node": "4"}
  variables:
    master-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "12", "RANK": "0", "PET_NODE_RANK": "0", "PET_NPROC_PER_NODE": "4", "PET_NNODES": "3"}
    worker-0: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "12", "RANK": "1", "PET_NODE_RANK": "1", "PET_NPROC_PER_NODE": "4", "PET_NNODES": "3"}
    worker-1: {"PYTHONUNBUFFERED": "1", "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "12", "RANK": "2", "PET_NODE_RANK": "2", "PET_NPROC_PER_NODE": "4", "PET_NNODES": "3"}
pytorch-user-env:
  job: {"kind": "pytorchjob", "roles": {"Master": {"replicas": 1, "env": {"MASTER_PORT": "1234", "MINE": "x"}}}}
  variables:
    master-0: {"MASTER_PORT": "23456", "MINE": "x", "PYTHONUNBUFFERED": "1", "PET_MASTER_PORT": "23456", "MASTER_ADDR": "j-master-0", "PET_MASTER_ADDR": "j-master-0", "WORLD_SIZE": "1", "RANK": "0", "PET_NODE_RANK": "0", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "1"}
pytorch-workers-only:
  job: {"kind": "pytorchjob", "roles": {"Worker": {"replicas": 2}}}
  variables:
    worker-0: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "2"}
    worker-1: {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "auto", "PET_NNODES": "2"}
tf-1worker:
  job: {"kind": "tfjob", "roles": {"Worker": {"replicas": 1}}}
  variables:
    worker-0: {}
tf-2workers:
  job: {"kind": "tfjob", "roles": {"Worker": {"replicas": 2}}}
  variables:
    worker-0: {"TF_CONFIG": "{\"cluster\":{\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"worker\",\"index\":0},\"environment\":\"cloud\"}"}
    worker-1: {"TF_CONFIG": "{\"cluster\":{\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"worker\",\"index\":1},\"environment\":\"cloud\"}"}
tf-chief-workers-ps-evaluator:
  job: {"kind": "tfjob", "roles": {"Chief": {"replicas": 1}, "Worker": {"replicas": 2}, "PS": {"replicas": 1}, "Evaluator": {"replicas": 1}}}
  variables:
    chief-0: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"evaluator\":[\"j-evaluator-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"chief\",\"index\":0},\"environment\":\"cloud\"}"}
    evaluator-0: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"evaluator\":[\"j-evaluator-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"evaluator\",\"index\":0},\"environment\":\"cloud\"}"}
    ps-0: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"evaluator\":[\"j-evaluator-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"ps\",\"index\":0},\"environment\":\"cloud\"}"}
    worker-0: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"evaluator\":[\"j-evaluator-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"worker\",\"index\":0},\"environment\":\"cloud\"}"}
    worker-1: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"evaluator\":[\"j-evaluator-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"worker\",\"index\":1},\"environment\":\"cloud\"}"}
tf-dynamic-worker:
  job: {"kind": "tfjob", "roles": {"Worker": {"replicas": 2}, "PS": {"replicas": 1}}, "dynamic_workers": true}
  variables:
    ps-0: {"TF_CONFIG": "{\"cluster\":{\"worker\":{},\"ps\":[\"j-ps-0:2222\"]},\"task\":{\"type\":\"ps\",\"index\":0}}"}
    worker-0: {"TF_CONFIG": "{\"cluster\":{\"worker\":{\"0\":\"j-worker-0:2222\"},\"ps\":[\"j-ps-0:2222\"]},\"task\":{\"type\":\"worker\",\"index\":0}}"}
    worker-1: {"TF_CONFIG": "{\"cluster\":{\"worker\":{\"1\":\"j-worker-1:2222\"},\"ps\":[\"j-ps-0:2222\"]},\"task\":{\"type\":\"worker\",\"index\":1}}"}
tf-lowercase-roles:
  job: {"kind": "tfjob", "roles": {"chief": {"replicas": 1}, "worker": {"replicas": 2}, "ps": {"replicas": 1}}}
  variables:
    chief-0: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"chief\",\"index\":0},\"environment\":\"cloud\"}"}
    ps-0: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"ps\",\"index\":0},\"environment\":\"cloud\"}"}
    worker-0: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"worker\",\"index\":0},\"environment\":\"cloud\"}"}
    worker-1: {"TF_CONFIG": "{\"cluster\":{\"chief\":[\"j-chief-0:2222\"],\"ps\":[\"j-ps-0:2222\"],\"worker\":[\"j-worker-0:2222\",\"j-worker-1:2222\"]},\"task\":{\"type\":\"worker\",\"index\":1},\"environment\":\"cloud\"}"}
tf-master-custom-port:
  job: {"kind": "tfjob", "roles": {"Master": {"replicas": 1, "port": 3333}, "Worker": {"replicas": 1}}}
  variables:
    master-0: {"TF_CONFIG": "{\"cluster\":{\"master\":[\"j-master-0:3333\"],\"worker\":[\"j-worker-0:2222\"]},\"task\":{\"type\":\"master\",\"index\":0},\"environment\":\"cloud\"}"}
    worker-0: {"TF_CONFIG": "{\"cluster\":{\"master\":[\"j-master-0:3333\"],\"worker\":[\"j-worker-0:2222\"]},\"task\":{\"type\":\"worker\",\"index\":0},\"environment\":\"cloud\"}"}
xgboost-master-2workers:
  job: {"kind": "xgboostjob", "roles": {"Master": {"replicas": 1}, "Worker": {"replicas": 2}}}
  variables:
    master-0: {"MASTER_PORT": "9999", "MASTER_ADDR": "j-master-0", "WORLD_SIZE": "3", "RANK": "0", "PYTHONUNBUFFERED": "1", "WORKER_PORT": "9999", "WORKER_ADDRS": "j-worker-0,j-worker-1"}
    worker-0: {"MASTER_PORT": "9999", "MASTER_ADDR": "j-master-0", "WORLD_SIZE": "3", "RANK": "1", "PYTHONUNBUFFERED": "1", "WORKER_PORT": "9999", "WORKER_ADDRS": "j-worker-0,j-worker-1"}
    worker-1: {"MASTER_PORT": "9999", "MASTER_ADDR": "j-master-0", "WORLD_SIZE": "3", "RANK": "2", "PYTHONUNBUFFERED": "1", "WORKER_PORT": "9999", "WORKER_ADDRS": "j-worker-0,j-worker-1"}
