#!/usr/bin/env bash
# usage: qperf.sh TEST [OPTION...]
# One of qperf's RDMA tests reports a result above zero, and no error.
source "$(dirname "$0")/../shell/client.sh"

test=$1
shift
pair_start_server "${run[@]}" qperf -lp "$pair_port"
[[ ${CLIENT_HOST:-} ]] && server=192.0.2.1 || server=127.0.0.1
# shellcheck disable=SC2086 # a command and its arguments
pair_run_client ${CLIENT_HOST:-} "${run[@]}" qperf -lp "$pair_port" $server -t 1 "$@" "$test" quit

case $test in
*_lat) result='latency' unit='(ns|us|ms)' ;;
*_mr | ver_*) result='msg_rate' unit='[KM]?/sec' ;;
uc_* | ud_*) result='recv_bw' unit='[KMG]B/sec' ;;
*) result='bw' unit='[KMG]B/sec' ;;
esac
expect client "^$test:$"
expect client "^\s+$result\s+=\s+[1-9][0-9.,]* $unit$"
if grep -iE 'error|fail|mismatch|warning' server client; then
	fail "qperf complained"
fi
