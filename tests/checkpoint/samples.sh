#!/usr/bin/env bash
# The stored formats of version 1, as samples/1 has them. Every later release must pass this.
source "$(dirname "$0")/common.sh"

samples=$root/tests/checkpoint/samples/1

# Unpacks the served directory: a checkpoint of two ranks, half of another, and an unfinished copy.
serve_sample() {
	mkdir dir
	tar -xzmf "$samples/directory.tar.gz" -C dir --no-same-owner
	install -m 600 "$samples/key" key
	key=(--key key)
	serve "${key[@]}"
}

# What the sample's files hold.
pattern() {
	head -c "$1" < <(yes adverb)
}

test_a_checkpoint_restores() {
	serve_sample
	exits 0 "$adverb" ls "${key[@]}" --verify --json "$at@"
	json_holds 'map([.job, .number, .ranks, .files, .bytes, .state]) ==
		[["sample", 7, 2, 3, 2600003, "verified"]]'
	prints @sample/7 "$adverb" cp "${key[@]}" --rank 0 "$at@sample" zero
	cmp zero/sub/data <(pattern 600000)
	holds <(stat -c '%a %Y' zero/sub/data) '640 1000000000'
	holds <(readlink zero/link) sub/data
	"$adverb" cp "${key[@]}" --rank 1 "$at@sample" - | cmp - <(head -c 2000000 /dev/zero && printf end)
}

test_a_committed_rank_waits_for_the_other() {
	serve_sample
	exits 0 "$adverb" cp "${key[@]}" --json --rank 1 --ranks 2 --attempt 43 - "$at@sample/8"
	json_holds .complete
	prints first "$adverb" cp "${key[@]}" --rank 0 "$at@sample" -
}

test_an_unfinished_copy_resumes() {
	serve_sample
	pattern 5000000 >source
	touch -d @1000000000 source
	exits 0 "$adverb" cp "${key[@]}" --json source "${at}copy"
	json_holds '.bytes_sent == 5000000 - 1048576'
	cmp source dir/copy
}

test_an_unfinished_copy_is_removed_on_request_or_when_it_is_old() {
	serve_sample
	prints '' "$adverb" rm "${key[@]}" "${at}copy"
	has_no_leftovers dir
	stop_server

	tar -xzmf "$samples/directory.tar.gz" -C dir --no-same-owner
	touch -d '2 days ago' dir/.adverb-* dir/.adverb/resume/.adverb-*
	serve
	eventually has_no_leftovers dir
}

run_tests
