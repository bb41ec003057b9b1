#!/bin/sh
# Starts a replica of a Ray job: `sh ray.sh COMMAND...`. It finds the Python that has Ray, and ray_replica.py does the rest.

if [ -n "$OARLOCK_RAY_SETUP" ]; then # It runs in this shell, so that it can activate an environment.
  [ -n "$BASH_VERSION" ] || ! command -v bash >/dev/null || exec bash "$0" "$@"
  eval "$OARLOCK_RAY_SETUP" || exit
fi

for python in python python3; do
  if "$python" -c 'import importlib.util as u; u.find_spec("ray").origin.strip()' 2>/dev/null; then
    exec "$python" "$(dirname "$0")/ray_replica.py" "$@"
  fi
done
echo "oarlock: cannot run Ray: no Python here has it. Install 'ray[default]', or use an image such as rayproject/ray"
exit 127
