"""The custom resources of Kubeflow's training and MPI operators: TFJob, PyTorchJob and the rest."""
