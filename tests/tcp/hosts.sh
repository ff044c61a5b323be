#!/usr/bin/env bash
# usage: hosts.sh CASE
# Debian's programs between two hosts, and the link that they get.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/../shell/client.sh"

make_hosts 1500
export ADVERB_TIMEOUT_SCALE=20 # RoCEv2 gives up on a peer that a busy machine holds back

# How many UDP datagrams the near host has sent and received.
datagrams() {
	awk '$1 == "Udp:" && $2 ~ /^[0-9]/ { print $2 + $5 }' /proc/net/snmp
}

# between 'NEAR SETTING' 'FAR SETTING' COMMAND...
between() {
	pair_choose_port
	pair_start_server env ${1:+"$1"} "${run[@]}" "${@:3}" -p "$pair_port"
	pair_run_client "${far[@]}" env ${2:+"$2"} "${run[@]}" "${@:3}" -p "$pair_port" 192.0.2.1
}

# goes_by tcp|udp 'NEAR SETTING' 'FAR SETTING'
goes_by() {
	local before link=tcp

	before=$(datagrams)
	ADVERB_DEVICES=adv_near,adv_far between "$2" "$3" ibv_rc_pingpong -g 0 -e -c -n 50
	expect client '^50 iters in'
	(($(datagrams) == before)) || link=udp
	[[ $link == "$1" ]] || fail "with '$2' and '$3' the link is $link"
}

no_flags() {
	local program

	for program in rc uc ud srq; do
		between '' '' "ibv_${program}_pingpong" -e -c -n 50
		expect client '^50 iters in'
	done
	# Beyond the subnet a GID leads the way.
	"${far[@]}" ip address flush dev far
	"${far[@]}" ip address add 198.51.100.2/24 dev far
	"${far[@]}" ip route add default dev far
	ip route add default dev near
	for program in rc ud; do
		between '' '' "ibv_${program}_pingpong" -g 0 -e -c -n 50
		expect client '^50 iters in'
	done
	(($(datagrams) == 0)) || fail "adv0 has used UDP"
}

# A rule of routing stands for a firewall: no response from those ports leaves.
drop_our_ports() {
	local host

	for host in '' "${far[*]}"; do
		$host ip rule add ipproto tcp sport 61440-65534 blackhole
	done
}

choice_of_link() {
	goes_by tcp '' ''
	goes_by udp ADVERB_LINK=wire ''
	goes_by udp '' ADVERB_LINK=wire
	goes_by udp '' ADVERB_FAULT=drop=1%
	drop_our_ports
	goes_by udp '' ''
}

# The near host cannot reach the far one's private address, and sees its calls come from another.
nat() {
	"${far[@]}" ip address add 10.9.9.9/32 dev far
	"${far[@]}" ip route replace 192.0.2.0/24 dev far src 10.9.9.9
	"${far[@]}" nft -f - <<-END || skip_for_lack "NAT by nftables"
		table ip nat { chain out { type nat hook postrouting priority 100; snat to 192.0.2.2; }; }
	END
	pair_start server "${run[@]}" rdma_server -s 192.0.2.1 -p 7471
	pair_server=$!
	await 30 cm_listens 7471
	pair_run_client "${far[@]}" "${run[@]}" rdma_client -s 192.0.2.1 -p 7471
	expect client 'end 0'
}

causes() {
	unset ADVERB_TIMEOUT_SCALE
	ADVERB_LINK=local between '' '' ibv_rc_pingpong -e -n 5 && fail "the local link reached a host"
	pair_stop
	between ADVERB_LINK=local '' ibv_rc_pingpong -e -n 5 && fail "the local link let a host in"
	expect client '^adverb: QP .* at 192.0.2.1, TCP port 6[0-9]+, does not respond: nothing listens'
	drop_our_ports
	between '' '' ibv_rc_pingpong -e -n 5 && fail "the firewall let a request through"
	expect client '^adverb: QP .* does not respond: no packet comes back'
}

"$1"
