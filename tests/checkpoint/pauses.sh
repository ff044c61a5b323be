#!/usr/bin/env bash
# usage: pauses.sh SECONDS TIMEOUT
# Copies between two hosts while the network is cut: for that long, and for good.
source "$(dirname "$0")/../shell/hosts.sh"
make_hosts 1500
source "$(dirname "$0")/common.sh"
pause_s=$1 timeout_s=$2

# Packets go to a hardware address that nobody has, so neither host is told.
cut_network() {
	ip neighbour replace 192.0.2.2 lladdr 02:00:00:00:00:02 dev near
	"${far[@]}" ip neighbour replace 192.0.2.1 lladdr 02:00:00:00:00:01 dev far
}

mend_network() {
	ip neighbour flush dev near nud all
	"${far[@]}" ip neighbour flush dev far nud all
}

# start_copy OPTION...: as process $client, from the pipe that is descriptor 3.
start_copy() {
	prints '' "$adverb" keygen key
	on_server=("${far[@]}")
	serve --key key --listen 192.0.2.2:0
	mkfifo pipe
	"$adverb" cp --key key "$@" - "${at}file" <pipe 2>client.err &
	client=$!
	exec 3>pipe
	noise 600000 | tee sent >&3
	eventually has_data dir
}

test_a_copy_outlasts_a_pause_shorter_than_its_timeout() {
	start_copy --timeout "$timeout_s"
	cut_network
	noise 2000000 | tee -a sent >&3
	exec 3>&-
	sleep "$pause_s"
	mend_network
	wait "$client" || fail "$(<client.err)"
	cmp sent dir/file
}

test_a_cut_network_is_named_at_both_ends() {
	start_copy --timeout 5
	cut_network
	exec 3>&-
	ends_with 1 "$client"
	mend_network
	mentions client.err 'its host is down, or the network is cut'
	eventually grep -q 'no answer within its time-out: the network was cut' server.err
}

run_tests
