#!/usr/bin/env bash
# The server among clients that misbehave, its limits, and what becomes of a peer's text.
source "$(dirname "$0")/common.sh"

still_serves() {
	ask 0 127.0.0.1 --json rc_lat
	measured rc_lat
}

# start_long_client NAME [ARGUMENT...]: sets `client` once its test is under way.
start_long_client() {
	: >"$1.err"
	in_background "$1" "$adverb" perf 127.0.0.1 -lp "$port" -D -cp 0 --warm_up 1ms -t 60 -to 30 "${@:2}" rc_lat
	client=$!
	eventually grep -q 'awaits the results' "$1.err"
}

test_it_outlives_a_client_that_dies_or_stalls() {
	serve --
	start_long_client dying
	kill -KILL "$client"
	still_serves
	start_long_client stalling -rto 3
	kill -STOP "$client"
	still_serves
	mentions server.err 'silent for 3 s'
}

test_it_outlives_rubbish_and_silence() {
	local silent text

	serve --
	exec {silent}<>"/dev/tcp/127.0.0.1/$port"
	for text in 'GET / HTTP/1.0\r\n\r\n' '\0\0\4\0\0\0\377\377%0192d' '\0\0\4\0\0\0\15\0%0192d' '\0\0\4\0' \
		'\0\0\4\0%0187dadverb-2\0J\377\377\377' '\0\0\4\0%0187dadverb-2\0J\2\0\0{}'; do
		# shellcheck disable=SC2059 # it is a format
		(printf "$text" >"/dev/tcp/127.0.0.1/$port") || true
	done
	still_serves
	mentions server.err 'this server speaks the protocol of qperf 0.4'
	exec {silent}>&-
}

test_a_second_client_is_queued_and_told_so() {
	serve --
	start_long_client first
	in_background second "$adverb" perf 127.0.0.1 -lp "$port" "${quick[@]}" tcp_lat
	eventually grep -q 'the server is busy; waiting behind 1 other client$' second.err
	holds second.out ''
	kill -KILL "$client"
	ends_with 0 $!
	mentions second.out latency
}

test_memory_and_time_are_bounded() {
	serve -- --max_memory 8M --max_time 20
	ask 1 127.0.0.1 -m 16M rc_bw
	mentions err "rc_bw: server: the test needs more memory than the server's --max_memory allows"
	ask 1 127.0.0.1 -m 1M --threads 9 tcp_bw
	mentions err '--max_memory'
	ask 1 127.0.0.1 --json -t 7 --repeat 3 rc_lat
	json_holds '.[0].error == "server: the test would take 21 s, and the server\u0027s --max_time allows 20 s"'
	still_serves
	serve -- --max_time 0.1
	exits 1 "$adverb" perf 127.0.0.1 -lp "$port" -to 30 -n 4000000000 tcp_lat
	mentions err 'longer than --max_time allows'
}

test_it_binds_to_one_address_and_quits_unless_told_not_to() {
	serve -- --bind 127.0.0.1 --ignore_quit
	ask 1 192.0.2.1 -ws 0 conf
	# shellcheck disable=SC2016
	mentions err 'start `adverb perf --listen` there'
	ask 0 127.0.0.1 quit
	mentions err 'the server ignores quit'
	still_serves
	refuses 1 'give --listen_port' "$adverb" perf --listen --bind 127.0.0.1 -lp "$port"
	serve --
	ask 0 192.0.2.1 quit
	ends_with 0 "$server"
}

test_a_failure_names_its_side() {
	serve --
	ask 1 127.0.0.1 -ri nonesuch rc_lat
	mentions err 'rc_lat: server: there is no RDMA device nonesuch'
	ask 1 127.0.0.1 -li nonesuch rc_lat
	mentions err 'rc_lat: client: there is no RDMA device nonesuch'
	eventually grep -q 'failed on the client: there is no RDMA device nonesuch' server.err
}

test_a_host_name_stays_text_everywhere() {
	local name=$'=A1,"<script>\e[2J' shown='=A1,"<script>\x1b[2J'

	serve "${meddle[@]}" "HOST_NAME=$name" --
	ask 0 127.0.0.1 conf
	mentions out "rem_node    =  $shown"
	ask 0 127.0.0.1 --csv tcp_lat
	mentions out ",\"'${shown/\"/\"\"}\","
	[[ $(head -n 1 out) == version,test,msg_size,latency_us,* && $(wc -l <out) == 2 ]] || fail "$(<out)"
	ask 0 127.0.0.1 --json tcp_lat
	[[ $(jq -r '.[0].server.node' out) == "$shown" ]] || fail "$(<out)"
	mv out run.json
	exits 0 "$adverb" report run.json
	mentions out '=A1,&#34;&#60;script&#62;\x1b[2J'
}

test_progress_shows_only_on_a_terminal() {
	script -qec "$adverb perf -to 30 -cp 0 -t 0.6 rc_lat" /dev/null </dev/null >out
	grep -qE 'rc_lat: [0-9.]+ s, .* messages' out || fail "$(<out)"
}

run_tests
