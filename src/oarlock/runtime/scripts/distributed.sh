#!/bin/sh
# Starts the leader or a worker of a distributed server: `sh distributed.sh ray|- COMMAND...`.
#
# It writes the replica's hosts to HOSTFILE. With `ray`, it first joins them in a Ray cluster.

backend=$1
shift
mkdir -p "${HOSTFILE%/*}" && printf '%s\n' $OARLOCK_HOSTS >"$HOSTFILE" || exit
until=$(($(date +%s) + 300))

keep_trying() {
  until "$@"; do
    [ "$(date +%s)" -lt "$until" ] || { echo "oarlock: the Ray cluster has not formed after 300s" && exit 1; }
    sleep 2
  done
}

all_have_joined() {
  "$(command -v python || command -v python3)" -c 'import ray, sys
ray.init(address="auto", logging_level="error")
sys.exit(sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]))' "$WORLD_SIZE"
}

if [ "$backend" = ray ] && [ "$ROLE" = leader ]; then
  ray start --head --port=6379 --disable-usage-stats || exit
  keep_trying all_have_joined
elif [ "$backend" = ray ]; then
  command -v ray >/dev/null || { echo "ray: command not found" && exit 127; }
  keep_trying ray start --address="$MASTER_ADDR:6379"
fi
exec "$@"
