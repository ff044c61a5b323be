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

case_perf() {
	run "$adverb" perf --listen -lp "$port" &
	prints rc_rdma_read_bw "$adverb" perf "$address" -lp "$port" -cm1 -cp 0 -n 20 -to 100 --warm_up 0 \
		rc_lat rc_bw rc_rdma_write_bw rc_rdma_read_bw quit && wait $!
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
