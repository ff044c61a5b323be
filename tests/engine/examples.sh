#!/usr/bin/env bash
# Runs each example, and checks what it prints.
source "$(dirname "$0")/../shell/frame.sh"
source "$root/scripts/pair.sh"

test_echo_returns_each_text() {
	pair_choose_port
	in_background server "$programs/example-echo" server "$pair_port"
	prints $'one\n\nthree words here' "$programs/example-echo" client "$pair_port" one '' \
		'three words here'
	ends_with 0 $!
}

test_echo_says_why_it_failed() {
	pair_choose_port
	in_background server "$programs/example-echo" server "$pair_port"
	refuses 1 'more than the 4096' "$programs/example-echo" client "$pair_port" \
		"$(printf '%5000s' x)"
	refuses 2 usage "$programs/example-echo" client 70000
}

test_echo_is_under_80_lines() {
	(($(wc -l <"$root/examples/echo.c") < 80)) || fail "it has grown"
}

test_waiting_works_with_each_policy() {
	local policy

	for policy in adaptive spin sleep event; do
		exits 0 "$programs/example-waiting" "$policy"
		mentions out "$policy: 200 round trips"
	done
}

test_srq_server() {
	prints 'served 800 requests of 8 clients from 16 receives' "$programs/example-srq_server"
}

test_datagram() {
	exits 0 "$programs/example-datagram"
	mentions out 'pong from QP 0x'
}

test_write_immediate() {
	prints $'slot 0: written\nslot 1: in\nslot 2: place' "$programs/example-write_immediate"
}

test_epoll_loop() {
	prints '5 messages' "$programs/example-epoll_loop"
}

run_tests
