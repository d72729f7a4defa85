#!/bin/sh
# A subscriber fails, the waits grow and flatten at the cap, the subscriber
# recovers and every event arrives. Usage: run.sh [PATH-TO-BACKSTOP]
set -eu

backstop=${1:-backstop}
manifest=$(dirname "$0")/demo.yaml
events=3
outage=9s
scratch=$(mktemp -d)
sink='' serve=''

finish() {
	for pid in $serve $sink; do kill "$pid" 2>/dev/null || true; done
	wait
	rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 130' INT TERM

fail() {
	echo "The demo failed: $1" >&2
	cat "$scratch"/*.log >&2
	exit 1
}

# wait_for_log PID LOG PATTERN prints the group of PATTERN once process PID has logged it.
wait_for_log() {
	poll_count=0
	while :; do
		is_running=true
		kill -0 "$1" 2>/dev/null || is_running=false
		sed -n "s|.*$3.*|\1|p" "$scratch/$2" | grep . && return
		poll_count=$((poll_count + 1))
		if ! $is_running || [ $poll_count -gt 600 ]; then fail "$2 never had a line like $3"; fi
		sleep 0.1
	done
}

echo "== The retry policy in $manifest"
"$backstop" schedule -f "$manifest"

# Port 0 lets the system pick ports that are free.
touch "$scratch/sink.log" "$scratch/serve.log"
"$backstop" sink --listen 127.0.0.1:0 --fail-for $outage --count $events 2>"$scratch/sink.log" &
sink=$!
subscriber=$(wait_for_log $sink sink.log 'Listening on \(http://[0-9.:]*\)')
BACKSTOP_DATA_DIR=$scratch/data "$backstop" serve -f "$manifest" --resolve "billing=$subscriber" \
	--listen 127.0.0.1:0 --admin 127.0.0.1:0 2>"$scratch/serve.log" &
serve=$!
ingress=$(wait_for_log $serve serve.log 'listen=\([0-9.:]*\)')
admin=$(wait_for_log $serve serve.log 'admin=\([0-9.:]*\)')

echo
echo "== Backstop takes events at http://$ingress/default/orders"
echo "== Its console and admin address is http://$admin"
echo "== Sending $events events to a subscriber that is down for $outage. It prints the gap since each one's last attempt."
"$backstop" send "http://$ingress/default/orders" --count $events --type order.created --id 'order-{n}' >/dev/null ||
	fail "the events were not accepted"

summary=$(wait_for_log $sink sink.log '\(Accepted .*\)')
wait $sink || fail "not every event arrived"
sink=''
echo "== The subscriber recovered and every event arrived. $summary"
