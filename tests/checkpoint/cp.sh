#!/usr/bin/env bash
# `adverb cp`, `ls` and `rm` on one host.
source "$(dirname "$0")/common.sh"

test_an_awkward_tree_goes_both_ways_and_is_not_sent_twice() {
	serve
	round_trips
	exits 0 "$adverb" cp -r --json tree/. "${at}copy"
	json_holds '.files == 17 and .bytes > 4500000000 and .bytes_sent == 0'
	# The same size and time do not make it the same file.
	cp -p tree/large before
	noise 10 | dd of=tree/large bs=1 seek=4000000 conv=notrunc status=none
	touch -r before tree/large
	prints '' "$adverb" cp tree/large "${at}copy"
	cmp tree/large dir/copy/large

	exits 0 "$adverb" ls "${at}copy"
	mentions out 'new\x0aline'
	mentions out '\x1b[2J'
	mentions out 'link -> a b'
	exits 0 "$adverb" ls --json "$at@job/1"
	json_holds 'any(.name_hex == "fffe") and any(.name == "huge" and .bytes == 4500000000)'
	stop_server
}

test_pipes_go_both_ways() {
	local size

	serve
	for size in 0 524288 3000000; do
		noise $size | tee sent | "$adverb" cp - "${at}piped"
		"$adverb" cp "${at}piped" - | cmp - sent
	done
	"$adverb" cp "${at}piped" "${at}piped" - | cmp - <(cat sent sent)
	"$adverb" cp - "$at@job/7" <sent >out
	holds out @job/7
	"$adverb" cp "$at@job" - | cmp - sent
	truncate -s 5M dir/piped
	"$adverb" cp "${at}piped" - | cmp - dir/piped
	refuses 1 'has no name' "$adverb" cp - "$at"
	"$adverb" cp "${at}piped" - >/dev/full 2>err && fail 'a full device took the data'
	mentions err 'No space left'
}

test_destinations_are_found_as_cp_finds_them() {
	serve
	mkdir -p one two local
	echo 1 >one/a
	echo 2 >two/a
	echo 3 >b:c
	ln -s b:c link
	ln -s local linked
	prints '' "$adverb" cp one/a ./b:c link "$at"
	holds dir/link 3
	prints '' "$adverb" cp one/ "${at}./new/" -r
	prints '' "$adverb" cp -r two "${at}new"
	prints '' "$adverb" cp "${at}new/a" "${at}b:c" linked
	prints '' "$adverb" cp "${at}new/two/a" local/renamed
	holds <(cat local/{a,renamed,b:c} | xargs) '1 2 3'
	refuses 1 'copy it with -r' "$adverb" cp one "$at"
	refuses 1 'would both become' "$adverb" cp one/a two/a "$at"
	refuses 1 "no directory 'none'" "$adverb" cp one/a link "${at}none"
	refuses 1 "no directory 'none/'" "$adverb" cp one/a "${at}none/"
	refuses 1 'No such file' "$adverb" cp one/a "${at}none/a"
	refuses 1 "cannot find 'none'" "$adverb" cp none "$at"
	refuses 1 'is not a file' "$adverb" cp -r "${at}new" -
	prints @job/1 "$adverb" cp link "$at@job"
	prints 3 "$adverb" cp "$at@job" -
	refuses 1 "as '-'" "$adverb" cp <(echo piped) "${at}never"
	mkfifo one/fifo
	refuses 1 FIFO "$adverb" cp -r one "${at}never"
	refuses 1 'not a file' "$adverb" cp "${at}a" one/fifo
	[[ ! -e dir/never && -p one/fifo ]]
}

test_ranks_are_saved_listed_verified_restored_and_removed() {
	local rank

	serve --keep 2
	for rank in 0 1; do
		mkdir part$rank
		noise 1000 >part$rank/state
		exits 0 "$adverb" cp --json --rank $rank --ranks 2 --attempt 5 part$rank "$at@job/10"
		json_holds ".complete == ($rank == 1) and .number == 10 and (.in_memory | not)"
	done
	prints @job/11 "$adverb" cp part0 "$at@job"
	prints @other/1 "$adverb" cp part0/state part1 "$at@other"
	exits 0 "$adverb" ls --json --verify "$at@"
	json_holds 'map([.job, .number, .ranks, .files, .bytes, .state]) == [["job", 10, 2, 2, 2000,
		"verified"], ["job", 11, 1, 1, 1000, "verified"], ["other", 1, 1, 2, 2000, "verified"]]'
	cmp part1/state dir/@job/10/1/state

	noise 1000 >dir/@job/11/0/state
	exits 1 "$adverb" ls --verify "$at@job"
	mentions err "@job/11 is damaged: rank 0: 'state' has changed"
	exits 0 "$adverb" cp --rank 1 "$at@job" back
	mentions err 'falling back to checkpoint 10'
	cmp part1/state back/state
	refuses 1 'choose one with --rank' "$adverb" cp "$at@job/10" back

	refuses 2 'give a number, or -r' "$adverb" rm "$at@job"
	prints '' "$adverb" rm -r "$at@job" "$at@other/1"
	prints '' "$adverb" ls "$at@"
	refuses 3 'no checkpoint' "$adverb" rm -r "$at@job"
	refuses 3 'no complete checkpoint' "$adverb" cp "$at@job" back
}

