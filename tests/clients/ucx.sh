#!/usr/bin/env bash
# usage: ucx.sh TEST ITERATIONS [OPTION...]
# ucx_perftest finishes with nothing but UCX's verbs transports to choose from.
source "$(dirname "$0")/../shell/client.sh"

test=$1 iterations=$2
shift 2
export UCX_TLS=rc_verbs,ud_verbs UCX_LOG_LEVEL=info
run_pair ucx_perftest -p "$pair_port" -t "$test" -n "$iterations" -w 100 "$@"

expect client "rc_verbs/$client_device:1"
expect client "^Final:\s+$iterations\s+[0-9.]+\s"
if grep -E 'UCX +(ERROR|WARN)' server client; then
	fail "UCX complained"
fi
