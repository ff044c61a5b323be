#!/usr/bin/env bash
# `adverb perf`: its command line, its output, and its ways to fail. No figure has a speed to meet.
source "$(dirname "$0")/../shell/frame.sh"

test_with_no_test_it_runs_the_four_and_labels_the_software_device() {
	exits 0 "$adverb" perf -t 0.05
	[[ $(grep ':$' out | xargs) == 'rc_lat: rc_bw: rc_rdma_write_bw: rc_rdma_read_bw:' ]] ||
		fail "$(<out)"
	mentions out 'adv0:1 (software device'
	grep -qE '^    latency += +[0-9.,]+ (ns|us|ms|sec)$' out || fail "$(<out)"
	grep -qE '^    bw += +[0-9.,]+ [KMG]?(B|bytes)/sec$' out || fail "$(<out)"
	holds err ''
}

test_json_figures_follow_from_the_count_and_the_time() {
	exits 0 "$adverb" perf --json -t 0.05
	json_holds 'map(.msg_size) == [1, 65536, 65536, 65536]'
	json_holds 'all(.software_device and .device == "adv0" and .messages > 0)'
	json_holds '.[0] | .latency_us * 2 * .messages / 1e6 <= .seconds * 1.01'
	json_holds '.[0] | [.latency_min_us, .latency_median_us, .latency_p99_us, .latency_p999_us,
		.latency_max_us] | . == sort and .[0] > 0'
	json_holds '.[0] | has("bytes_per_second") | not'
	json_holds '.[1:] | all((.bytes_per_second * .seconds / .messages / .msg_size - 1 | fabs) < 1e-6
		and (.messages_per_second * .seconds / .messages - 1 | fabs) < 1e-6
		and (has("latency_us") | not))'
}

test_options_act_on_the_tests_that_follow_with_qperfs_suffixes() {
	exits 0 "$adverb" perf --json -t 0.01 rc_lat -m 2K rc_lat --msg_size 2k rc_bw \
		--msg_size=1.5mib rc_rdma_read_bw -m 3m rc_lat rc_rdma_write_bw
	json_holds 'map(.msg_size) == [1, 2048, 2000, 1572864, 3000000, 3000000]'
	exits 0 "$adverb" perf --json -n 1 -m 2KiB rc_lat -m 2kB rc_lat -m 1MB rc_lat -m 1e3 rc_lat
	json_holds 'map(.msg_size) == [2048, 2000, 1000000, 1000]'
}

test_an_atomic_has_8_bytes_but_in_qperfs_own_lines() {
	exits 0 "$adverb" perf -n 9 ver_rc_fetch_add rc_fetch_add_mr -m 80 ver_rc_compare_swap
	[[ $(grep -cE '^    msg_size += +8 bytes$' out) == 3 ]] || fail "$(<out)"
	exits 0 "$adverb" perf -n 9 -vvu ver_rc_fetch_add
	grep -qE '^    msg_size += +64 KiB' out || fail "$(<out)"
}

test_options_after_the_last_test_act_on_those_that_had_none() {
	exits 0 "$adverb" perf rc_lat -m 8 rc_bw -m 100 --time 0.0002m --json
	json_holds 'map(.msg_size) == [100, 8] and all(.client.parameters.time == 0.012)'
}

test_each_way_of_waiting_and_one_cpu_work() {
	local cpu

	cpu=$(awk '$1 == "Cpus_allowed_list:" { print $2 + 0 }' /proc/self/status)
	exits 0 "$adverb" perf --json -t 0.02 -i adv0:1 -cp 0 rc_lat rc_bw -cp 1 rc_lat rc_bw
	json_holds 'length == 4'
	exits 0 taskset -c "$cpu" "$adverb" perf --json -t 0.02
	json_holds 'length == 4'
}

