#!/usr/bin/env bash
# Checkpoints on a card with few means.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/common.sh"

test_the_meanest_profile_carries_trees_and_checkpoints() {
	export ADVERB_PROFILE=minimal
	serve --clients 8
	round_trips
	stop_server
	refuses 1 'on this device, clients is 1000' "$adverb" serve dir --listen 127.0.0.1:0 --clients 1000
}

# Their queues need several CQs of that size.
test_small_cqs_do_not_limit_the_clients() {
	export ADVERB_PROFILE=cqe=400
	serve --clients 1000
	exits 0 "$programs/bench-checkpoint" server "${at%:}" 8 1
	stop_server
}

test_the_pools_shrink_to_the_limit_on_locked_memory() {
	export ADVERB_FAULT=memlock=3M
	serve
	mentions server.out 'a pool of 1 MiB'
	stop_server
	ADVERB_FAULT=memlock=1200K
	serve
	noise 5000000 >file
	prints @job/1 "$adverb" cp file "$at@job"
	"$adverb" cp "$at@job" - | cmp - file
	ADVERB_FAULT=memlock=64K refuses 1 'ulimit -l' "$adverb" ls "$at"
}

run_tests
