#!/usr/bin/env bash
# usage: filesystems.sh PRELOAD
# Stores and destinations on file systems that refuse calls. tests/interop/nfs.sh has the real NFS.
source "$(dirname "$0")/common.sh"
preload=$1

# grudge WHAT: from now on, adverb meets those refusals.
grudge() {
	printf '#!/bin/sh\nGRUDGING="%s" LD_PRELOAD="%s" exec "%s" "$@"\n' "$1" "$preload" "$adverb" >grudging
	chmod +x grudging
	adverb=$PWD/grudging
}

test_trees_and_checkpoints_need_no_locks_links_owners_or_syncs_of_directories() {
	grudge 'locks links owners directory-syncs'
	serve
	mentions server.err 'has no locks'
	round_trips
	echo changed >restored/empty
	prints @job/1 "$adverb" cp "$at@job" restored
	holds restored/empty ''
	chmod u+w restored/locked
	has_no_leftovers dir back restored
}

test_refused_modes_and_times_are_one_warning_and_a_checkpoint_keeps_them() {
	local unhindered=$adverb

	grudge attributes
	serve
	make_tree tree
	exits 0 "$adverb" cp -r tree "${at}copy"
	holds err "adverb: the destination's file system refuses to set modes or times"
	diff -r --no-dereference -x huge tree dir/copy
	prints @job/1 "$adverb" cp tree "$at@job"
	prints @job/1 "$unhindered" cp "$at@job" restored
	same_trees tree restored
	chmod u+w tree/locked
}

test_a_copy_resumes_where_files_get_another_owner() {
	grudge owners
	serve
	noise 8000000 >file
	kill_midway dir "$adverb" cp file "$at"
	exits 0 "$adverb" cp --json file "$at"
	json_holds '.bytes_sent < 8000000'
	cmp file dir/file
	has_no_leftovers dir
}

test_without_locks_a_killed_copy_is_replaced_and_a_live_one_fails() {
	local first

	grudge locks
	serve
	noise 8000000 >file
	kill_midway dir "$adverb" cp file "$at"
	prints '' "$adverb" cp file "$at"
	has_no_leftovers dir

	mkfifo pipe
	"$adverb" cp - "${at}file" <pipe 2>first.err &
	first=$!
	exec 3>pipe
	noise 600000 >&3
	eventually has_data dir
	touch file
	prints '' "$adverb" cp file "$at"
	exec 3>&-
	ends_with 1 $first
	cmp file dir/file
	has_no_leftovers dir
}

run_tests
