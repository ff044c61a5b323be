#!/usr/bin/env bash
# `adverb perf --hosts`: lists, launchers, patterns, devices and failures. No figure is judged.
source "$(dirname "$0")/bridge.sh"

brief=(--tolerance 100% -cp 0 -n 1 --warm_up 0 -m 2000)

start() {
	make_cluster "$1"
	make_launcher
}

# lists LIST NAME...: by a launcher that reaches nobody.
lists() {
	survey 1 --json --launcher false --hosts "$1" rc_lat
	json_holds "[.[0].hosts[].host] == (\"${*:2}\" / \" \")"
}

test_a_list_is_names_ranges_a_file_or_the_allocation() {
	lists 'a, b n[08-10,3],r[1-2]-[1-2].x,a,me@c,[2001:db8::1]' a b n08 n09 n10 n3 r{1,2}-{1,2}.x me@c \
		2001:db8::1
	printf '\xef\xbb\xbf# rack 1\r\nn[1-2] slots=4\r\n\r\nn2\r\nm:8 # MPICH' >'my hosts'
	lists 'my hosts' n1 n2 m
	SLURM_JOB_NODELIST='gpu[1-2],x' lists slurm gpu1 gpu2 x
	mentions out 'its launcher has ended'
}

test_wrong_usage_starts_nothing() {
	local perf=("$adverb" perf --launcher 'touch started')

	unset SLURM_JOB_NODELIST
	echo a b | iconv -t UTF-16 >wide
	refuses 2 'cannot read alone' "${perf[@]}" --hosts alone
	refuses 2 'fewer than two' "${perf[@]}" --hosts a,a
	refuses 2 'not as UTF-16' "${perf[@]}" --hosts wide
	refuses 2 'needs an allocation' "${perf[@]}" --hosts slurm
	refuses 2 'has no range' "${perf[@]}" --hosts 'n[4-1]'
	refuses 2 'has no range' "${perf[@]}" --hosts 'n[1-4'
	refuses 2 'more than 4096 hosts' "${perf[@]}" --hosts 'n[1-4000000000]'
	refuses 2 'give --ring' "${perf[@]}" --hosts 'n[1-2000]'
	refuses 2 "'-oProxyCommand' is not a host's name" "${perf[@]}" --hosts a,-oProxyCommand
	refuses 2 "is not a host's name" "${perf[@]}" --hosts 'a,b|c'
	refuses 2 'has a port' "${perf[@]}" --hosts a:22,b
	refuses 2 "'c' is one server" "${perf[@]}" --hosts a,b c rc_bw
	refuses 2 'not among the --hosts' "${perf[@]}" --hosts a,b --against c
	refuses 2 'conf measures nothing' "${perf[@]}" --hosts a,b conf
	refuses 2 '--launcher needs --hosts' "${perf[@]}" rc_bw
	[[ ! -e started ]] || fail 'a launcher ran'
}

test_each_pattern_and_kind_of_test_has_its_links() {
	start 4
	survey 0 --json "${by_nsenter[@]}" --hosts 'node[1-4]' "${brief[@]}" rc_rdma_read_bw tcp_lat
	json_holds 'map([.test, .figure, (.links | length), .software_device]) ==
		[["rc_rdma_read_bw", "bytes_per_second", 12, true], ["tcp_lat", "latency_us", 12, false]]'
	json_holds '.[1].links | group_by([.from, .to] | sort) | all(.[0].latency_us == .[1].latency_us)'
	survey 0 --csv "${by_nsenter[@]}" --hosts 'node[1-4]' --ring "${brief[@]}" tag_bw
	[[ $(head -n 1 out) == test,msg_size,from,* && $(wc -l <out) == 9 ]] || fail "$(<out)"
	survey 1 "${by_nsenter[@]}" --hosts 'node[1-4]' --against node2 "${brief[@]}" --min_bw 9Tbps rc_bw
	mentions out 'verdict: every link is slow'
	grep -qE '^ +2 node2( +[0-9.]+\*){3} *$' out || fail "$(<out)"
	eventually nothing_is_left
}

# Hosts 1 to 3 have a second device, which one calls by another name. The fourth has lost it.
test_each_device_is_tested_and_a_missing_one_is_named() {
	local host name

	start 4
	for host in 1 2 3; do
		name=$([[ $host == 3 ]] && echo other || echo eth1)
		ip link add "second$host" up master bridge type veth peer name "$name" netns "${holders[host]}"
		on "$host" ip address add "198.51.100.$host/24" dev "$name"
		on "$host" ip link set "$name" up
		eventually is_up "$name" on "$host"
	done
	survey 1 --json "${by_nsenter[@]}" --hosts 'node[1-4]' "${brief[@]}" rc_bw
	json_holds 'map([.device, (.links | length)]) == [["adv_eth0:1", 12], ["adv_eth1:1", 6]]'
	json_holds '.[1].hosts[2].device == "adv_other:1"'
	names 'dead node4'
	mentions out 'host node4 has no active port like adv_eth1:1'
	survey 0 --json "${by_nsenter[@]}" --hosts 'node[1-4]' -i adv_eth0 "${brief[@]}" rc_bw
	json_holds 'length == 1'
}

# In a ring, the host between two bad ones has only bad links.
test_a_suspect_is_tried_with_other_hosts() {
	start 7
	on 2 ip link set eth0 mtu 600
	on 4 ip link set eth0 mtu 600
	survey 1 --json "${by_nsenter[@]}" --hosts 'node[1-7]' --ring "${brief[@]}" -mt 1K rc_bw
	names 'host node2' 'host node4'
	mentions out 'the ports allow an --mtu_size of at most 256'
}

is_measuring() {
	[[ $(on 2 ss -Htn state established '( sport = 19765 or dport = 19765 )') ]]
}

test_a_host_that_dies_in_the_run_is_a_finding_and_a_stranger_is_not_served() {
	start 3
	in_background run "$adverb" perf --json --hosts 'node[1-3]' -to 30 -ws 100 "${brief[@]}" \
		--launcher 'echo $$ >{}.pid; echo Welcome; exec nsenter --net={}.net' \
		rc_bw --against node2 -n 0 -t 1h tcp_lat
	trap end_cluster EXIT
	eventually grep -qs '"links"' run.out
	eventually is_measuring
	exits 1 "$adverb" perf 192.0.2.3 -to 30 tcp_lat
	mentions err 'belongs to a run of'
	kill -KILL "$(<node2.pid)"
	ends_with 1 $!
	mv run.out out
	names 'dead node2'
	mentions out 'host node2 was lost during the run'
	eventually nothing_is_left
}

test_an_interrupted_run_leaves_nothing_on_the_hosts() {
	start 2
	in_background run "$adverb" perf --hosts node1,node2 "${by_nsenter[@]}" -to 30 -cp 0 -t 1h tcp_lat
	trap end_cluster EXIT
	eventually is_measuring
	kill -KILL $!
	eventually nothing_is_left
}

test_a_launcher_that_hangs_is_given_up_and_progress_shows_on_a_terminal() {
	script -qc "${adverb@Q} perf --hosts a,b -ws 300ms --launcher 'sleep 100; :' rc_bw" /dev/null </dev/null >out
	mentions out 'starting: 0 of 2 hosts'
	mentions out 'verdict: host a cannot be reached: no answer in 0.3 s'
}

run_tests
