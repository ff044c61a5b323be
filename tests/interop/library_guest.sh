#!/usr/bin/env bash
# usage: library_guest.sh ADVERB SIW-MODULE PATTERN
# The cases of library.sh, which runs this in the emulated machine, among the programs that it built.
set -uo pipefail
adverb=$1 module=$2 pattern=$3 address=192.0.2.1 passed=0 failed=0 port=7000
export ADVERB_DEVICES=cards ADVERB_TIMEOUT_SCALE=10 PATH=$PATH:/usr/sbin:/sbin

run() {
	timeout --kill-after=5 120 "$@"
}

# prints TEXT COMMAND...
prints() {
	run "${@:2}" | tee printed && grep -qF -- "$1" printed
}

# says_why TEXT COMMAND...: it fails, and names the cause.
says_why() {
	! run "${@:2}" >printed 2>&1 && cat printed && grep -qF -- "$1" printed
}

# lacking_on_iwarp WHAT TEXT COMMAND...
lacking_on_iwarp() {
	if [[ $device == siw ]]; then
		says_why "$1" "${@:3}"
	else
		prints "${@:2}"
	fi
}

case_echo() {
	run ./echo server "$port" &
	prints hello ./echo client "$port" hello && wait $!
}

case_by_name() {
	run ./by_name server "$address" "$port" 1 &
	says_why 'a name is needed' ./by_name client "$address" "$port" '' &&
		prints "hello, Ada at $address" ./by_name client "$address" "$port" Ada && wait $!
}

case_waiting() {
	prints '200 round trips' ./waiting event
}

case_srq_server() {
	prints 'served 800 requests' ./srq_server
}

case_epoll_loop() {
	prints '5 messages' ./epoll_loop
}

case_write_immediate() {
	lacking_on_iwarp 'iWARP has no immediate' 'slot 2: place' ./write_immediate
}

case_datagram() {
	lacking_on_iwarp 'iWARP has only RC' 'pong from' ./datagram
}

case_tagged() {
	lacking_on_iwarp 'iWARP device, which has no UD' '100 round trips' ./tagged
}

case_many_qps() {
	run ./probes many
}

case_srq_close() {
	run ./probes close
}

case_reset() {
	run ./probes reset
}

case_dead_host() {
	ip link set eth0 arp on && lacking_on_iwarp 'no UD' 'silent for too long' ./probes dead
}

# On iWARP nobody need ask for the connection manager.
case_perf() {
	local perf=("$adverb" perf -cp 0 -n 20 -to 100 --warm_up 0) by_cm=()
	local tests=(rc_{lat,bw,bi_bw} rc_rdma_read_{bw,lat} rc_rdma_write_{bw,poll_lat})

	[[ $device == siw ]] || by_cm=(-cm1)
	run "$adverb" perf --listen -lp "$port" &
	prints rc_rdma_write_poll_lat "${perf[@]}" "$address:$port" "${by_cm[@]}" "${tests[@]}" quit && wait $! &&
		prints verified_msgs "${perf[@]}" -f1 --qps 2 --verify --depth 1 rc_bw rc_rdma_read_bw
}

# iWARP retries no SEND. With one CPU, a sender that spins soon outruns the receiver.
case_perf_outruns_its_receiver() {
	prints verified_msgs "$adverb" perf -cp 1 -n 200 -m 8 --verify --depth 4 -to 100 --warm_up 0 rc_bw rc_bi_bw
}

case_perf_with_stock_qperf() {
	run qperf -lp "$port" &
	prints latency "$adverb" perf "$address:$port" -ws 60 -to 100 -cp 0 -t 1 rc_lat quit && wait $! || return
	run "$adverb" perf --listen -lp "$port" &
	prints latency qperf "$address" -lp "$port" -ws 60 -to 100 -cm1 -t 1 rc_lat quit && wait $!
}

case_perf_names_what_is_lacking() {
	local perf=("$adverb" perf -cp 0 -n 5 -to 100 --warm_up 0)

	lacking_on_iwarp 'iWARP, which has only RC' latency "${perf[@]}" ud_lat &&
		lacking_on_iwarp 'iWARP, which has no WRITE with' latency "${perf[@]}" rc_rdma_write_lat &&
		lacking_on_iwarp 'iWARP device, which has no UD' latency "${perf[@]}" tag_lat &&
		lacking_on_iwarp 'has no atomics' msg_rate "${perf[@]}" rc_fetch_add_mr
}

# Both names stand for this machine. Linux's drivers count retransmissions in sysfs, or not at all.
case_perf_among_hosts() {
	prints '"findings": []' "$adverb" perf --json --hosts "$address,localhost" --launcher 'env HOST={}' \
		-cp 0 -n 5 -to 100 -ws 100 --warm_up 0 --tolerance 100% rc_bw &&
		[[ $(grep -c '"retransmissions"' printed) == "$([[ $device == siw ]] && echo 0 || echo 2)" ]]
}

case_doctor() {
	run "$adverb" doctor --listen "$address:$port" >listener 2>&1 &
	until grep -qs waiting listener || ! kill -0 $!; do
		sleep 0.1
	done
	prints 'pass both ways' "$adverb" doctor --timeout 60 "$address:$port" && wait $! &&
		grep -E "$([[ $device == siw ]] && echo 'siw0 is iWARP' || echo 'none of 1000 packets')" printed
}

# In /tmp, since the current directory is the host's, by way of 9p.
case_checkpoint() {
	local place=/tmp/$device server status

	mkdir -p "$place/in" && head -c 5000000 /dev/urandom >"$place/in/data" && echo small >"$place/in/note"
	"$adverb" keygen "$place/key" || return
	timeout 120 "$adverb" serve --key "$place/key" --listen "$address:$port" "$place/store" &
	server=$!
	until [[ $(ss -Hltn "sport = $port") ]] || ! kill -0 "$server"; do
		sleep 0.1
	done
	run "$adverb" cp --key "$place/key" -r "$place/in" "$address:$port:@job" &&
		run "$adverb" cp --key "$place/key" -r "$address:$port:@job" "$place/out" &&
		diff -r "$place/in" "$place/out"
	status=$?
	kill "$server"
	return "$status"
}

for device in rxe siw; do
	if [[ $device == siw ]]; then
		rdma link delete rxe0 && modprobe -a libcrc32c iw_cm && insmod "$module" &&
			rdma link add siw0 type siw netdev eth0 || exit
	fi
	for name in $(compgen -A function case_); do
		[[ $device.${name#case_} =~ $pattern ]] || continue
		port=$((port + 1))
		if "$name" >log 2>&1; then
			echo "ok       $device.${name#case_}"
			passed=$((passed + 1))
		else
			echo "FAILED   $device.${name#case_}"
			cat log
			failed=$((failed + 1))
		fi
	done
done
echo "$passed passed, $failed failed"
((passed && !failed))
