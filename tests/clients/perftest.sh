#!/usr/bin/env bash
# usage: perftest.sh PROGRAM ITERATIONS [OPTION...]
# One of perftest's programs reports a result for each message size that it was asked for.
source "$(dirname "$0")/../shell/client.sh"

program=$1 iterations=$2
shift 2
options=" $* "
connection=RC
[[ ! $options =~ \ -c\ ([A-Z]+) ]] || connection=${BASH_REMATCH[1]}
[[ $connection != XRC ]] || claim_files /tmp/xrc_domain_{server,client}
# Latencies come in cycles, because on a busy machine perftest may fail to calibrate its clock.
[[ $program != *_lat ]] || set -- -C "$@"
run_pair "$program" -F -p "$pair_port" -n "$iterations" "$@"

expect client "Device\s+: $client_device\$"
expect client "Connection type\s+: $connection\b"

# -a doubles the size from 2 bytes to 8 MiB, or for UD to the MTU.
sizes=1
if [[ $options == *" -a "* ]]; then
	sizes=23
	[[ $connection != UD ]] || sizes=12
	[[ $connection != UD ]] || ! grep -qE 'Mtu\s+: 1024' client || sizes=10
fi
queue_pairs=1
[[ ! $options =~ \ -q\ ([0-9]+) ]] || queue_pairs=${BASH_REMATCH[1]}
# A line comes only after every request of its size has completed well. Its fifth column is the
# typical latency. A rate would say no more than whether perftest has calibrated its clock.
awk -v count=$((iterations * queue_pairs)) -v latency="${program##*_}" '
	$1 ~ /^[0-9]+$/ && $2 == count && (latency != "lat" || $5 > 0) { print $1 }' client >sizes
(($(sort -u sizes | wc -l) == sizes)) || fail "expected results for $sizes sizes, found: $(xargs <sizes)"
if grep -iE 'error|fail|couldn.t' server client; then
	fail "perftest complained"
fi