test_files_and_trees_are_removed() {
	serve
	mkdir -p dir/tree/sub kept
	touch dir/file kept/file
	ln -s ../../kept dir/tree/link
	refuses 1 'remove it with -r' "$adverb" rm "${at}tree" "${at}file"
	prints '' "$adverb" rm -r "${at}tree"
	prints '' "$adverb" ls "$at"
	refuses 1 'cannot be removed' "$adverb" rm -r "$at."
	[[ -e kept/file ]]
}

test_more_clients_than_chunks_all_get_their_turn() {
	serve --pool 1M --threads 2
	exits 0 "$programs/bench-checkpoint" server "${at%:}" 12 3
	exits 0 "$adverb" ls --json --verify "$at@bench"
	json_holds '.[0] | .ranks == 12 and .bytes == 12 * 3 * 1048576 and .state == "verified"'
}

# The pool is cut to whole chunks of 512 KiB.
test_sizes_are_read_as_perf_reads_them() {
	local size

	for size in 2M:2 2MiB:2 2m:1.5 2MB:1.5 2048k:1.5 2048K:2 0.5M:0.5 1048576:1; do
		serve --pool "${size%:*}"
		mentions server.out "a pool of ${size#*:} MiB"
		stop_server
	done
}

test_progress_shows_the_share_the_rate_and_the_time_left() {
	serve
	noise 2000000 >file
	exits 0 "$adverb" cp --progress file "$at"
	grep -qE '^\[#{20}\] 100% +2\.0 MB +[0-9.]+ +[kMG]?B/s +0:00 left$' err || fail "$(<err)"
	prints '' "$adverb" cp --progress -q file "$at"
}

has_partial() {
	compgen -G 'dir/.adverb-*.part' >/dev/null || is_gone "$1"
}

# interrupt SIGNAL [OPTION...]: the server gets the signal while a client is copying a pipe.
interrupt() {
	local client

	mkfifo pipe
	"$adverb" cp "${@:2}" - "${at}file" <pipe 2>client.err &
	client=$!
	exec 3>pipe
	eventually has_partial $client
	kill "-$1" "$server"
	[[ $1 != STOP ]] || eventually grep -q '^State:.T' "/proc/$server/status"
	exec 3>&-
	ends_with "$([[ $1 == TERM ]] && echo 0 || echo 1)" $client
}

test_a_dead_server_is_named() {
	serve
	interrupt KILL
	mentions client.err "lost the server ${at%:}"
	[[ ! -e dir/file ]]
}

test_a_stopped_server_is_given_up() {
	serve
	interrupt STOP --timeout 5
	mentions client.err 'its host answers, so it is stopped'
	kill -CONT "$server"
	eventually grep -q 'no answer within .* time-out.* stopped' server.err
}

test_sigterm_lets_a_copy_end() {
	serve
	interrupt TERM
	ends_with 0 "$server"
	[[ -f dir/file ]]
}

test_the_server_shows_in_top() {
	serve --memory 4M
	exits 0 "$adverb" top --json --interval 0.1 --pid "$server"
	mentions out chunks
	exits 0 "$adverb" cp --allow-empty - "$at@job"
	mentions err 'not on disk'
	stop_server
}

test_wrong_usage_is_named() {
	refuses 2 'name a source and a destination' "$adverb" cp a
	refuses 2 "'a' is not on a server" "$adverb" cp a b
	refuses 2 'both on a server' "$adverb" cp :a :b
	refuses 2 'different servers' "$adverb" cp 127.0.0.1:1:a 127.0.0.1:2:b c
	refuses 2 'names no checkpoint' "$adverb" ls :@job/x
	refuses 2 'are for a checkpoint' "$adverb" cp --rank 1 a :b
	refuses 2 'needs --key' "$adverb" serve dir --encrypt
	refuses 2 'from 1 to' "$adverb" serve dir --keep 0
	refuses 2 'such as 512M' "$adverb" serve dir --memory 1X
	refuses 2 'name one directory' "$adverb" serve
	refuses 1 'port up to 65535' "$adverb" ls 127.0.0.1:65536:
	refuses 1 'the pool must be' "$adverb" serve dir --listen 127.0.0.1:0 --pool 4K
	refuses 1 "cannot serve 'no/dir'" "$adverb" serve no/dir --listen 127.0.0.1:0
}

run_tests
