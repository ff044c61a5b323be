#!/usr/bin/env bash
# The trace on both links, the checker on the wire, and the doctor between two hosts.
source "$(dirname "$0")/../shell/hosts.sh"
make_hosts 9000
source "$(dirname "$0")/common.sh"

subject=$programs/inspect-subject
wire=(--devices adv_near --link wire)

# dissect FILE OPTION...: with Wireshark's command, which would take a short payload for broken RPC.
dissect() {
	timeout 200 tshark -r "$1" --disable-protocol rpcordma -o ip.check_checksum:TRUE -T fields \
		-E separator=, "${@:2}" >out 2>err || fail "tshark failed: $(<err)"
}

test_wireshark_reads_both_links_alike() {
	local opcodes='4 17 6 8 17 12 13 15 20 18 10 17 100'

	prints '' "$adverb" run --trace shm.pcapng "$subject" does_everything
	prints '' "$adverb" run --trace wire.pcapng "${wire[@]}" "$subject" does_everything
	# The wire may repeat a packet, and shows each as it leaves and as it arrives.
	cat shm.pcapng wire.pcapng >both.pcapng
	dissect both.pcapng -e ip.src -e ip.checksum.status -e _ws.malformed -e infiniband.bth.opcode \
		-e infiniband.bth.psn -e infiniband.aeth.syndrome -e frame.packet_flags_direction
	! grep -vE '^[0-9.]+,1,,[0-9]+,' out || fail "Wireshark objects to those packets"
	[[ $(grep ^127 out | cut -d, -f4 | xargs) == "$opcodes" ]] || fail "$(<out)"
	# After a time-out it may also ask for a READ in parts, so those responses are left out.
	comm -23 <(grep ^127 out | cut -d, -f4-6 | grep -v '^1[35],' | sort -u) \
		<(grep ^192 out | cut -d, -f4-6 | sort -u) >invented
	holds invented ''
	grep -qE '^192.*1$' out || fail "nothing arrived"
	grep -qE '^192.*2$' out || fail "nothing left"
	grep -qa hello shm.pcapng || fail "the payload is missing"
}

test_a_trace_is_replaced_and_no_other_file_is() {
	local size

	prints '' "$adverb" run --trace t sh -c "cd /; '$subject' does_everything; '$subject' does_everything"
	size=$(stat -c %s t)
	prints '' "$adverb" run --trace t "$subject" does_everything
	((size == 2 * $(stat -c %s t))) || fail "$size bytes for two programs, and for one: $(ls -l t)"
	echo precious >notes
	refuses 1 'is not a pcapng file' "$adverb" run --trace notes true
	exits 0 env ADVERB_TRACE=notes "$adverb" devices
	mentions err 'not a pcapng file'
	holds notes precious
}

test_on_the_wire_the_responder_gives_the_reason() {
	local pair

	for pair in 'write_past_the_end:end 8 beyond them' 'region_not_readable:lacks IBV_ACCESS_REMOTE_READ' \
		'receive_too_small:longer than its 8 bytes' 'mtu_mismatch:path_mtu here is 4096' \
		'peer_still_in_init:has never answered' 'wrong_qkey:[misaddressed]' \
		'immediate_without_receive:had no receive posted' 'buffer_reused:[buffer-changed]'; do
		MISTAKE=1 in_background run "$adverb" run --error-exitcode 99 "${wire[@]}" "$programs/gallery-${pair%%:*}"
		ends_with 99 $!
		mentions run.err "${pair#*:}"
	done
}

# The sockets of a process that has ended take a moment to go.
port_is_free() {
	! grep -qs ':12B7 ' /proc/net/udp{,6}
}

test_the_doctor_describes_the_host() {
	eventually port_is_free
	exits 0 "$adverb" doctor
	mentions out 'adv_near port 1 index 0: ::ffff:192.0.2.1, RoCE v2'
	(ulimit -Sl 64 && exits 0 "$adverb" doctor --json)
	json_holds '.version == 1 and all(.results[]; .name and .status and .found)'
	json_holds '.results[] | select(.name == "locked-memory") | (.found | test("^64 KiB")) and .cure'
	json_holds '.results[] | select(.name == "port-4791") | .found == "free"'
	exits 0 taskset -c "$(cut -d' ' -f39 /proc/self/stat)" "$adverb" doctor
	grep -qE '^cpus +warning' out || fail "$(<out)"
}

test_the_doctor_sees_who_has_the_port() {
	eventually port_is_free
	in_background holder /usr/bin/python3 -c 'import socket, time
holder = socket.socket(type=socket.SOCK_DGRAM)
holder.bind(("127.0.0.1", 4791))
print("bound", flush=True)
time.sleep(60)'
	eventually grep -qs bound holder.out
	exits 0 "$adverb" doctor
	grep -qE '^port-4791 +warning +held by a program' out || fail "$(<out)"
	kill $!
	eventually is_gone $!
}

listen_far() {
	in_background far "${far[@]}" "$adverb" doctor --listen 192.0.2.2
	eventually grep -qs waiting far.err
}

test_the_doctor_tests_a_path() {
	listen_far
	exits 0 "$adverb" doctor --timeout 25 --port 9 192.0.2.2
	mentions out 'answers RoCE'
	exits 0 "$adverb" doctor --timeout 25 192.0.2.2
	mentions out 'packets with 4096 bytes of payload pass both ways'
	ends_with 0 $!
	mentions far.out 'echoed the test of 192.0.2.1'
}

test_the_doctor_tells_why_a_path_fails() {
	exits 1 "$adverb" doctor --timeout 1 192.0.2.2
	mentions out 'has UDP port 4791 closed'
	exits 1 "$adverb" doctor 198.51.100.1
	grep -qE '^route +failed' out || fail "$(<out)"
	refuses 2 "name this host's address" "$adverb" doctor --listen
}

run_tests
