#!/usr/bin/env bash
# Copies and the MPI example between two hosts, which are network namespaces, with 1% loss.
source "$(dirname "$0")/../shell/hosts.sh"
make_hosts 1500
source "$(dirname "$0")/common.sh"
export ADVERB_FAULT=drop=1%

serve_far() {
	prints '' "$adverb" keygen key
	on_server=("${far[@]}")
	serve --key key "$@"
}

test_an_awkward_tree_goes_both_ways() {
	serve_far --listen 192.0.2.2:0
	mentions server.out adv_far
	key=(--key key)
	round_trips
	stop_server
}

test_a_server_on_every_address_encrypts_for_ipv6_too() {
	local address=192.0.2.2 everywhere=0.0.0.0

	[[ ! -d /proc/sys/net/ipv6 ]] || address='[2001:db8::2]' everywhere='[::]'
	serve_far --listen "$everywhere:0" --encrypt
	at=$address:${at#"$everywhere":}
	noise 3000000 >file
	prints '' "$adverb" cp --key key file "$at"
	"$adverb" cp --key key "${at}file" - | cmp - file
}

test_a_server_on_every_address_serves_each_of_its_networks() {
	local address port

	ip link add near2 type veth peer name far2 netns "$(tr -cd 0-9 <<<"${far[1]}")"
	ip address add 198.51.100.1/24 dev near2
	"${far[@]}" ip address add 198.51.100.2/24 dev far2
	ip link set near2 up
	"${far[@]}" ip link set far2 up
	await 10 is_up near2
	await 10 is_up far2 "${far[@]}"
	serve_far --listen 0.0.0.0:0
	port=${at#0.0.0.0:}
	noise 300000 >file
	for address in near=192.0.2.2 near2=198.51.100.2; do
		ADVERB_DEVICES=adv_${address%=*} prints '' "$adverb" cp --key key file "${address#*=}:$port$address"
		cmp file "dir/$address"
	done
	ip link delete near2
}

test_mpirun_gives_ranks_and_an_attempt_and_a_variable_gives_the_key() {
	serve_far --listen 192.0.2.2:0
	echo data >file
	TMPDIR=$PWD ADVERB_KEY=key exits 0 mpirun --allow-run-as-root --oversubscribe -n 2 \
		"$adverb" cp --rank auto file "$at@job/1"
	holds dir/@job/1/1/file data
}

test_other_hosts_need_a_key() {
	refuses 1 'needs a key' "$adverb" serve dir --listen 192.0.2.1:0
	refuses 1 'needs a key' "$adverb" serve dir --listen 0.0.0.0:0
	refuses 1 "is \`adverb serve\` listening there" "$adverb" ls 192.0.2.2:
}

has_checkpoints() {
	[[ -d dir/@heat/$1 ]] || ! is_gone "$2" || fail 'the solver ended' "$(<first.err)"
	[[ -d dir/@heat/$1 ]]
}

test_a_killed_solver_restarts_on_another_host_and_ends_with_the_same_bits() {
	local mpirun=(mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1
		--mca btl 'self,vader' --mca btl_vader_backing_directory "$PWD"
		--mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1)
	local heat=$programs/example-heat job ranks latest steps

	export TMPDIR=$PWD
	serve_far --listen 192.0.2.2:0
	in_background first "${mpirun[@]}" -n 2 "$heat" "${at%:}" heat 1000000000 5 key
	job=$!
	eventually has_checkpoints 10 $job
	read -ra ranks < <(cat /proc/$job/task/*/children && echo)
	((${#ranks[@]} == 2)) || fail "mpirun has these children: ${ranks[*]}"
	kill -KILL $job "${ranks[@]}"

	exits 0 "$adverb" ls --key key --json "$at@heat"
	latest=$(jq '.[-1].number' out) steps=$((latest + 22))
	exits 0 "${far[@]}" "${mpirun[@]}" -n 3 "$heat" "${at%:}" heat $steps 5 key
	grep -qE '^starting from step [1-9]' err || fail "$(<err)"
	mv out restarted
	exits 0 "${mpirun[@]}" -n 1 "$heat" "${at%:}" undisturbed $steps 1000000 key
	mentions err 'starting from step 0'
	(($(sort -u out | wc -l) > 500)) || fail "the result is flat: $(head out)"
	cmp out restarted
}

run_tests
