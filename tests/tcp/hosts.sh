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

# libfabric names adv0, and each GID of IPv6, by AF_IB.
verbs_provider() {
	local domain domains pingpong=("${run[@]}" fi_pingpong -p verbs -e msg -c -I 5 -S 8)

	domains=$("${run[@]}" fi_info -p verbs -t FI_EP_MSG | awk '$1 == "domain:" && !/-xrc/ { print $2 }' | sort -u)
	grep -qx adv0 <<<"$domains" || fail "it offers only $domains"
	for domain in $domains; do
		pair_choose_port
		pair_start_server "${pingpong[@]}" -d "$domain" -B "$pair_port"
		pair_run_client "${pingpong[@]}" -d "$domain" -P "$pair_port" 127.0.0.1
		expect client '^8 +5 +=5 '
	done
	pair_choose_port
	pair_start_server "${pingpong[@]}" -d adv0 -B "$pair_port"
	pair_run_client "${far[@]}" "${pingpong[@]}" -d adv0 -P "$pair_port" 192.0.2.1
	expect client '^8 +5 +=5 '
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

# Each host has a private address for which the other has no route, and meets the other at a third.
both_behind_nat() {
	local link=0 host

	unset ADVERB_TIMEOUT_SCALE
	for host in '' "${far[*]}"; do
		$host ip link add inner up type veth peer name outer
		$host ip link set outer up
		$host ip address add "10.$((++link)).0.2/24" dev inner
		$host ip route add default dev inner
		$host ip route add unreachable 10.0.0.0/8
	done
	between '' '' ibv_rc_pingpong -g 0 -e -n 5 && fail "a request got through"
	expect client '^adverb: QP .* at 10.1.0.2, .*private address .* behind NAT'
}

# Neither a port nor a packet, and yet the connection manager serves this host.
local_link() {
	export ADVERB_LINK=local
	pair_start server "${run[@]}" rdma_server -s 192.0.2.1 -p 7471
	pair_server=$!
	await 30 cm_listens 7471
	[[ ! $(ss -Hantu) ]] || fail "it has opened: $(ss -Hantu)"
	"${run[@]}" ucmatose -s 192.0.2.1 -p 7472 >refused 2>&1 && fail "nobody listens there"
	expect refused 'REJECTED, error: 8'
	pair_run_client "${run[@]}" rdma_client -s 192.0.2.1 -p 7471
	expect client 'end 0'
	(($(datagrams) == 0)) || fail "the local link has used UDP"
}

bytes_sent_by() {
	tr : ' ' </proc/net/dev | awk -v name="$1" '$1 == name { print $10 }'
}

# A second interface in the same subnet, which the routing table never chooses.
own_interface() {
	local link before

	ip link add rail type veth peer name port netns "$(tr -cd 0-9 <<<"${far[1]}")"
	"${far[@]}" sh -ec 'ip address flush dev far; ip link add switch up type bridge
		ip link set far master switch; ip link set port master switch up'
	give_addresses switch 2 "${far[@]}"
	give_addresses rail 3
	echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
	echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter >/dev/null
	await 10 is_up rail
	await 10 is_up switch "${far[@]}"
	for link in auto wire; do
		before=$(bytes_sent_by rail)
		ADVERB_LINK=$link ADVERB_DEVICES=adv_rail,adv_switch between '' '' ibv_rc_pingpong -g 0 -e -s 10000 -n 50
		(($(bytes_sent_by rail) - before > 500000)) || fail "by the link '$link' it left by another"
	done
}

# `adverb top` shows whom a QP talks to, and how.
shows_peer() {
	"${run[@]}" "${run[-5]}" top --json --interval 0.01 >shown &&
		jq -e "any(.processes[].qps[]; .peer == \"192.0.2.2\" and .link == \"$1\")" shown >/dev/null
}

top() {
	local link

	for link in tcp:auto roce:wire; do
		export ADVERB_LINK=${link#*:} ADVERB_DEVICES=adv_near,adv_far
		pair_choose_port
		pair_start_server "${run[@]}" ibv_rc_pingpong -g 0 -e -n 1000000000 -p "$pair_port"
		pair_start client "${far[@]}" "${run[@]}" ibv_rc_pingpong -g 0 -e -n 1000000000 -p "$pair_port" 192.0.2.1
		await 30 shows_peer "${link%:*}"
		"${run[@]}" "${run[-5]}" top --once --interval 0.01 >shown
		expect shown "^ +to 192.0.2.2 by ${link%:*}\$"
		pair_stop
	done
}

# fails_with SIDE PATTERN OPTION...: by RoCEv2.
fails_with() {
	ADVERB_LINK=wire ADVERB_DEVICES=adv_near,adv_far between '' '' ibv_rc_pingpong -g 0 -e -n 5 "${@:3}" &&
		fail "a request got through"
	expect "$1" "^adverb: QP .*$2"
}

causes_by_wire() {
	unset ADVERB_TIMEOUT_SCALE
	ip rule add ipproto udp dport 4791 blackhole
	fails_with client 'at 192.0.2.1, UDP port 4791, does not respond: no packet comes back' -s 8
	ip rule del ipproto udp dport 4791 blackhole
	fails_with client 'need a lower MTU' -m 4096 -s 8000
	"${far[@]}" ip address add 192.0.2.9/24 dev far
	"${far[@]}" nft -f - <<-END || skip_for_lack "NAT by nftables"
		table ip nat { chain out { type nat hook postrouting priority 100; meta l4proto udp snat to 192.0.2.9; }; }
	END
	fails_with server 'is aimed at 192.0.2.2, but its requests come from 192.0.2.9: .*NAT' -s 8
}

"$1"
