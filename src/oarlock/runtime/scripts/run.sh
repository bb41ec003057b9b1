#!/bin/sh
# The first process of every replica: `sh run.sh COMMAND...`. It needs only what a POSIX system has.
#
# It waits for the other replicas, unpacks the code, runs the command, and forwards SIGTERM to every process that the
# command started. variables.sh, which is generated for each job, sets the replica's environment and the ok_* settings.
# This script has no job rules of its own: for a job without a driver, the run mode turns the rules into those settings.

. /oarlock/job/variables.sh

say() { echo "oarlock: $*"; }
nap() { sleep 0.2 2>/dev/null || sleep 1; }
now() { date +%s; }

resolve() {
  if command -v getent >/dev/null; then
    getent ahosts "$1" | cut -d ' ' -f 1
  else
    "$ok_python" -c 'import socket, sys; [print(each[4][0]) for each in socket.getaddrinfo(sys.argv[1], None)]' "$1"
  fi 2>/dev/null | sort -u
}

count() { echo $#; }

# Prints a name for one of the job's Services that no DNS cache holds. Not every DNS server answers such names, or
# answers them in full, so they serve only to save time.
#
# DNS caches keep an answer, or the lack of one, for up to 30 seconds, so looking for a peer too soon would delay the
# start by that long. CoreDNS also answers PORT.PROTOCOL.SERVICE, with or without underscores, and the Services have
# eight ports only for this purpose. That makes 32 names, one for each second, so each has expired before it is reused.
uncached_name() {
  ok_turn=$(($(now) % 32))
  case $((ok_turn % 4)) in 0) set -- "$1" '' '' ;; 1) set -- "$1" _ '' ;; 2) set -- "$1" '' _ ;; *) set -- "$1" _ _ ;; esac
  echo "${2}p$((ok_turn / 4)).${3}tcp.$1.$ok_zone"
}

all_resolve() { for ok_host; do [ -n "$(resolve "$ok_host")" ] || return; done; }

# Pods on their nodes' networks may share an address. For those, ok_hosts names the peers, which are not counted then.
peers_are_up() {
  ok_up=$(resolve "$(uncached_name "$ok_service-up")")
  [ "$(count $ok_up)" -lt 2 ] || ok_uncached=yes
  [ "$1" -lt 5 ] || ok_up="$ok_up $(resolve "$ok_service-up.$ok_zone")"
  ok_seen=$(printf '%s\n' $ok_seen $ok_up | sort -u)
  if [ "$(count $ok_seen)" -ge "$ok_peers" ]; then
    all_resolve $ok_lead
  else
    [ -n "$ok_hosts" ] && [ "$1" -ge 5 ] && all_resolve $ok_hosts
  fi
}

wait_for_peers() {
  # The pod's own namespace comes first. Those that the pod's dnsConfig adds come after it.
  ok_zone=$(grep '^search' /etc/resolv.conf | tr ' \t' '\n\n' | grep '^[^.]*\.svc\.' | head -n 1)
  ok_zone=${ok_zone%.}.
  ok_seen= ok_began=$(now) ok_said=
  while [ -z "$ok_ended" ] && [ $(($(now) - ok_began)) -lt "$ok_peers_patience" ]; do
    if peers_are_up $(($(now) - ok_began)); then ok_met=yes && return; fi
    if [ -z "$ok_said" ] && [ $(($(now) - ok_began)) -ge 60 ]; then
      ok_said=yes && say "waiting for its peers: $(count $ok_seen) of $ok_peers are up"
    fi
    nap
  done
  [ -n "$ok_ended" ] || say "not all peers are up after ${ok_peers_patience}s; starting all the same"
}

