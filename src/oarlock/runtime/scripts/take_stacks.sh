#!/bin/sh
# `sh take_stacks.sh [MOST]`: run take_stacks.py in a pod, with a Python that has registered or else one on PATH.

for python in "$(readlink /oarlock/run/stacks/python)" python3 python; do
  if command -v "$python" >/dev/null; then
    PYTHONPATH= exec "$python" -S /oarlock/job/take_stacks.py /oarlock/run/stacks "$@"
  fi
done
