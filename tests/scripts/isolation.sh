#!/usr/bin/env bash
# What stands around every test: its network namespace, and the rule on skips.
source "$(dirname "$0")/../shell/frame.sh"

isolate=$root/tests/shell/isolate.sh

test_every_test_is_isolated() {
	cp "$build/CTestTestfile.cmake" .
	sed -i -E "s|^subdirs\(\"|&$build/|" CTestTestfile.cmake
	exits 0 ctest -C soak --show-only=json-v1
	json_holds '.tests | length > 100 and all(.command[0] | endswith("/shell/isolate.sh"))'
}

test_there_is_loopback_and_nothing_else() {
	exits 0 "$isolate" readlink /proc/self/ns/net
	[[ $(<out) != "$(readlink /proc/self/ns/net)" ]] || fail "it stayed in this namespace"
	exits 0 "$isolate" env "PATH=$PATH:/usr/sbin:/sbin" ip --json link show up
	json_holds 'map(.ifname) == ["lo"]'
}

test_an_ordinary_user_is_isolated_and_gains_no_capability() {
	local user=()

	((EUID)) || user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	chmod a+rx .
	install -m 755 "$isolate" .
	exits 0 "${user[@]}" ./isolate.sh cat /proc/self/status /proc/net/fib_trie
	mentions out $'CapEff:\t0000000000000000'
	mentions out 127.0.0.1
}

test_a_skip_fails_only_where_none_is_allowed() {
	exits 77 env -u NO_SKIPS "$isolate" sh -c 'exit 77'
	exits 1 env NO_SKIPS=1 "$isolate" sh -c 'exit 77'
	exits 3 env NO_SKIPS=1 "$isolate" sh -c 'exit 3'
}

test_without_a_namespace_the_test_does_not_run() {
	ln -s "$(type -P false)" unshare
	exits 77 env -u NO_SKIPS "PATH=$PWD:$PATH" "$isolate" touch ran
	mentions out 'this machine lacks: the right to make network namespaces'
	[[ ! -e ran ]] || fail "it ran all the same"
}

test_a_case_of_the_device_suite_follows_the_same_rule() {
	local user=() suite=(./device-tests process/write_does_not_land_in_a_process_that_reuses_the_peers_id/RC)

	((EUID)) || user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	chmod a+rx .
	cp "$programs/device-tests" "$device" .
	exits 0 "${user[@]}" env -u NO_SKIPS LD_LIBRARY_PATH=. "${suite[@]}"
	mentions err 'this machine lacks: root'
	exits 1 "${user[@]}" env NO_SKIPS=1 LD_LIBRARY_PATH=. "${suite[@]}"
}

run_tests
