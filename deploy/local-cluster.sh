#!/bin/sh
# Runs three nodes on loopback until Ctrl-C. Their data and logs stay in the directory.
#
#   local-cluster.sh WARREN DIRECTORY
set -eu
warren=$1 dir=$2

mkdir -p "$dir"
[ -s "$dir/secret" ] || (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$dir/secret")
WARREN_CLUSTER_SECRET=$(cat "$dir/secret")
export WARREN_CLUSTER_SECRET

pids=
stop() {
	for pid in $pids; do kill "$pid" 2>/dev/null || true; done
	wait
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

for n in 1 2 3; do
	"$warren" serve --node-name "n$n" --data-dir "$dir/n$n" \
		--amqp-addr "127.0.0.1:$((5671 + n))" --http-addr "127.0.0.1:$((15671 + n))" \
		--cluster-addr "127.0.0.1:$((25670 + 2 * n))" \
		--join 127.0.0.1:25672,127.0.0.1:25674,127.0.0.1:25676 --bootstrap-expect 3 >"$dir/n$n.log" 2>&1 &
	pids="$pids $!"
done

until [ "$(cat "$dir"/n[123].log | grep -c 'ready for clients')" -ge 3 ]; do
	for pid in $pids; do
		kill -0 "$pid" 2>/dev/null || { grep -h '^warren:' "$dir"/n[123].log >&2; exit 1; }
	done
	sleep 0.1
done

n=0
for pid in $pids; do
	n=$((n + 1))
	echo "n$n  amqp://guest:guest@127.0.0.1:$((5671 + n))/  http://127.0.0.1:$((15671 + n))/  pid $pid"
done
echo "Data and logs are in $dir. Press Ctrl-C to stop."
wait
