#!/usr/bin/env bash
# The endpoint in whole programs: its example, its benchmarks, and a life in which one verb fails.
source "$(dirname "$0")/../shell/frame.sh"

test_the_example_plays_ping_pong() {
	prints '100 round trips' "$programs/example-tagged"
}

test_adverb_perf_counts_every_operation() {
	exits 0 "$adverb" perf --json -to 30 -n 20 -cp 0 --warm_up 0 -m 70000 \
		tag_lat tag_bw rma_write_bw rma_read_bw atomic_mr
	json_holds 'length == 5 and all(.messages == 20)'
}

test_the_checker_finds_no_mistake() {
	exits 0 "$adverb" run --check --error-exitcode 9 -- "$programs/endpoint-faults"
}

# Polls are as many as the timing makes them, so the sweep is by verb.
test_each_call_of_each_verb_may_fail() {
	local verb call status failures=0

	for verb in get_device_list:1 open_device:1 query_device:2 query_port:2 alloc_pd:1 reg_mr:3 \
		create_comp_channel:1 create_cq:1 resize_cq:1 create_qp:3 modify_qp:9 create_ah:1 \
		post_recv:2 post_send:14 poll_cq:6 req_notify_cq:2 dereg_mr:3 destroy_qp:3 destroy_ah:1 \
		destroy_cq:1 dealloc_pd:1; do
		for ((call = 1; call <= ${verb#*:}; call++)); do
			status=0
			ADVERB_FAULT=fail=${verb%:*}@$call timeout 120 "$programs/endpoint-faults" >out 2>&1 ||
				status=$?
			((status <= 1)) || fail "call $call of ${verb%:*}: exit code $status" "$(<out)"
			((status == 0)) || mentions out 'error: '
			failures=$((failures + status))
		done
	done
	((failures >= 10)) || fail "only $failures faults were noticed"
}

test_without_lanes_or_locked_memory_datagrams_carry_everything() {
	local fault

	for fault in fail=create_qp@2+ fail=reg_mr@2+ fail=modify_qp@6+; do
		exits 0 env ADVERB_FAULT=$fault "$programs/endpoint-faults"
	done
}

run_tests
