#!/bin/sh
# Runs an evaluation's command and collects its results: `sh evaluate.sh COMMAND...`.
#
# It copies the files that the command wrote at METRICS_PATH to OARLOCK_RESULTS, and waits for the verdict of
# check_results.py. It fails if the command failed or a requirement was missed. With no COMMAND, it runs alongside the
# image's entrypoint, and SIGTERM tells it when the entrypoint has ended.

export METRICS_PATH="${METRICS_PATH:-$OARLOCK_OUTPUT_DIR/metrics.json}"
work=$OARLOCK_RESULTS
room=524289 # One byte more than check_results.py accepts, so that it can tell when there is too much.

each_file() { # Calls the function $1 for each results file, with $file and $name set.
  if [ -d "$METRICS_PATH" ]; then
    for file in "${METRICS_PATH%/}"/*; do
      name=${file##*/}
      case $name in *.[Jj][Ss][Oo][Nn] | *.[Jj][Ss][Oo][Nn][Ll] | *.[CcTt][Ss][Vv]) [ ! -f "$file" ] || "$1" ;; esac
    done
  elif [ -f "$METRICS_PATH" ]; then
    file=$METRICS_PATH name=${METRICS_PATH##*/} && "$1"
  fi
}

# Results that an earlier evaluation left must not be taken for new ones. So record each file's modification time
# before the command runs, and copy only files whose time has changed. This does not depend on any clock being right.
note_time() { touch -r "$file" "$work/times/$name"; }
is_newer() { [ -n "$(find -L "$1" -newer "$2")" ]; }

copy() {
  case $file in /*) ;; *) file=./$file ;; esac
  if [ -e "$work/times/$name" ] && ! is_newer "$file" "$work/times/$name" && ! is_newer "$work/times/$name" "$file"; then
    : >"$work/old"
  elif [ "$room" -gt 0 ]; then
    head -c "$room" "$file" >"$work/files/$name" 2>>"$work/errors"
    room=$((room - $(wc -c <"$work/files/$name")))
  fi
}

rm -rf "$work"
(umask 0 && mkdir -p "$work/files" "$work/times") || exit # check_results.py may run as another user.
each_file note_time

if [ $# = 0 ]; then
  trap : TERM
  : >"$work/watching"
  sleep 3650d &
  wait
  code=0
else
  mkdir -p -- "$(dirname -- "$METRICS_PATH.")" 2>/dev/null
  "$@"
  code=$?
fi

umask 022
each_file copy
[ ! -d "$METRICS_PATH" ] || : >"$work/folder"
[ ! -d "$METRICS_PATH" ] || ls -- "$METRICS_PATH" >/dev/null 2>>"$work/errors"
printf %s "$METRICS_PATH" >"$work/path"
: >"$work/ready"

eval "$OARLOCK_JUDGE" || exit # Runs check_results.py. The variable is empty if a sidecar runs it instead.
until=$(($(date +%s) + 120))
until [ -e "$work/verdict" ]; do
  [ "$(date +%s)" -lt "$until" ] || { echo "oarlock: the container oarlock-judge has not read the results" && exit 1; }
  sleep 0.1 2>/dev/null || sleep 1
done
[ -z "$OARLOCK_RESULTS_COPY" ] || cp "$work/bundle" "$OARLOCK_RESULTS_COPY" # On a claim, they outlast the pod.
[ "$code" = 0 ] || exit "$code"
cat "$work/verdict"
! grep -q '^oarlock: missed' "$work/verdict"
