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
# The fifth column is the typical latency, or the message rate. On a busy machine perftest may fail
# to calibrate its clock; it says so, and then prints no figure for that size.
results=$(awk -v count=$((iterations * queue_pairs)) '
	/^Correlation coefficient/ { uncalibrated++ }
	$1 ~ /^[0-9]+$/ && $2 == count { if ($5 ~ /^[0-9.]+$/ && $5 > 0) timed++; else untimed++ }
	END { print timed + (untimed < uncalibrated ? untimed : uncalibrated) }' client)
((results == sizes)) || fail "expected $sizes lines of results, found $results"
