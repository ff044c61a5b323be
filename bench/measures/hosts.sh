# shellcheck shell=bash
# The measures between two hosts, which are network namespaces joined by a veth pair: `near`, with
# 192.0.2.1, where the benchmark runs, and `far`, with 192.0.2.2.
: "${build:?}" "${scratch:?}" "${cpus:?}" "${pair_port:?}"
far=()

# on_path MTU[,plain|,no-uso] MEASURE...: sets the path up, then measures. `plain` switches off the veth
# pair's segmentation offload, and `no-uso` only that of UDP.
on_path() {
	local mtu=${1%,*} udp=on tcp=on

	((${#far[@]})) || make_hosts "$mtu"
	[[ $1 != *,* ]] || udp=off
	[[ $1 != *,plain ]] || tcp=off
	ip link set near mtu "$mtu" && "${far[@]}" ip link set far mtu "$mtu" &&
		ethtool -K near tx-udp-segmentation $udp tso $tcp >/dev/null &&
		"${far[@]}" ethtool -K far tx-udp-segmentation $udp tso $tcp >/dev/null &&
		"${@:2}"
}

# apart MEASURE...: a measure of common.sh, with its client on the far host. UCX finds interfaces
# in /sys, so each side gets its own host's.
apart() {
	# shellcheck disable=SC2016
	local server_host=(unshare --mount sh -c 'mount -t sysfs sysfs /sys && exec "$@"' -)
	local client_host=("${far[@]}" "${server_host[@]}") server_address=192.0.2.1 ucx_transports=tcp

	server_host+=(env ADVERB_DEVICES=adv_near UCX_NET_DEVICES=near)
	client_host+=(env ADVERB_DEVICES=adv_far UCX_NET_DEVICES=far)
	export server_address ucx_transports
	"$@"
}

# by_wire MEASURE...: by RoCEv2, where two adverbs would choose TCP.
by_wire() {
	ADVERB_LINK=wire "$@"
}

# Of adv0, whose datagrams go by TCP.
datagram_latency() {
	local server_host=("${server_host[@]}" ADVERB_DEVICES=adv0) client_host=("${client_host[@]}" ADVERB_DEVICES=adv0)

	perftest_latency ib_send_lat 8 30000 -c UD
}

# lossy RATE MEASURE...
lossy() {
	ADVERB_FAULT=drop=$1 "${@:2}"
}

# udp latency|tcp|segmented PACKET_BYTES
udp() {
	pinned "$build/test-bin/bench-udp" "${far[1]#--net=}" 192.0.2.1 192.0.2.2 "$@" &&
		cat "$scratch/client"
}

tcp_stream() {
	pair_choose_port &&
		pair_start_server taskset -c "${cpus[0]}" iperf3 -s -1 -p "$pair_port" &&
		pair_run_client "${far[@]}" taskset -c "${cpus[1]}" \
			iperf3 -c 192.0.2.1 -p "$pair_port" -C cubic -l 1M -t 1 -J &&
		jq '.end.sum_received.bits_per_second / 8e9' "$scratch/client"
}

# incast rate|least_share SENDERS
incast() {
	pinned "$build/test-bin/bench-incast" "${far[1]#--net=}" adv_near adv_far "$2" &&
		awk -v field="$1" '$1 == field { print $2 }' "$scratch/client"
}
