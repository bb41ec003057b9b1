#!/bin/sh
# Starts a replica of a Volcano job: `sh volcano.sh COMMAND...`. It writes each task's host file, as the plugin svc
# does. With the plugin ssh, mpi.sh then gives the command its remote shell. A command that only prepares for an sshd
# runs first, and starts OARLOCK_AGENT where it would start that.

mkdir -p "$OARLOCK_HOST_FILES" || exit
for task in $OARLOCK_TASKS; do
  hosts=$(printenv "VC_$(echo "$task" | tr a-z A-Z)_HOSTS")
  printf %s "$hosts" | tr , '\n' >"$OARLOCK_HOST_FILES/$task.host"
done
export OARLOCK_AGENT="$(dirname "$0")/mpi.sh"
[ "$OARLOCK_MPI_PART" != worker-with-command ] || exec sh "$OARLOCK_AGENT" "$@"
exec "$@"
