#!/usr/bin/env bash
# Copies that meet trouble and finish, and the options that users of cp, scp and rsync expect.
source "$(dirname "$0")/common.sh"

test_an_interrupted_tree_resumes_and_a_finished_one_nests() {
	serve
	mkdir tree
	noise 8000000 >tree/large
	kill_midway dir "$adverb" cp -r tree "${at}new"
	exits 0 "$adverb" cp -r --json tree/ "${at}new"
	json_holds '.bytes_sent < 8000000'
	diff -r tree dir/new
	mkdir local
	kill_midway local "$adverb" cp -r "${at}new" local/back
	prints '' "$adverb" cp -r "${at}new" local/back
	diff -r tree local/back
	prints '' "$adverb" cp -r tree "${at}new"
	cmp tree/large dir/new/tree/large
}

test_excludes_dry_runs_and_missing_directories() {
	serve
	mkdir -p tree/{cache,sub/{cache,tmp}}
	touch tree/{a.log,keep,tmp,cache/x,sub/{b.log,keep,cache/x,tmp/x}}
	set -- --exclude '*.log' --exclude=/cache --exclude tmp/ --mkpath tree "${at}far/down/"
	exits 0 "$adverb" cp -an "$@"
	sort out >planned
	holds <(ls dir) ''
	exits 0 "$adverb" cp -av "$@"
	sort out | cmp - planned
	holds <(find dir/far/down/tree -type f -printf '%P\n' | sort | xargs) 'keep sub/cache/x sub/keep tmp'
	mentions planned "'tree/keep' -> 'far/down/tree/keep'"
	prints '' "$adverb" cp -an "$@"
	prints '' "$adverb" cp --mkpath "${at}far/down/tree/keep" a/b/renamed
	[[ -f a/b/renamed ]]
	exits 0 "$adverb" cp -n tree "$at@job"
	prints '' "$adverb" ls "$at@"
}

test_patterns_match_on_the_server_and_a_name_stands_for_itself() {
	serve
	mkdir -p dir/run{1,2,3} got
	touch dir/run1/{a.pt,.hidden.pt,a.txt} dir/run2/b.pt 'dir/[x]' dir/x
	prints '' "$adverb" cp "${at}run?/*.pt" "${at}[x]" got
	holds <(ls -Am got) '[x], a.pt, b.pt'
	refuses 1 "cannot find '*.none'" "$adverb" cp "$at*.none" got
	exits 0 "$adverb" ls --json "${at}run1/a.*"
	json_holds 'map(.name) == ["a.pt", "a.txt"]'
	prints '' "$adverb" rm -r "${at}run[12]"
	holds <(ls -m dir) '[x], run3, x'
}

# Only a bound from below, which no load can break.
test_bwlimit_slows_a_copy_and_needs_a_unit() {
	local start_us

	serve
	noise 2000000 >file
	start_us=${EPOCHREALTIME/./}
	prints '' "$adverb" cp --bwlimit 40Mbit/s file "$at"
	((${EPOCHREALTIME/./} - start_us >= 400000)) || fail 'it was too fast'
	refuses 2 'with its unit' "$adverb" cp --bwlimit 1000 file "$at"
}

run_tests
