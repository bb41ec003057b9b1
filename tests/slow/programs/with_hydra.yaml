num_nodes: ${oc.decode:${oc.env:PET_NNODES}}
devices: ${oc.decode:${oc.env:PET_NPROC_PER_NODE}}
hydra:
  job:
    chdir: true
  run:
    dir: ${oc.env:OARLOCK_OUTPUT_DIR}/${oc.env:OARLOCK_REPLICA}
