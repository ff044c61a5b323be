#!/usr/bin/env bash
# usage: stock.sh [all]
# Debian's qperf as our client and as our server. Both clients get the same arguments, and must print
# the same lines. The flags take turns among the tests; with `all`, each test gets every flag.
source "$(dirname "$0")/common.sh"

flags=(-vv '' -v -vc -vs -vt -vu -vvc -vvs -vvt -vvu '-vv -uu' '-vv -ub' '-vv -un' '-vv -e 5' '-ub -uu')
every_flag=${1:-}
# A stock qperf runs for whole seconds, so several pairs run at once.
AT_ONCE=6

# pairing NAME SERVER_PROGRAM CLIENT_PROGRAM HOST ARGUMENT...
pairing() {
	local server=("${run[@]}" "$2" -lp "$port") client=("${run[@]}" "$3" "$4" -lp "$port" -to 30) status=0

	[[ $4 != 192.0.2.2 ]] || server=("${far[@]}" "${server[@]}")
	timeout 90 "${server[@]}" >"$1.server" 2>&1 &
	eventually listens "$4"
	timeout 90 "${client[@]}" -t 1 "${@:5}" >"$1" 2>"$1.err" || status=$?
	timeout 90 "${client[@]}" quit >/dev/null || kill $!
	wait $! || status=$?
	((!status)) || fail "exit code $status from $3 ${*:4}" "$(cat "$1" "$1.err" "$1.server")"
}

listens() {
	local enter=()

	[[ $1 != 192.0.2.2 ]] || enter=("${far[@]}")
	[[ $("${enter[@]}" ss -Hltn "sport = $port") ]]
}

# layout_of NAME FLAGS: into NAME.layout. Fails if there is no figure.
layout_of() {
	local exact_units=0

	[[ $2 != *-uu* ]] || exact_units=1
	grep -qE '^    (latency|bw|recv_bw|msg_rate|rem_node) += +[^0 ]' "$1" &&
		awk -v exact_units=$exact_units -f "$root/tests/perf/layout.awk" "$1" >"$1.layout"
}

# compare HOST TEST [OPTION...]
compare() {
	local other name=case-$port

	port=$((port + 1)) pairing "$name.stock" "$PWD/qperf" "$stock" "$1" "${@:3}" "$2" &
	other=$!
	pairing "$name.ours" "$stock" "$PWD/qperf" "$1" "${@:3}" "$2"
	wait "$other"
	if ! layout_of "$name.stock" "$*" || ! layout_of "$name.ours" "$*" ||
		! cmp -s "$name.stock.layout" "$name.ours.layout"; then
		fail "no figure, or the lines differ, for: $*" "$(cat "$name.stock" "$name.ours")"
	fi
}

await_cases() {
	local pid failed=0

	for pid in "${cases[@]}"; do
		wait "$pid" || failed=1
	done
	cases=()
	((!failed))
}

# add_case HOST TEST [OPTION...]
add_case() {
	local flag chosen=("${flags[turn++ % ${#flags[@]}]}")

	[[ ! $every_flag ]] || chosen=("${flags[@]}")
	for flag in "${chosen[@]}"; do
		port=$((port + 2))
		# shellcheck disable=SC2086 # a flag may be several words
		compare "$@" $flag &
		cases+=($!)
		((${#cases[@]} < AT_ONCE)) || await_cases
	done
}

test_both_pairings_work_and_print_the_same_lines() {
	local test port=2000 turn=0 cases=()

	ln -s "$adverb" qperf
	for test in "${rc_tests[@]}" "${lossy_tests[@]}" "${socket_tests[@]}" conf; do
		add_case 127.0.0.1 "$test"
	done
	for test in "${rc_tests[@]}"; do
		add_case 192.0.2.2 "$test" -cm1
	done
	for test in "${socket_tests[@]}"; do
		add_case 192.0.2.2 "$test" -m 1000 -lsb 128K -rsb 1.5m
	done
	await_cases
}

# same_as_stock ARGUMENT...: the same exit code, and the same text on the same streams.
same_as_stock() {
	local status=0

	timeout 30 "$stock" "$@" >wanted.out 2>wanted.err || status=$?
	exits "$status" ./qperf "$@"
	holds out "$(<wanted.out)"
	holds err "$(<wanted.err)"
}

test_the_link_takes_the_command_line_of_qperf() {
	ln -s "$adverb" qperf
	in_background server ./qperf
	same_as_stock -V
	same_as_stock -x
	same_as_stock --help nonesuch
	same_as_stock 127.0.0.1
	same_as_stock tcp_bw
	same_as_stock 127.0.0.1 -m
	port=19765 eventually listens 127.0.0.1
	same_as_stock -H 127.0.0.1 -T 30 --wait 9 -vC -oo ip_port:1:3:2 -oo m:1:2:'*2' conf nonesuch conf
	exits 1 ./qperf 127.0.0.1 -ri nonesuch rc_lat
	holds out 'rc_lat:'
	mentions err 'server: there is no RDMA device nonesuch'
	exits 0 ./qperf 127.0.0.1 -m 1 -lsl 1 -rsl 2 quit conf
	holds out "quit:$(printf '\nwarning: %s set but not used in test quit' -m -lsl -rsl)"
	ends_with 0 $!
}

test_what_a_stock_qperf_cannot_do_is_said_or_worked_around() {
	local port=3000

	in_background server "${far[@]}" "${run[@]}" "$stock" -lp "$port"
	ask 1 192.0.2.2 -ws 30 xrc_lat
	mentions err 'a stock qperf lacks this test'
	ask 1 192.0.2.2 --verify tcp_bw
	mentions err '--verify needs'
	ask 1 192.0.2.2 ud_lat
	mentions err 'knows only LIDs'
	ask 0 192.0.2.2 --json -cp 0 rc_lat quit
	json_holds '.[0] | .latency_us > 0 and .client.parameters.use_cm == 1 and .server.qperf == "0.4.11"'
	mentions err 'the time is rounded up'
}

stock=$(command -v qperf)
run_tests
