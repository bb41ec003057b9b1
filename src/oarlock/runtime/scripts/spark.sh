#!/bin/sh
# Starts a replica of a Spark job: `sh spark.sh SPARK-SUBMIT-ARGUMENTS...`.
#
# Each job is its own standalone Spark cluster, which authenticates with the job's key. The driver's replica runs
# the master and then spark-submit. An executor's replica runs a worker that has room for exactly one executor.

[ -n "$BASH_VERSION" ] || exec bash "$0" "$@" # Spark's own scripts need bash too.

folder=$OARLOCK_SPARK_FOLDER
master=$OARLOCK_SPARK_MASTER
host=$OARLOCK_SPARK_HOST

find_spark() {
  local python submit
  [ -z "$SPARK_HOME" ] || return 0
  python=$(command -v "${PYSPARK_PYTHON:-python3}") &&
    SPARK_HOME=$("$python" -c 'import importlib.util as u; print(*u.find_spec("pyspark").submodule_search_locations)' 2>/dev/null)
  [ -x "$SPARK_HOME/bin/spark-class" ] && return
  submit=$(command -v spark-submit) && SPARK_HOME=$(dirname "$(dirname "$(readlink -f "$submit")")")
  [ -x "$SPARK_HOME/bin/spark-class" ] || SPARK_HOME=/opt/spark
}

# Hadoop refuses a uid that has no user name. The stock image's entrypoint adds a name with nss_wrapper, but Oarlock
# does not run the entrypoint, so this does the same.
name_the_user() {
  local wrapper
  id -un >/dev/null 2>&1 && return
  for wrapper in /usr/lib/libnss_wrapper.so /usr/lib/*/libnss_wrapper.so; do
    [ -f "$wrapper" ] || continue
    echo "spark:x:$(id -u):$(id -g)::$folder:/bin/false" >"$folder/passwd"
    echo "spark:x:$(id -g):" >"$folder/group"
    export LD_PRELOAD=$wrapper NSS_WRAPPER_PASSWD=$folder/passwd NSS_WRAPPER_GROUP=$folder/group
  done
}

# The properties go into a file, so that the job's key does not show in a process list.
write_properties() {
  cat "${SPARK_CONF_DIR:-$SPARK_HOME/conf}/spark-defaults.conf" 2>/dev/null
  printf '\n%s %s' \
    spark.authenticate true \
    spark.authenticate.secret "$OARLOCK_JOB_KEY" \
    spark.master.rest.enabled false \
    spark.master.ui.decommission.allow.mode DENY \
    spark.ui.killEnabled false \
    spark.ui.showConsoleProgress false \
    spark.driver.host "$host" \
    spark.jars.ivy "$folder/ivy"
}

daemon() { # `daemon CLASS ARGUMENTS...` runs Spark's master or worker.
  local class=$1 && shift
  SPARK_DAEMON_MEMORY=${SPARK_DAEMON_MEMORY:-128m} \
    SPARK_DAEMON_JAVA_OPTS="-XX:+UseSerialGC -XX:TieredStopAtLevel=1 $SPARK_DAEMON_JAVA_OPTS" \
    exec "$SPARK_HOME/bin/spark-class" "org.apache.spark.deploy.$class" \
    --host "$host" --webui-port 0 --properties-file "$folder/spark.conf" "$@"
}

# Prints the folders to spill to. Nothing is mounted for those of spark.local.dir, so this user may be unable to use one.
spill_folders() {
  local IFS=, each usable=()
  for each in $OARLOCK_SPARK_LOCAL_DIRS; do
    if mkdir -p "$each" 2>/dev/null && [ -w "$each" ]; then
      usable+=("$each")
    else
      echo "oarlock: cannot write to $each, so Spark does not spill there. Check spark.local.dir" >&2
    fi
  done
  echo "${usable[*]:-$folder/scratch}"
}

answers() { (exec 3<>"/dev/tcp/$1/${master##*:}") 2>/dev/null; }

# The stock image has Spark in /opt/spark. Map arguments under that path to the same files in $SPARK_HOME.
relocate() {
  local word path
  for word; do
    path=${word#local://} path=${path#file://}
    if [[ $path == /opt/spark/* && ! -e $path ]]; then
      word=$SPARK_HOME/${path#/opt/spark/}
      [[ -e $word || $word != */spark-examples*.jar ]] || word=$(ls "$SPARK_HOME"/examples/jars/spark-examples*.jar 2>/dev/null | head -n 1)
      [ -e "$word" ] || { echo "oarlock: cannot find $path: the Spark in $SPARK_HOME has no such file" && exit 1; }
    fi
    arguments+=("$word")
  done
}

run_driver() {
  local arguments=() pid code
  relocate "$@"
  daemon master.Master --port "${master##*:}" >"$folder/master.log" 2>&1 &
  pid=$!
  until answers "$host"; do
    kill -0 "$pid" 2>/dev/null || { cat "$folder/master.log" && exit 1; }
    sleep 0.2
  done
  [[ $host != *:* ]] || host=[$host]
  "$SPARK_HOME/bin/spark-submit" --master "spark://$host:${master##*:}" --properties-file "$folder/spark.conf" "${arguments[@]}"
  code=$?
  kill -KILL "$pid" 2>/dev/null && wait "$pid" 2>/dev/null
  exit "$code"
}

# The worker writes its executors' output to files, so copy those to the replica's log. Keep looking for new files,
# because the worker replaces an executor that dies.
show_executors_logs() {
  local file
  while sleep 1; do
    for file in "$folder"/work/*/*/std{out,err}; do
      [[ -f $file && ! -e $file.shown ]] && touch "$file.shown" && { tail -n +1 -f "$file" & }
    done
  done
}

run_executor() {
  until answers "${master%:*}"; do sleep 0.2; done # The worker's own retries are many seconds apart.
  export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} # Executors run in another folder, but import the job's modules.
  rm -rf "$folder/work"
  show_executors_logs &
  (daemon worker.Worker $OARLOCK_SPARK_OFFER --work-dir "$folder/work" "spark://$master") >"$folder/worker.log" 2>&1
  code=$?
  tail -n 30 "$folder/worker.log"
  exit "$code"
}

find_spark
if [ ! -x "$SPARK_HOME/bin/spark-class" ]; then
  echo "oarlock: cannot run Spark: $SPARK_HOME has none. Install pyspark, use an image with Spark, or set SPARK_HOME"
  exit 127
fi
mkdir -p "$folder" && (umask 077 && write_properties >"$folder/spark.conf") || exit
name_the_user
export SPARK_HOME SPARK_LOCAL_IP=127.0.0.1 # Only the web UIs listen on this address. Everything else uses $host.
export SPARK_LOCAL_DIRS=${SPARK_LOCAL_DIRS:-$(spill_folders)}
"run_$OARLOCK_SPARK_PART" "$@"
