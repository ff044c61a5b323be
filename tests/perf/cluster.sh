#!/usr/bin/env bash
# `adverb perf --hosts` among eight hosts, over ssh. Their links are shaped so far below what the
# CPUs can do that only a planted fault makes an outlier.
source "$(dirname "$0")/bridge.sh"

test_the_verdict_names_a_slow_host_a_bad_direction_and_a_dead_host() {
	make_cluster 8 2mbit
	shape 500kbit eth0 on 3
	shape 500kbit port3
	shape_link 500kbit 2 6
	unplug 8
	survey 1 --json --hosts 'node[1-8]' "${shaped_test[@]}"
	names 'dead node8' 'host node3' 'direction node2 node6'
	json_holds '.[0] | .version == 2 and .device == "adv_eth0:1" and (.date | fromdate) > 0
		and (.command | test("^adverb perf .* --hosts \u0027node\\[1-8]\u0027 "))'
	json_holds '.[0].links | length == 42 and all(.retransmissions >= 0) and
		all((.outlier // false) == ([.from, .to] | . == ["node2", "node6"] or any(. == "node3")))'
	json_holds '.[0].links[] | select(.from == "node2" and .to == "node6") | .measurements == 3'
	mentions out 'host node8 cannot be reached: ssh: connect to host 192.0.2.8'
	eventually nothing_is_left
	mv out run.json
	exits 0 "$adverb" report run.json
	mentions out '<li class=bad>the link from node2 to node6 is slow, in that direction only'
}

run_tests
