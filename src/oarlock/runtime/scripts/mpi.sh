#!/bin/sh
# Starts a replica of a job whose launcher reaches the workers by a remote shell: `sh mpi.sh COMMAND...`.
#
# A worker runs mpi_agent.py, which replaces sshd. The launcher writes the host files, configures Open MPI, MPICH and
# Intel MPI to use those files and the agent, waits until the workers answer, and runs the command. MPI settings that
# the job has in its own environment are not overridden. Both get stand-ins for ssh and pdsh.
#
# In an elastic job, which has OARLOCK_MPI_LEAST, elastic_hosts.py lists the workers as they come and go.

scripts=$(dirname "$0")
folder=$OARLOCK_MPI_FOLDER

if ! python=$(command -v python3 || command -v python) && [ "$OARLOCK_MPI_HOSTS" != localhost ]; then
  echo "oarlock: cannot run the MPI agent: the image has no Python. Add python3 to it, or use --via operator"
  exit 127
fi

quoted() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }
program() { printf '#!/bin/sh\n%s\n' "$2" >"$folder/$1" && chmod +x "$folder/$1"; }
stand_in() { # `stand_in FILE SCRIPT WORD` writes a program that runs one of our scripts, whatever the job's Python is set to.
  program "$1" "OARLOCK_MPI_FOLDER=$(quoted "$folder") exec $(quoted "$python") -BEs $(quoted "$scripts/$2") $3 \"\$@\""
}
offer() { # `offer VALUE NAME...` exports each NAME as VALUE, unless it is already set.
  value=$1 && shift
  for name; do eval "[ -n \"\${$name+set}\" ] || export $name=\"\$value\""; done
}

mkdir -p "$folder/bin" || exit
if [ -n "$python" ]; then
  stand_in rsh mpi_agent.py run # Workers need it too: Open MPI 4's daemon crashes without it, although it never runs it.
  stand_in bin/ssh remote_shell.py ssh
  stand_in bin/pdsh remote_shell.py pdsh
  [ -z "$OARLOCK_MPI_WRAPS" ] || stand_in "bin/$OARLOCK_MPI_WRAPS" wrap_launcher.py "$OARLOCK_MPI_WRAPS"
  export PATH="$folder/bin:$PATH"
fi

# Turn off core binding, or jobs that share a machine would all be bound to its first cores.
offer none OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy
if [ "$OARLOCK_MPI_HOSTS" != localhost ]; then
  offer "$folder/rsh" OMPI_MCA_plm_rsh_agent PRTE_MCA_plm_ssh_agent HYDRA_LAUNCHER_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC
  offer rsh HYDRA_LAUNCHER I_MPI_HYDRA_BOOTSTRAP
  offer true OMPI_MCA_orte_keep_fqdn_hostnames PRTE_MCA_prte_keep_fqdn_hostnames
  offer true OMPI_MCA_plm_rsh_no_tree_spawn PRTE_MCA_plm_ssh_no_tree_spawn
  offer true OMPI_MCA_orte_leave_session_attached # Without this, mpirun waits forever for a daemon that has died.
fi

if [ "${OARLOCK_MPI_PART:-launcher}" != launcher ]; then
  [ "$OARLOCK_MPI_PART" = worker-with-command ] || set --
  [ -z "$OARLOCK_MPI_LEAST" ] || exec "$python" -BEs "$scripts/elastic_hosts.py" worker "$@"
  [ "$OARLOCK_MPI_HOSTS" = localhost ] || exec "$python" -I "$scripts/mpi_agent.py" serve "$@"
  [ $# != 0 ] || set -- sleep 2147483647 # On one machine nobody calls an agent.
  exec "$@"
fi

for host in $OARLOCK_MPI_HOSTS; do echo "$host slots=$OARLOCK_MPI_SLOTS"; done >"$folder/hostfile.openmpi"
for host in $OARLOCK_MPI_HOSTS; do echo "$host:$OARLOCK_MPI_SLOTS"; done >"$folder/hostfile.hydra"
program discover_hosts.sh "cat $(quoted "$folder/hostfile.hydra")"
echo -print-all-exitcodes >"$folder/hydra.conf" # Without this, MPICH does not say which rank failed.
# A kind of job may show these folders where its launcher looks for hosts.
mkdir -p "$folder/job" "$folder/edl"
ln -sf "$folder/hostfile.$OARLOCK_MPI_FORMAT" "$folder/hostfile"
ln -sf "$folder/hostfile.openmpi" "$folder/job/hostfile"
ln -sf "$folder/hostfile.hydra" "$folder/edl/hostfile"
ln -sf "$folder/discover_hosts.sh" "$folder/edl/discover_hosts.sh"

offer "$folder/hostfile.openmpi" OMPI_MCA_orte_default_hostfile PRTE_MCA_prte_default_hostfile
offer "$folder/hostfile.hydra" HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE
offer "$folder/hydra.conf" HYDRA_CONFIG_FILE

if [ "$OARLOCK_MPI_HOSTS" != localhost ]; then
  unset OARLOCK_REPLICA # MPICH would pass the launcher's value on to every rank.
  rm -f "$folder/lost" # A launcher that is restarted gives its hosts the same names again.
  [ -z "$OARLOCK_MPI_LEAST" ] || exec "$python" -BEs "$scripts/elastic_hosts.py" launcher "$@"
  "$python" -I "$scripts/mpi_agent.py" await $OARLOCK_MPI_HOSTS || exit
fi
exec "$@"
