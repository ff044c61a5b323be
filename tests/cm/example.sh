#!/usr/bin/env bash
# examples/by_name.c between two hosts.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/../shell/frame.sh"

make_hosts 1500
example=$programs/example-by_name

test_the_server_greets_and_rejects() {
	in_background server "$example" server 0.0.0.0 7471 1
	exits 1 "${far[@]}" "$example" client 192.0.2.1 7471 ''
	holds out 'a name is needed'
	prints 'hello, rank 3 at 192.0.2.2' "${far[@]}" "$example" client 192.0.2.1 7471 'rank 3'
	ends_with 0 $!
	mentions server.out 'the peer disconnected'
}

test_ipv6() {
	[[ -d /proc/sys/net/ipv6 ]] || return 0
	in_background server "$example" server :: 7471 2
	prints 'hello, a at 2001:db8::2' "${far[@]}" "$example" client 2001:db8::1 7471 a
	prints 'hello, b at fe80::2%near' "${far[@]}" "$example" client fe80::1%far 7471 b
	ends_with 0 $!
}

run_tests