test_wrong_usage_names_cause_and_cure() {
	local size time

	refuses 2 "unknown test 'rc_fast'" "$adverb" perf rc_fast
	refuses 2 "unknown option '-x'" "$adverb" perf -x rc_lat
	refuses 2 '-m needs a value' "$adverb" perf rc_lat -m
	for size in 0 -1 4G 1x '' . 1.2.3 99999999999999999999999; do
		refuses 2 '-m must be 1 byte to 2G' "$adverb" perf -m "$size" rc_bw
	done
	for time in 0 nan inf 1y 366d; do
		refuses 2 '-t must be' "$adverb" perf -t "$time" rc_bw
	done
	refuses 2 '-cp must be 0 or 1' "$adverb" perf -cp yes
	refuses 2 'needs a bandwidth test' "$adverb" perf --min_bw 1GB/s rc_lat
	refuses 2 'a time with its unit' "$adverb" perf --max_latency 5 rc_lat
	refuses 2 '-oo must be' "$adverb" perf -oo 'msg_size:1:8:*1' rc_lat
	refuses 2 'more than 10000 tests' "$adverb" perf -oo msg_size:1:1G:1 rc_lat
	refuses 2 '--bind is for the server' "$adverb" perf --bind 127.0.0.1
	refuses 2 "'rc_lat' is for the client" "$adverb" perf --listen --bind 127.0.0.1 rc_lat
	refuses 2 '-i must be' "$adverb" perf -i adv0:0
	refuses 2 '--fabric must be' "$adverb" perf --fabric 'a b'
	refuses 2 'ADVERB_DEVICES must be' env ADVERB_DEVICES=some "$adverb" perf
	refuses 2 '\x1b[31m' "$adverb" perf $'\e[31m'
}

test_a_failure_keeps_the_results_before_it_as_valid_json() {
	exits 1 "$adverb" perf --json -t 0.01 rc_lat -i nonesuch rc_bw
	json_holds 'map(.test) == ["rc_lat", "rc_bw"] and (.[0] | has("error") | not)'
	json_holds '.[1] | (.error | test("no RDMA device nonesuch")) and (has("messages") | not)'
	mentions err 'rc_bw: client and server: there is no RDMA device nonesuch'
}

test_a_failure_stops_nothing_and_results_say_when_and_how() {
	exits 1 "$adverb" perf --json -to 30 -n 1 -oo 'm:4 KiB:8K:*2' ud_lat -cm1 rc_lat
	json_holds 'map([.test, has("error")]) ==
		[["ud_lat", false], ["ud_lat", true], ["rc_lat", false], ["rc_lat", false]]'
	json_holds 'all((now - (.date | fromdate) | fabs) < 600 and
		.command == "adverb perf --json -to 30 -n 1 -oo \u0027m:4 KiB:8K:*2\u0027 ud_lat -cm1 rc_lat")'
}

test_an_interrupted_run_keeps_the_results_before_it_as_valid_json() {
	in_background perf "$adverb" perf --json -to 30 -t 0.01 -cp 0 rc_lat -t 60 rc_lat
	eventually test -s perf.out
	kill -TERM $!
	ends_with 143 $!
	mv perf.out out
	json_holds 'map(.test) == ["rc_lat"]'
}

test_loops_nest_and_an_option_that_does_nothing_is_named() {
	exits 0 "$adverb" perf --json -n 1 -sb 4K -oo ':1:5:*4' -oo qps:1:2:1 rc_bw
	json_holds 'map([.msg_size, .client.parameters.qps]) == [[1, 1], [1, 2], [4, 1], [4, 2]]'
	mentions err 'warning: -sb set but not used in test rc_bw'
}

has_warmed_up() {
	grep -q 'client: awaits the results' perf.err
}

# Sets `client` and `peer`.
start_long_test() {
	: >perf.err
	in_background perf "$adverb" perf -D -to 30 --warm_up 1ms -t 60 "$@"
	client=$!
	eventually has_warmed_up
	peer=$(grep -lsE "^PPid:\s+$client$" /proc/[0-9]*/status | cut -d / -f 3) || [[ $peer ]]
}

test_the_death_of_the_peer_ends_the_test_and_is_named() {
	local test

	for test in rc_lat rc_rdma_write_bw; do
		start_long_test "$test"
		kill -KILL "$peer"
		ends_with 1 "$client"
		mentions perf.err "$test: "
		mentions perf.err 'server: ended by signal 9'
	done
}

test_a_stopped_peer_ends_in_a_time_out_and_is_not_left_behind() {
	start_long_test -lto 3 rc_lat
	kill -STOP "$peer"
	ends_with 1 "$client"
	mentions perf.err 'rc_lat: client: '
	is_gone "$peer"
}

test_the_peer_does_not_outlive_a_killed_client() {
	start_long_test rc_bw
	kill -KILL "$client"
	eventually is_gone "$peer"
}

run_tests
