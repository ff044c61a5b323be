#!/usr/bin/env bash
# The library's own programs under the profile of each card.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/../shell/frame.sh"
source "$root/scripts/pair.sh"

with_rc=(connectx-roce e810 netxtreme fastlinq siw erdma minimal)
with_ud=(connectx-roce e810 netxtreme fastlinq efa minimal)

test_cqs_outgrow_srqs_are_left_and_qps_are_reset() {
	local card probe

	for card in "${with_rc[@]}"; do
		for probe in many reset; do
			exits 0 env "ADVERB_PROFILE=$card" "$programs/engine-probes" $probe
		done
	done
	exits 0 env ADVERB_PROFILE=fastlinq "$programs/engine-probes" close
	prints 'served 800 requests of 8 clients from 16 receives' env ADVERB_PROFILE=siw "$programs/example-srq_server"
}

test_the_endpoint_runs_wherever_there_is_ud() {
	local card

	for card in "${with_ud[@]}"; do
		exits 0 env "ADVERB_PROFILE=$card" "$programs/endpoint-faults"
	done
	exits 0 env ADVERB_PROFILE=efa "$programs/endpoint-messages" no-lanes
}

test_perf_and_a_copy_run_wherever_there_is_rc() {
	local card server

	head -c 3000000 /dev/urandom >data
	for card in "${with_rc[@]}"; do
		export ADVERB_PROFILE=$card
		exits 0 "$adverb" perf -cp 0 -n 10 -to 60 --warm_up 0 rc_lat rc_rdma_read_bw
		pair_choose_port
		in_background server "$adverb" serve --listen "127.0.0.1:$pair_port" --pool 1M "store-$card"
		server=$!
		await 60 port_in_state "$pair_port" 0A
		exits 0 "$adverb" cp data ":$pair_port:copy"
		cmp data "store-$card/copy"
		kill "$server"
	done
}

test_iwarp_dials_and_names_what_it_lacks() {
	export ADVERB_PROFILE=siw
	in_background server "$programs/example-by_name" server 127.0.0.1 7000 1
	exits 1 "$programs/example-by_name" client 127.0.0.1 7000 ''
	mentions out 'a name is needed'
	prints 'hello, Ada at 127.0.0.1' "$programs/example-by_name" client 127.0.0.1 7000 Ada
	exits 1 "$programs/endpoint-faults"
	mentions out 'iWARP device, which has no UD'
}

test_the_endpoint_does_not_wait_for_arp() {
	make_hosts 1500
	export ADVERB_PROFILE=arp
	exits 0 "$programs/engine-probes" arp adv_near
	exits 0 "$programs/engine-probes" dead adv_near
}

run_tests