# Returns whether only the lead and the servers are left. It goes by the plain name of a Service that is kept for this
# question. Every DNS server must answer that in full, and nobody has asked for it before all peers were up, so a cache
# can only make it list too many. An uncached name just tells when it is worth asking.
peers_have_finished() {
  [ -n "$ok_met" ] && [ -z "$ok_hosts" ] && [ "$ok_not_awaited" -le "$ok_peers" ] || return
  [ -z "$ok_uncached" ] || [ "$(count $(resolve "$(uncached_name "$ok_service-up")"))" -le "$ok_not_awaited" ] || return
  set -- $(resolve "$ok_service-left.$ok_zone")
  [ $# -ge 1 ] && [ $# -le "$ok_not_awaited" ]
}

# With no driver, the job ends when the lead replica exits, and Kubernetes then deletes the pods that still run.
# So the lead waits for its peers first, up to the finish timeout.
let_peers_finish() {
  ok_began=$(now)
  while [ -z "$ok_ended" ] && [ $(($(now) - ok_began)) -lt "$ok_finish_timeout" ]; do
    # A pod leaves its Services when its container exits, but counts as running until the kubelet has torn it down.
    if peers_have_finished; then stay_until $(($(now) + 3)); return; fi
    nap
  done
}

# With no driver, Kubernetes deletes the other pods and their logs as soon as one pod fails. A replica that only lost
# its connection, or gave up waiting for a peer, therefore delays its exit. So the replica at fault can fail first and
# keep its log, or else it alone has not failed.
only_lost_its_connection() {
  grep -Eq "$ok_lost" /oarlock/run/tail &&
    ! grep -E '^[A-Za-z_.]*Error: .*[^:]$' /oarlock/run/tail | grep -Evq "$ok_lost"
}

stay_until() { while [ -z "$ok_ended" ] && [ "$(now)" -lt "$1" ]; do nap; done; }

# Signalling every process is safe only as process 1, that is, in a process namespace of our own.
send() { if [ $$ = 1 ]; then kill "-$1" -1; else kill "-$1" 0; fi 2>/dev/null; }

# A replica on a node that was cut off may outlive its run. It must not write over the next run's checkpoints, not even
# on SIGTERM, so it is killed as soon as the claim shows a later attempt, or another pod as the replica's owner.
die_if_superseded() {
  [ "$ok_log" != /dev/null ] || return 0
  ok_successor=
  [ -z "$ok_self" ] || { read -r ok_owner <"$ok_stem.owner"; } 2>/dev/null
  [ "${ok_owner:-$ok_self}" = "$ok_self" ] || ok_successor="its next run"
  for ok_later in "${ok_log%/*/*}"/attempt-*; do
    if [ "${ok_later##*-}" -gt "$OARLOCK_ATTEMPT" ] 2>/dev/null; then ok_successor="attempt ${ok_later##*-}"; fi
  done
  [ -n "$ok_successor" ] || return 0
  say "killed, since $ok_successor has begun" >>"$ok_log"
  send KILL
  exit 137
}

# Kubernetes may start a replica's next pod while the last one is still saving its checkpoint, so this lets that finish.
take_over() {
  ok_began=$(now)
  while [ -z "$ok_ended" ] && [ -e "$ok_stem.ending" ] && [ $(($(now) - ok_began)) -lt "$ok_grace" ]; do nap; done
  rm -f "$ok_stem.ending"
  ok_self="$OARLOCK_POD_IP $(now)"
  echo "$ok_self" >"$ok_stem.owner"
}

# The driver reads these marks. Writing to a named pipe sets its time, so a line counts even before it has ended.
mark_silences() {
  ok_since=$(now) ok_marked=
  touch -r /oarlock/run/out /oarlock/run/heard
  while sleep 1; do
    if [ /oarlock/run/out -nt /oarlock/run/heard ]; then
      touch -r /oarlock/run/out /oarlock/run/heard
      [ -z "$ok_marked" ] || say "printing again"
      ok_since=$(now) ok_marked=
    elif [ -z "$ok_marked" ] && [ $(($(now) - ok_since)) -gt "$ok_stall_timeout" ]; then
      ok_marked=yes && say "silent for the stall timeout"
    fi
  done
}

# A termination message holds 4 KiB. Half is for the end of the log, which it has by default, and half for the stacks.
take_stacks() {
  [ -L /oarlock/run/stacks/python ] && [ -z "$ok_stacks" ] || return 0
  ok_stacks=$(sh /oarlock/job/take_stacks.sh 2000 2>/dev/null)
  [ -z "$ok_stacks" ] || [ "$ok_log" = /dev/null ] || echo "$ok_stacks" >"$ok_stem.stacks"
}

# Without a claim, the output folder goes with the pod.
name_lost_output() {
  [ "$ok_log" = /dev/null ] && [ -n "$ok_tells_of_output" ] || return 0
  set -- "$(cd "$OARLOCK_OUTPUT_DIR" && find . -type f | head -n 1)"
  [ -z "$1" ] || printf '%.80s\n' "oarlock: lost output: ${1#./}"
}

leave_message() {
  [ -w /dev/termination-log ] && [ ! -s /dev/termination-log ] || return 0
  ok_lost_output=$(name_lost_output)
  if [ "$ok_code" = 0 ]; then
    [ -z "$ok_lost_output" ] || printf '\n%s\n' "$ok_lost_output"
  elif [ -n "$ok_stacks$ok_lost_output" ] || [ -e /oarlock/run/told ]; then
    tail -c 2000 /oarlock/run/tail && printf '\n%s\n%s\n' "$ok_lost_output" "$ok_stacks"
  fi >/dev/termination-log
}

# The hook lists the packages of the lead's Python. Only its log can carry so long a line to a client or the driver.
tell_packages() {
  { read -r ok_packages </oarlock/run/stacks/packages; } 2>/dev/null || return
  { read -r ok_told_packages </oarlock/run/told; } 2>/dev/null
  [ "$ok_packages" != "$ok_told_packages" ] || return 0
  printf '%s\n' "$ok_packages" >/oarlock/run/told
  [ "$ok_log" = /dev/null ] || cp /oarlock/run/told "$ok_stem.packages"
  printf 'oarlock: packages: %.60000s (end of the packages)\n' "$ok_packages" >&3
}

signal_all() {
  trap '' TERM
  die_if_superseded
  [ -z "$ok_self" ] || touch "$ok_stem.ending"
  take_stacks
  send TERM
  trap 'ok_ended=yes' TERM
}

run() {
  [ -z "$ok_ended" ] || return 143
  (exec "$@") &
  ok_child=$!
  while :; do # A trapped signal ends `wait` early.
    wait "$ok_child" 2>/dev/null
    ok_status=$?
    kill -0 "$ok_child" 2>/dev/null || return "$ok_status"
  done
}

prepare() {
  if [ -n "$ok_has_code" ] && ! cat /oarlock/code/* | tar -xzof - -C /oarlock/work; then
    say "could not unpack the code" && return 1
  fi
  mkdir -p "$ok_folder" && cd "$ok_folder" || return 1
  [ -n "$ok_requirements" ] || return 0
  [ -f "$ok_requirements" ] || ok_requirements=/oarlock/files/requirements.txt
  run "$ok_python" /oarlock/job/install_requirements.py /oarlock/run/python "$ok_requirements" ||
    { say "could not install the requirements" && return 1; }
}

# Records the stored log's size with the current time, so that its lines can be given timestamps later.
note_size() {
  ok_size=$(wc -c <"$ok_log")
  [ "$ok_size" = "$ok_noted" ] || echo "$ok_size $(now)" >>"$ok_stem.times"
  ok_noted=$ok_size
}

ok_ended= ok_met= ok_uncached= ok_noted= ok_self= ok_owner= ok_stacks= ok_told_packages= ok_stay=0 ok_stem=${ok_log%.log}
ok_python=$(command -v python || command -v python3)
trap 'ok_ended=yes; signal_all' TERM

# If the training container has no command to wrap, this script runs in an init container and only waits for the peers.
if [ $# = 0 ]; then
  if [ "$ok_peers" -gt 1 ]; then wait_for_peers && stay_until $(($(now) + 3)); fi
  exit 0
fi

# The first line lets a reader tell that the kubelet has not rotated the start of the log away.
say "start of the log"
die_if_superseded
mkdir -p "$OARLOCK_OUTPUT_DIR" /oarlock/run/scratch "$(dirname "$ok_log")"
rm -rf /oarlock/run/stacks /oarlock/run/told
[ -z "$OARLOCK_STACKS_DIR" ] || mkdir /oarlock/run/stacks
[ "$ok_log" = /dev/null ] || take_over
rm -f /oarlock/run/out /oarlock/run/copy
mkfifo /oarlock/run/out /oarlock/run/copy
(trap '' TERM && exec tail -c 16384 </oarlock/run/copy >/oarlock/run/tail) &
ok_tail=$!
(trap '' TERM && exec tee -a /oarlock/run/copy "$ok_log" </oarlock/run/out) &
if [ "$ok_log" != /dev/null ]; then (trap '' TERM && while sleep 1; do die_if_superseded && note_size; done) >/dev/null 2>&1 & fi
exec 3>&2 >/oarlock/run/out 2>&1

if [ "$ok_peers" -gt 1 ] && { command -v getent >/dev/null || [ -n "$ok_python" ]; }; then
  wait_for_peers
  # A finished pod's name stops resolving, so let the others see this one first, through their DNS caches if need be.
  if [ -n "$ok_uncached" ] || [ -z "$ok_met" ]; then ok_stay=$(($(now) + 4)); else ok_stay=$(($(now) + 35)); fi
fi
prepare && {
  if [ -n "$ok_stall_timeout" ]; then (exec >&3 2>/dev/null && mark_silences) & fi
  if [ -n "$ok_is_lead" ]; then (exec >/dev/null 2>&1 && until tell_packages; do sleep 1; done) & fi
  run "$@" 3>&-
}
ok_code=$?
[ "$ok_code" = 0 ] || take_stacks # A launcher's ranks have left theirs.
# A command that exits with 0 after SIGTERM has saved a checkpoint, not finished its work.
[ -z "$ok_ended" ] || [ "$ok_code" != 0 ] || ok_code=143

# The tee and tail that copy the log exit once every process that could write to the log has exited.
exec >/dev/null 2>&1
ok_began=$(now) ok_told=$ok_ended
sleep 0.02
while kill -0 "$ok_tail" && [ $(($(now) - ok_began)) -le $((ok_grace + 1)) ]; do
  if [ -z "$ok_told" ] && [ $(($(now) - ok_began)) -ge 2 ]; then ok_told=yes && signal_all; fi
  nap
done
[ "$ok_log" = /dev/null ] || { note_size; rm -f "$ok_stem.ending"; ok_self=; }
[ -z "$ok_is_lead" ] || tell_packages
leave_message
# containerd drops what it has not yet read when a container exits, which after a burst is thousands of lines.
[ "$(wc -c </oarlock/run/tail)" -lt 4096 ] || sleep 1

if [ "$ok_code" = 0 ]; then
  stay_until "$ok_stay"
  [ -z "$ok_not_awaited" ] || let_peers_finish
elif [ -n "$ok_lost" ] && only_lost_its_connection; then
  stay_until $(($(now) + 10))
elif [ -n "$ok_ended" ]; then
  sleep "$ok_lead_start" # At a timeout, let the lead replica exit first, so that its log is the one that is kept.
fi
exit "$ok_code"
