#!/usr/bin/env bash
# usage: programs.sh PLACE MTU PROGRAM [OPTION...]
# One of Debian's programs that connect through librdmacm does its work, and both sides succeed.
#
# PLACE is `local` for one host, `apart` for two, `ipv6` for two over IPv6, and `lossy` for two that
# lose a tenth of their packets.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/../shell/client.sh"

place=$1 mtu=$2 program=$3
shift 3
make_hosts "$mtu"
server=192.0.2.1 client_device=adv_far
run_client=("${far[@]}" "${run[@]}")
case $place in
local) run_client=("${run[@]}") client_device=adv_near ;;
apart) ;;
ipv6)
	[[ -d /proc/sys/net/ipv6 ]] || skip_for_lack IPv6
	server=2001:db8::1
	;;
lossy) export ADVERB_FAULT=drop=10%,seed=7 ;;
*) fail "no such place: $place" ;;
esac

listens_or_has_ended() {
	cm_listens "$pair_port" || port_in_state "$pair_port" 0A || ! kill -0 "$pair_server" 2>/dev/null
}

serve() {
	pair_start server "${run[@]}" "$@"
	pair_server=$!
	await "$PAIR_SECONDS" listens_or_has_ended
}

call() {
	pair_run_client "${run_client[@]}" "$@"
}

# With -V the client prints a ping only after it has compared the data. Its output is written by
# the line, because two of its threads may exit at once.
test_rping() {
	local options=(-a "$server" -p "$pair_port" -C 20 -S 5000 -V "$@") ping

	install -m 755 "$ADVERB_BUILD/test-bin/libkeep-channel.so" .
	local -x LD_PRELOAD=$scratch/libkeep-channel.so
	serve rping -s "${options[@]}"
	pair_start client "${run_client[@]}" stdbuf -oL rping -c -v "${options[@]}"
	pair_wait client $!
	pair_wait server "$pair_server"
	for ping in {0..19}; do
		expect client "^ping data: rdma-ping-$ping: "
	done
}

test_ucmatose() {
	local options=(-p "$pair_port" -c 8 -C 20 -S 3000 "$@") side

	serve ucmatose -b "$server" "${options[@]}"
	call ucmatose -s "$server" "${options[@]}"
	for side in server client; do
		expect $side '^data transfers complete$'
		expect $side '^return status 0$'
	done
}

test_udaddy() {
	local options=(-c 4 -C 10 "$@") side

	pair_port=7174
	serve udaddy -b "$server" "${options[@]}"
	call udaddy -s "$server" "${options[@]}"
	for side in server client; do
		expect $side '^data transfers complete$'
		expect $side '^return status 0$'
	done
}

# The receiver listens nowhere, so the sender waits until the kernel shows the group.
test_mckey() {
	local options=(-m 233.252.0.1 -C 10 -S 100 "$@") sender

	pair_start server "${run[@]}" mckey -b "$server" "${options[@]}"
	pair_server=$!
	await "$PAIR_SECONDS" grep -q 0100FCE9 /proc/net/igmp
	[[ $place == local ]] && sender=$server || sender=192.0.2.2
	call mckey -s -b "$sender" "${options[@]}"
	expect server '^data transfers complete$'
	expect server '^return status 0$'
}

test_rdma_client() {
	serve rdma_server -s "$server" -p "$pair_port"
	call rdma_client -s "$server" -p "$pair_port"
	expect server '^rdma_server: end 0$'
	expect client '^rdma_client: end 0$'
}

# XRC, in the IB port space.
test_rdma_xclient() {
	serve rdma_xserver -p "$pair_port" -c x
	call rdma_xclient -s "$server" -p "$pair_port" -c x
	expect server 'rdma_xserver: end 0$'
	expect client 'rdma_xclient: end 0$'
}

# rsockets, which are part of librdmacm.
test_rstream() {
	local options=(-p "$pair_port" -S 20000 -C 10 -I 2 -T v "$@")

	serve "$program" -b "$server" "${options[@]}"
	call "$program" -s "$server" "${options[@]}"
	expect client '^custom +19k +10 +2 '
}

test_riostream() {
	test_rstream "$@"
}

# Its server never ends, and writes the file after the client has sent it.
test_rcopy() {
	mkdir -m 777 files
	head -c 5000001 /dev/urandom >files/original
	chmod a+rw files/original
	serve rcopy -p "$pair_port"
	pair_start client "${run_client[@]}" rcopy files/original "$server:files/copy" -p "$pair_port"
	pair_wait client $!
	await "$PAIR_SECONDS" cmp -s files/original files/copy
}

test_perftest() {
	local options=("$program" -R -F -p "$pair_port" -n 200 "$@")

	serve "${options[@]}" -d adv_near
	call "${options[@]}" -d "$client_device" "$server"
	expect client 'rdma_cm QPs\s+: ON'
	expect client "Mtu\s+: $((mtu < 4200 ? 1024 : 4096))\b"
	expect client '^\s*[0-9]+\s+200\s'
}

test_qperf() {
	serve qperf -lp "$pair_port"
	call qperf -lp "$pair_port" "$server" -cm1 -t 1 "$@" quit
	expect client "^$1:$"
	expect client '^\s+(bw|latency|msg_rate)\s+=\s+[1-9]'
	if grep -iE 'error|fail|mismatch|warning' server client; then
		fail "qperf complained"
	fi
}

test_fio() {
	local options=(fio --thread --name=job --ioengine=rdma "--port=$pair_port" --bs=64k --size=4m)

	# fio allows no RNR retries, so the server posts all of its receives first.
	serve "${options[@]}" --iodepth=64 --rw=read
	call "${options[@]}" --iodepth=4 --rw=write "--hostname=$server" "--verb=$1"
	expect server 'err= 0'
	expect client 'err= 0'
	expect client 'io=4096KiB'
}

case $program in
ib_*) test_perftest "$@" ;;
*) "test_$program" "$@" ;;
esac
