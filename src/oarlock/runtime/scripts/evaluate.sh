#!/bin/sh
# An evaluation's replica: `sh evaluate.sh COMMAND...`.
#
# It runs the command, copies what that wrote at METRICS_PATH to OARLOCK_RESULTS, and exits as check_results.py
# decides. Given no command, it runs beside the image's own command, and SIGTERM tells it when that has ended.

export METRICS_PATH="${METRICS_PATH:-$OARLOCK_OUTPUT_DIR/metrics.json}"
work=$OARLOCK_RESULTS
room=524289 # One byte more than check_results.py accepts, so that it can tell when there is too much.

each_file() { # FUNCTION, which gets $file and $name.
  if [ -d "$METRICS_PATH" ]; then
    for file in "${METRICS_PATH%/}"/*; do
      name=${file##*/}
      case $name in *.[Jj][Ss][Oo][Nn] | *.[Jj][Ss][Oo][Nn][Ll] | *.[CcTt][Ss][Vv]) [ ! -f "$file" ] || "$1" ;; esac
    done
  elif [ -f "$METRICS_PATH" ]; then
    file=$METRICS_PATH name=${METRICS_PATH##*/} && "$1"
  fi
}

# An earlier evaluation's results must not pass for this one's. Comparing a file with its own old time needs no clock.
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

eval "$OARLOCK_JUDGE" || exit # This is empty where check_results.py has a container of its own.
until=$(($(date +%s) + 120))
until [ -e "$work/verdict" ]; do
  [ "$(date +%s)" -lt "$until" ] || { echo "oarlock: the container oarlock-judge has not read the results" && exit 1; }
  sleep 0.1 2>/dev/null || sleep 1
done
[ "$code" = 0 ] || exit "$code"
cat "$work/verdict"
! grep -q '^oarlock: missed' "$work/verdict"
