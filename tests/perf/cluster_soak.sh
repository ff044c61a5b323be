#!/usr/bin/env bash
# `adverb perf --hosts` over ssh: that it names nobody when nothing is wrong, and how it scales.
source "$(dirname "$0")/bridge.sh"

test_with_no_fault_it_names_nobody_20_times_in_a_row() {
	make_cluster 8 2mbit
	for _ in {1..20}; do
		survey 0 --json --hosts 'node[1-8]' "${shaped_test[@]}"
		json_holds '.[0] | .findings == [] and (.links | length) == 56'
	done
}

test_a_host_that_is_cut_off_in_the_run_is_named_and_ends_its_agent() {
	make_cluster 3
	in_background run "$adverb" perf --json --hosts 'node[1-3]' -ws 100 -cp 0 --tolerance 100% -t 1 \
		tcp_lat tcp_bw
	trap end_cluster EXIT
	eventually grep -qs '"links"' run.out
	unplug 3
	await 120 is_gone $!
	mv run.out out
	names 'dead node3'
	ip link set port3 up
	await 120 nothing_is_left
}

# cost_of COUNT: sets the coordinator's own `instructions`, and its peak `memory` in KiB. Valgrind
# counts the same however busy the machine is, and follows no launcher.
cost_of() {
	local run=(perf -to 60 -ws 200 --json --hosts "node[1-$1]" -cp 0 -n 1 --warm_up 0 --tolerance 100% rc_bw)
	local began

	valgrind --tool=callgrind --callgrind-out-file=profile --log-file="callgrind.%p" "$adverb" "${run[@]}" >out &
	wait $! || fail "$(head -c 5000 out)"
	instructions=$(sed -n 's/.*Collected : //p' "callgrind.$!")
	json_holds ".[0].links | length == $1 * ($1 - 1)"
	began=$SECONDS
	"$adverb" "${run[@]}" >out &
	# Its children would count in what `time` reports.
	while grep -s VmHWM "/proc/$!/status" >latest; do
		read -r _ memory _ <latest
		sleep 0.02
	done
	wait $! || fail "$(head -c 5000 out)"
	echo "$1 hosts: $instructions instructions, $memory KiB, $((SECONDS - began)) s"
}

test_the_coordinator_grows_no_faster_than_the_pairs() {
	local instructions memory few_instructions few_memory few=$((16 * 15)) many=$((64 * 63))

	make_cluster 64
	cost_of 16
	few_instructions=$instructions few_memory=$memory
	cost_of 64
	((instructions * few <= few_instructions * many)) || fail 'its work grows faster'
	((memory * few <= few_memory * many)) || fail 'its memory grows faster'
	((memory - few_memory < 8192)) || fail 'it takes over 2 KiB for each further link'
}

run_tests
