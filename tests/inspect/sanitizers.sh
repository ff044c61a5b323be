#!/usr/bin/env bash
# A program on the device under the tools that watch its memory, and what it lets Yama admit.
source "$(dirname "$0")/common.sh"

build_watched() {
	exits 0 cc -g -O1 -D_GNU_SOURCE -I"$root/src" "$@" -o watched "$here/samples/watched.c" "$here/kit.c" -libverbs -pthread
}

test_thread_sanitizer_finds_the_programs_own_race_and_no_other() {
	build_watched -fsanitize=thread
	exits 0 setarch -R "$adverb" run -- ./watched
	MISTAKE=1 exits 66 setarch -R "$adverb" run -- ./watched
	mentions err "global 'counter'"
}

test_memcheck_sees_the_bytes_that_have_arrived() {
	build_watched
	exits 0 "$adverb" run -- valgrind --quiet --fair-sched=yes --error-exitcode=9 ./watched
}

# admits WHOM OPTION...
admits() {
	exits 0 strace -f -qq -o calls -e trace=prctl "$adverb" run "${@:2}" -- ./watched
	prints "$1" sed -nE '/PR_SET_PTRACER, [1-9P]/{s/.*PTRACER, (\w+).*/\1/; s/^[0-9]+$/peer/; p; q}' calls
}

test_only_the_peer_is_admitted_unless_the_user_says_so() {
	build_watched
	admits peer
	! grep PR_SET_PTRACER_ANY calls || fail "all were admitted"
	admits PR_SET_PTRACER_ANY --ptracer any
	admits '' --ptracer none
}

run_tests
