#!/usr/bin/env bash
# The engine and its examples on the meanest card, and under the checker.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/common.sh"

export ADVERB_ERROR_EXITCODE=99

test_the_engine_works_without_what_the_card_lacks() {
	exits 0 env ADVERB_PROFILE=minimal "$programs/inspect-engine-tour"
	(($(grep -c '^left out' out) == 3)) || fail "only UC, XRC and SRQs may be left out: $(<out)"
	prints '' "$programs/inspect-engine-tour"
}

test_the_engine_works_on_each_other_card() {
	local card

	for card in connectx-roce e810 netxtreme fastlinq; do
		exits 0 env ADVERB_PROFILE=$card "$programs/inspect-engine-tour"
	done
}

test_the_examples_work() {
	local example

	for example in 'waiting event' datagram write_immediate epoll_loop; do
		# shellcheck disable=SC2086 # one has an argument
		exits 0 env ADVERB_PROFILE=minimal "$programs"/example-$example
	done
}

run_tests
