#!/usr/bin/env bash
# Every test between two adverbs, and the options that shape their traffic.
source "$(dirname "$0")/common.sh"

all=("${rc_tests[@]}" "${lossy_tests[@]}" "${xrc_tests[@]}" "${socket_tests[@]}")

# perf CODE ARGUMENT...
perf() {
	exits "$1" "$adverb" perf --json "${quick[@]}" "${@:2}"
}

test_on_one_host() {
	perf 0 "${all[@]}"
	measured "${all[@]}"
	json_holds 'all(.software_device == (.test | test("^(tcp|udp)") | not))'
	json_holds 'all(has("lost_messages") == (.test | test("^(uc|ud|udp)_")))'
}

test_between_hosts_each_side_finds_its_device_and_every_byte_arrives() {
	serve "${far[@]}" --
	ask 0 192.0.2.2 --json --verify --depth 8 "${all[@]}"
	measured "${all[@]}"
	json_holds 'map(select(.device)) | length == 24 and all([.client.device, .client.gid,
		.server.device, .server.gid] == ["adv_near", "::ffff:192.0.2.1", "adv_far", "::ffff:192.0.2.2"])'
	json_holds '.[] | select(.test == "ud_bw") | .msg_size == 1024'
	ask 0 192.0.2.2 --traffic_class 32 rc_lat -cm1 rc_rdma_read_bw rc_lat
	mentions out "device: adv_near:1, GID "
	mentions out "server's: adv_far:1, GID "
	ask 1 192.0.2.2 -ri adv0 rc_lat
	mentions err 'one side is on InfiniBand and the other on RoCE'
}

far_port_is() {
	"${far[@]}" "$adverb" devices | grep -E "^adv_far +1 +$1 " >/dev/null
}

# A dormant interface still carries the control connection.
test_a_port_that_is_down_is_named() {
	local status=0

	serve "${far[@]}" --
	"${far[@]}" ip link set far state dormant
	eventually far_port_is down
	timeout 60 "$adverb" perf 192.0.2.2 -lp "$port" "${quick[@]}" rc_lat 2>err || status=$?
	"${far[@]}" ip link set far state up
	eventually far_port_is active
	((status == 1)) || fail "exit code $status"
	mentions err 'rc_lat: server: port 1 of adv_far, which has 192.0.2.2, is not active'
}

test_ipv6() {
	[[ -d /proc/sys/net/ipv6 ]] || return 0
	serve "${far[@]}" --
	ask 0 2001:db8::2 --json rc_lat udp_lat tcp_lat
	measured rc_lat udp_lat tcp_lat
	json_holds '.[0].server.gid == "2001:db8::2"'
}

test_flipped_on_the_heap_with_several_qps_and_threads_every_message_is_counted() {
	exits 0 "$adverb" perf --json -to 30 -n 7 -cp 0 -f1 --memory heap --qps 3 --threads 2 --verify \
		-m 1001 "${all[@]}"
	measured "${all[@]}"
	json_holds 'map(select(has("lost_messages") | not)) |
		all(.messages == (if .test | test("_bi_") then 28 else 14 end))'
}

test_under_the_meanest_card_profile() {
	local tests=(rc_{bw,bi_bw,lat} rc_rdma_read_{bw,lat} rc_rdma_write_{bw,lat,poll_lat} ud_{bw,bi_bw,lat})

	export ADVERB_PROFILE=minimal
	perf 0
	measured rc_lat rc_bw rc_rdma_write_bw rc_rdma_read_bw
	serve "${far[@]}" --
	ask 0 192.0.2.2 --json "${tests[@]}" -cm1 rc_lat
	measured "${tests[@]}" rc_lat
	json_holds 'all(.client.gid_index >= 3)'
	refuses 1 'has no atomics' "$adverb" perf rc_fetch_add_mr
	refuses 1 'cannot create a QP of this type' "$adverb" perf uc_bw
	refuses 1 'cannot open an XRC domain' "$adverb" perf xrc_bw
	refuses 1 'that --inline size' "$adverb" perf --inline 64 rc_lat
	refuses 1 '--depth of at most 256' "$adverb" perf --depth 257 rc_bw
	refuses 1 '--rd_atomic of at most 1' "$adverb" perf -nr 2 rc_rdma_read_bw
	refuses 1 '--mtu_size of at most 1024' "$adverb" perf -mt 2K rc_bw
}

test_a_kind_of_socket_that_the_kernel_lacks_is_named() {
	local test

	for test in {sctp,rds,sdp}_{bw,lat}; do
		if timeout 60 "$adverb" perf --json "${quick[@]}" "$test" >out 2>err; then
			measured "$test"
		else
			grep -qiE "the kernel has no ${test%_*}|cannot take RDS port" err || fail "$(<err)"
		fi
	done
}

