#!/bin/sh
# Starts a replica of a Volcano job: `sh volcano.sh COMMAND...`. It writes each task's host file, as the plugin svc
# does. With the plugin ssh, mpi.sh then gives the command its remote shell.

mkdir -p "$OARLOCK_HOST_FILES" || exit
for task in $OARLOCK_TASKS; do
  hosts=$(printenv "VC_$(echo "$task" | tr a-z A-Z)_HOSTS")
  printf %s "$hosts" | tr , '\n' >"$OARLOCK_HOST_FILES/$task.host"
done
[ -z "$OARLOCK_MPI_PART" ] || exec sh "$(dirname "$0")/mpi.sh" "$@"
exec "$@"
