#!/bin/sh
# Supervisors of release 0.1.0 that outlive an upgrade run this file. See docs/development.md.
exec sh "$(dirname "$0")/../../runtime/scripts/mpi.sh" "$@"
