#!/usr/bin/env bash
# usage: pingpong.sh PROGRAM [OPTION...]
# One of rdma-core's ibv_*_pingpong programs finishes all its exchanges on both sides.
source "$(dirname "$0")/../shell/client.sh"

# More than the default receive depth of 500, so that the programs refill their receive queues.
iterations=600
[[ $1 != ibv_xsrq_pingpong ]] || claim_files /tmp/xrc_domain
run_pair "$@" -p "$pair_port" -n "$iterations"
for side in server client; do
	if [[ $1 == ibv_xsrq_pingpong ]]; then
		expect $side '^success$'
	else
		expect $side "^$iterations iters in [0-9.]+ seconds"
	fi
	# What -c finds is printed, and leaves the exit code alone.
	if grep 'invalid data' $side; then
		fail "the $side received wrong bytes"
	fi
done
