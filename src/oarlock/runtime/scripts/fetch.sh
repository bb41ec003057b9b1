#!/bin/sh
# Runs fetch.py in the job's own Python, which has the library for the job's storage.
exec "$(command -v python || command -v python3)" "$(dirname "$0")/fetch.py" "$@"