# seen ARGUMENT...: what the programs asked of the device is in `err`.
seen() {
	exits 0 "${meddle[@]}" SHOW=1 "$adverb" perf "${quick[@]}" "$@"
}

test_path_options_reach_the_device() {
	seen -li adv0:2 -lsl 5 -lsp 3 -lsr 4xQDR -mt 512 -lnr 2 --loc_traffic_class 8 rc_rdma_read_bw
	mentions err 'port 2 sl 5 bits 3 rate 7 class 8 mtu 2 reads 2'
	mentions err 'port 1 sl 0 bits 0 rate 0 class 0 mtu 2 reads 16'
	mentions out "device: adv0:2; server's: adv0:1"
	seen -sr '40 Gbps' rc_lat
	mentions err 'rate 7 '
	seen -ap 2 --migrate --qps 2 --verify rc_bw
	[[ $(grep -c 'now on port 2' err) == 4 ]] || fail "$(<err)"
	refuses 1 'needs --alt_port' "$adverb" perf "${quick[@]}" --migrate rc_lat
	refuses 1 'adv0 has no port 3' "$adverb" perf -ap 3 rc_lat
	refuses 1 'at most the ports' "$adverb" perf -m 4097 ud_bw
}

test_a_planted_error_is_caught() {
	local test

	for test in rc_{bw,lat} rc_rdma_{read,write}_{bw,lat} rc_rdma_write_poll_lat {uc,ud,xrc}_bw \
		uc_rdma_write_bw rc_fetch_add_mr tcp_bw udp_bw; do
		exits 1 "${meddle[@]}" SPOIL=5 "$adverb" perf -to 30 -n 9 -m 1000 --verify "$test"
		mentions err "verification failed"
	done
	mentions err 'udp_bw: server: verification failed: byte 499 of message 4'
	for test in ver_rc_{compare_swap,fetch_add}; do
		exits 1 "${meddle[@]}" SPOIL=5 "$adverb" perf -to 30 -n 9 "$test"
		mentions err 'verification failed: atomic 5 found'
	done
	exits 0 "${meddle[@]}" SPOIL=5 "$adverb" perf -to 30 -n 9 -m 1000 rc_bw
}

test_the_endpoints_data_is_verified() {
	local size

	for size in 1 5000 300000; do
		exits 0 "$adverb" perf --json -to 30 -cp 0 -n 300 --verify -m "$size" "${endpoint_tests[@]}"
		measured "${endpoint_tests[@]}"
		json_holds 'all(.messages == 300 and .server.parameters.verify == 1)'
	done
	serve "${far[@]}" --
	ask 0 192.0.2.2 --json --verify -f1 --depth 3 -m 70000 "${endpoint_tests[@]}"
	measured "${endpoint_tests[@]}"
}

test_a_planted_error_of_the_endpoint_is_caught() {
	local test spoiled=("${meddle[@]}" SPOIL_OPERATION=5 "$adverb" perf -to 30 -n 9 -m 1000 --depth 1)

	for test in 'tag_lat: server: verification failed: byte 500 of message 4' \
		'tag_bw: server: verification failed: byte 500 of message 4' \
		'rma_write_bw: client: verification failed: byte 500 of message 2' \
		'rma_read_bw: client: verification failed: byte 0 of message 4' \
		'atomic_mr: client: verification failed: atomic 5 found'; do
		exits 1 "${spoiled[@]}" --verify "${test%%:*}"
		mentions err "$test"
	done
	exits 0 "${spoiled[@]}" tag_bw
}

test_loss_is_counted_and_a_lost_answer_does_not_stall_the_test() {
	exits 0 "${meddle[@]}" LOSE=5 "$adverb" perf --json -to 30 -n 9 -m 100 --warm_up 0 udp_bw
	json_holds '.[0] | .sent_messages == 9 and .lost_messages == 1 and .messages == 8'
	exits 0 "${meddle[@]}" LOSE=5 "$adverb" perf --json -to 30 -n 9 --warm_up 0 udp_lat
	json_holds '.[0] | .lost_messages >= 1 and .messages < 9'
}

test_repeats_load_and_demands() {
	perf 0 --repeat 3 --load rc_rdma_write_bw --load_size 4K --max_latency p99:30s rc_lat
	json_holds '.[0] | (.repeats | length) == 3 and .repeat_stddev >= 0 and .load_bytes_per_second > 0'
	perf 1 --max_latency 1ns --min_bw 100TB/s rc_lat rc_bw --min_bw 0.001KB/s rc_bw
	json_holds 'map(has("unmet")) == [true, true, false]'
	mentions err '--max_latency allows 0.001 us'
	mentions err '--min_bw demands 1e+05 GB/s'
}

run_tests
