#!/usr/bin/env bash
# Paths that drop packets, and paths that lead to somebody else: `adverb perf` and `adverb doctor`.
source "$(dirname "$0")/common.sh"

# drop RULE [COMMAND THAT ENTERS ITS HOST...]: of what comes in there, and of nothing else.
drop() {
	forget_rules
	"${@:2}" nft "table inet f { chain i { type filter hook input priority 0; $1 counter drop; }; }"
}

forget_rules() {
	nft flush ruleset
	"${far[@]}" nft flush ruleset
}

# Silence takes half of the time-out to notice, at the side that listens.
test_a_blocked_port_is_told_from_a_small_mtu() {
	export ADVERB_LINK=wire
	serve "${far[@]}" --
	drop 'udp dport 4791' "${far[@]}"
	ask 1 192.0.2.2 -rto 4 rc_bw
	mentions err 'no RoCE packet gets from the client to the server; open UDP port 4791'
	drop 'meta l4proto udp meta length gt 600'
	ask 1 192.0.2.2 --json -m 1000 rc_bw rc_rdma_read_bw tag_lat udp_lat -m 1 rc_lat
	json_holds 'map(has("error")) == [false, true, true, true, false]'
	json_holds '.[1:4] | all(.error | test("MTU is too small: .* 512 bytes get from the server to the client"))'
	drop 'udp dport 5000' "${far[@]}"
	ask 1 192.0.2.2 -rto 4 -ip 5000 udp_bw
	mentions err 'no UDP packet gets from the client to the server; open a port'
}

test_retransmissions_are_counted() {
	export ADVERB_LINK=wire
	serve "${far[@]}" --
	drop 'meta length gt 1000 numgen inc mod 4 == 0' "${far[@]}"
	ADVERB_TIMEOUT_SCALE=100 exits 0 "$adverb" perf "192.0.2.2:$port" --json -to 30 -n 4 --warm_up 0 \
		-m 1000 rc_lat tcp_lat
	json_holds 'all(.retransmissions > 0 and .server.host == "192.0.2.2")'
}

# The client has 198.51.100.1 too, but the server's route to that address leads to a third host.
test_the_server_sends_nothing_to_an_address_that_it_has_not_heard_from() {
	local test

	forget_rules
	ip link add spare up type veth peer name spare2
	ip link set spare2 up
	ip address add 198.51.100.1/32 dev spare
	"${far[@]}" ip link add third up type veth peer name third2
	"${far[@]}" ip link set third2 up
	"${far[@]}" ip address add 198.51.100.2/24 dev third
	"${far[@]}" nft 'table ip f {
		chain i { type filter hook input priority 0; ip saddr 198.51.100.1 drop; }
		chain o { type filter hook output priority 0; ip daddr 198.51.100.1 counter; }; }'
	eventually is_up spare
	serve "${far[@]}" --
	for test in ud_bw tag_bw; do
		ask 1 192.0.2.2 -li adv_spare -f1 -rto 4 "$test"
		mentions err 'no RoCE packet gets from the client'
	done
	"${far[@]}" nft list ruleset >rules
	mentions rules 'packets 0 '
}

test_a_path_by_lid_is_proved_with_its_path_bits() {
	serve --
	ask 0 127.0.0.1 --json -li adv0:2 -lsp 3 -f1 ud_bw uc_bw
	measured ud_bw uc_bw
}

# The client's meddler names the LID of the second port, and sends from the first.
test_a_stock_client_gets_no_stream_on_a_path_that_does_not_lead_back() {
	local lid

	lid=$("$adverb" devices --json | jq '.[] | select(.device == "adv0" and .port == 2) | .lid')
	serve "${meddle[@]}" SHOW_SENDS=1 --
	exits 1 "${meddle[@]}" "CLAIM_LID=$lid" "${run[@]}" qperf 127.0.0.1 -lp "$port" -to 30 -t 20 ud_bi_bw
	eventually grep -q "the peer has named LID $lid, and sends from" server.err
	! grep 'posts a request' server.err || fail 'the server has sent'
}

examine_path() {
	: >far.err
	in_background far "${far[@]}" "$adverb" doctor --listen 192.0.2.2:4000
	eventually grep -qs waiting far.err
	exits "$1" "$adverb" doctor 192.0.2.2:4000 --timeout 25s
	ends_with 0 $!
}

test_the_doctor_counts_loss_in_each_direction() {
	export ADVERB_TIMEOUT_SCALE=100
	forget_rules
	"${far[@]}" ethtool -K far tx-udp-segmentation off >/dev/null
	examine_path 0
	grep -qE '^loss +ok +none of 1000 packets' out || fail "$(<out)"
	grep -qE '^tcp-ports +ok' out || fail "$(<out)"
	# Byte 0 of the BTH is 100 for a datagram.
	drop 'udp dport 4791 udp length > 1000 @th,64,8 100 numgen inc mod 20 == 0'
	examine_path 1
	grep -qE '^loss +failed +0.0% of 1000 packets on the way there, and 5.0% on the way back' out ||
		fail "$(<out)"
}

test_the_doctor_warns_of_blocked_tcp_ports() {
	export ADVERB_TIMEOUT_SCALE=100
	drop 'tcp dport 61441-65535' "${far[@]}"
	examine_path 0
	grep -qE '^tcp-ports +warning' out || fail "$(<out)"
}

run_tests
