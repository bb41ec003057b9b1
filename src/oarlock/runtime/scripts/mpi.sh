#!/bin/sh
# Starts a replica of an MPI job: `sh mpi.sh COMMAND...`.
#
# A worker runs mpi_agent.py, which replaces sshd. The launcher writes the host files, configures Open MPI, MPICH and
# Intel MPI to use those files and the agent, waits until the workers answer, and runs the command. MPI settings that
# the job has in its own environment are not overridden.

agent="$(dirname "$0")/mpi_agent.py"
folder=$OARLOCK_MPI_FOLDER

if [ "$OARLOCK_MPI_HOSTS" != localhost ] && ! python=$(command -v python3 || command -v python); then
  echo "oarlock: cannot run the MPI agent: the image has no Python. Add python3 to it, or use --via operator"
  exit 127
fi
mkdir -p "$folder" || exit
# Workers need this file too: Open MPI 4's daemon crashes if it is missing, although it never runs it.
printf '#!/bin/sh\nexec "%s" -I "%s" run "$@"\n' "$python" "$agent" >"$folder/rsh" && chmod +x "$folder/rsh"
case $OARLOCK_MPI_PART in
worker) exec "$python" -I "$agent" serve ;;
worker-with-command) exec "$python" -I "$agent" serve "$@" ;;
esac

for host in $OARLOCK_MPI_HOSTS; do echo "$host slots=$OARLOCK_MPI_SLOTS"; done >"$folder/hostfile.openmpi"
for host in $OARLOCK_MPI_HOSTS; do echo "$host:$OARLOCK_MPI_SLOTS"; done >"$folder/hostfile.hydra"
cp "$folder/hostfile.$OARLOCK_MPI_FORMAT" "$folder/hostfile"
printf '#!/bin/sh\ncat "$OARLOCK_MPI_FOLDER/hostfile.hydra"\n' >"$folder/discover_hosts.sh"
chmod +x "$folder/discover_hosts.sh"
echo -print-all-exitcodes >"$folder/hydra.conf" # Without this, MPICH does not say which rank failed.

offer() { # `offer VALUE NAME...` exports each NAME as VALUE, unless it is already set.
  value=$1 && shift
  for name; do eval "[ -n \"\${$name+set}\" ] || export $name=\"\$value\""; done
}
offer "$folder/hostfile.openmpi" OMPI_MCA_orte_default_hostfile PRTE_MCA_prte_default_hostfile
offer "$folder/hostfile.hydra" HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE
offer "$folder/hydra.conf" HYDRA_CONFIG_FILE
# Turn off core binding, or jobs that share a machine would all be bound to its first cores.
offer none OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy

if [ "$OARLOCK_MPI_HOSTS" != localhost ]; then
  offer "$folder/rsh" OMPI_MCA_plm_rsh_agent PRTE_MCA_plm_ssh_agent HYDRA_LAUNCHER_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC
  offer rsh HYDRA_LAUNCHER I_MPI_HYDRA_BOOTSTRAP
  offer true OMPI_MCA_orte_keep_fqdn_hostnames PRTE_MCA_prte_keep_fqdn_hostnames
  offer true OMPI_MCA_plm_rsh_no_tree_spawn PRTE_MCA_plm_ssh_no_tree_spawn
  offer true OMPI_MCA_orte_leave_session_attached # Without this, mpirun waits forever for a daemon that has died.
  unset OARLOCK_REPLICA # MPICH would pass the launcher's value on to every rank.
  "$python" -I "$agent" await $OARLOCK_MPI_HOSTS || exit
fi
exec "$@"
