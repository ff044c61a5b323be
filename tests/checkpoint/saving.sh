#!/usr/bin/env bash
# What `adverb cp` refuses to save or restore, and how checkpoints are seen and steered.
source "$(dirname "$0")/common.sh"

# state DIRECTORY NAME...: each file holds its own path.
state() {
	local name

	for name in "${@:2}"; do
		mkdir -p "$(dirname "$1/$name")"
		echo "$1/$name" >"$1/$name"
	done
}

# has_files DIRECTORY NAME...: just these.
has_files() {
	holds <(find "$1" ! -type d -printf '%P\n' | sort | xargs) "${*:2}"
}

# save_ranks NUMBER DIRECTORY...
save_ranks() {
	local rank=0 directory

	for directory in "${@:2}"; do
		prints "@job/$1" "$adverb" cp --rank $((rank++)) --ranks $(($# - 1)) --attempt 1 "$directory" "$at@job/$1"
	done
}

test_a_checkpoint_without_data_displaces_none() {
	serve --keep 1
	state good file
	mkdir -p empty/sub
	prints @job/1 "$adverb" cp good "$at@job"
	refuses 1 --allow-empty "$adverb" cp empty "$at@job"
	refuses 1 --allow-empty "$adverb" cp - "$at@job"
	prints @job/2 "$adverb" cp --rank 0 --ranks 2 --attempt 9 empty "$at@job/2"
	refuses 1 --allow-empty "$adverb" cp --rank 1 --ranks 2 --attempt 9 empty "$at@job/2"
	prints good/file "$adverb" cp "$at@job" -
	save_ranks 2 good empty
	prints @job/3 "$adverb" cp --allow-empty empty "$at@job"
}

test_links_that_lead_outside_are_refused_followed_or_kept() {
	serve
	state blobs model shards/0
	state snapshot config
	ln -s config snapshot/inside
	prints @job/1 "$adverb" cp snapshot "$at@job"
	ln -s ../blobs/model ../blobs/shards snapshot
	refuses 1 'give -L to save the data there, or --keep-links' "$adverb" cp snapshot "$at@job"
	prints @job/2 "$adverb" cp snapshot blobs "$at@job"
	prints @job/3 "$adverb" cp --keep-links snapshot "$at@job"
	holds <(readlink dir/@job/3/0/model) ../blobs/model
	prints @job/4 "$adverb" cp -L snapshot "$at@job"
	rm -r blobs/model
	prints @job/4 "$adverb" cp "$at@job" back
	holds <(cat back/{model,shards/0,inside} | xargs) 'blobs/model blobs/shards/0 snapshot/config'

	refuses 1 "cannot find '$PWD/snapshot/model'" "$adverb" cp -L snapshot "$at@job"
	ln -s ../../snapshot blobs/shards/loop
	refuses 1 'holds it' "$adverb" cp -L --exclude model snapshot "$at@job"
}

test_a_restore_names_strays_and_changes_nothing() {
	serve
	state old shard0 shard1 sub/deep/gone
	state new shard0
	prints @job/1 "$adverb" cp new "$at@job"
	cp -a old back
	refuses 1 "2 files that the checkpoint lacks: 'shard1', 'sub/deep/gone'; give --delete" \
		"$adverb" cp "$at@job" back
	exits 0 "$adverb" cp --delete --dry-run "$at@job" back
	mentions out "removed 'back/shard1'"
	diff -r old back
}

test_strays_are_merged_deleted_or_excluded() {
	serve
	state back shard0 shard1 sub/deep/gone logs/run.log
	state new shard0
	prints @job/1 "$adverb" cp new "$at@job"
	prints @job/1 "$adverb" cp --merge "$at@job" back
	has_files back logs/run.log shard0 shard1 sub/deep/gone
	prints @job/1 "$adverb" cp --delete --exclude '*.log' "$at@job" back
	holds <(cd back && find . | sort | xargs) '. ./logs ./logs/run.log ./shard0'
	rm back/logs/run.log
	prints @job/1 "$adverb" cp "$at@job" back
	holds back/shard0 new/shard0
}

test_ranks_share_a_destination_or_get_one_each_and_one_file_can_be_had() {
	serve
	state zero a sub/a
	state one b sub/b
	save_ranks 5 zero one
	prints @job/5 "$adverb" cp --rank 0 "$at@job" shared
	prints @job/5 "$adverb" cp --rank 1 --delete "$at@job" shared
	prints @job/5 "$adverb" cp --rank 0 "$at@job" shared
	has_files shared a b sub/a sub/b
	prints @job/5 "$adverb" cp --rank all "$at@job" all
	has_files all 0/a 0/sub/a 1/b 1/sub/b
	refuses 1 'lacks' "$adverb" cp --rank all "$at@job" shared

	prints one/sub/b "$adverb" cp "$at@job/5/1/sub/b" -
	prints @job/5 "$adverb" cp --rank 1 "$at@job/latest/b" zero
	holds zero/b one/b
	prints @job/5 "$adverb" cp -r "$at@job/5/0/sub" part
	has_files part a
	refuses 1 "rank 0 has no 'b'" "$adverb" cp "$at@job/5/0/b" .
}

test_a_killed_restore_changes_nothing_and_goes_on() {
	serve
	state back small
	state new small
	noise 8000000 >new/large
	prints @job/1 "$adverb" cp new "$at@job"
	kill_midway back "$adverb" cp "$at@job" back
	holds back/small back/small
	exits 0 "$adverb" cp --json "$at@job" back
	json_holds '.bytes_sent < 8000000'
	diff -r new back
}

test_a_destination_that_equals_a_damaged_file_is_not_taken_for_whole() {
	serve
	state new file
	prints @job/1 "$adverb" cp new "$at@job"
	echo bad/file >dir/@job/1/0/file
	touch -r new/file dir/@job/1/0/file
	cp -a dir/@job/1/0 back
	refuses 1 damaged "$adverb" cp "$at@job/1" back
}

test_no_checkpoint_and_no_server_have_different_exit_codes() {
	serve
	state good file
	refuses 3 'no complete checkpoint' "$adverb" cp "$at@job" back
	prints @job/1 "$adverb" cp good "$at@job"
	refuses 3 @job/2 "$adverb" cp "$at@job/2" back
	refuses 1 'No such file' "$adverb" cp "$at@job" no/such/place
	echo damaged >dir/@job/1/0/file
	refuses 1 'no whole checkpoint' "$adverb" cp "$at@job" back
	stop_server
	refuses 1 'listening there' "$adverb" cp "$at@job" back
}

test_unfinished_checkpoints_show_their_missing_ranks() {
	local rank

	serve
	state part file
	for rank in 0 2 3; do
		prints @job/7 "$adverb" cp --rank $rank --ranks 7 --attempt 42 part "$at@job/7"
	done
	exits 0 "$adverb" ls "$at@"
	mentions out '@job/7 (attempt 42 lacks ranks 1,4-6)'
	exits 0 "$adverb" ls --json --all "$at@job"
	json_holds 'map([.state, .number, .ranks, .files, .missing, .ranks_missing]) == [["unfinished", 7, 7, 3, "1,4-6", 4]]'
	prints '' "$adverb" ls "$at@other"
	exits 0 "$adverb" ls --json "$at@job"
	json_holds '. == []'
}

test_a_pinned_checkpoint_stays_and_a_bad_one_is_passed_over() {
	local number

	serve --keep 2
	for number in 1 2 3 4; do
		state $number file
		prints @job/$number "$adverb" cp $number "$at@job"
		((number > 1)) || prints '' "$adverb" mark --pin "$at@job/1"
	done
	prints '' "$adverb" mark --bad "$at@job/4"
	stop_server
	serve --keep 2
	prints 3/file "$adverb" cp "$at@job" -
	prints 4/file "$adverb" cp "$at@job/4" -
	prints @job/5 "$adverb" cp 1 "$at@job"
	exits 0 "$adverb" ls --json --verify "$at@job"
	json_holds 'map([.number, .state, .pinned]) == [[1, "verified", true], [3, "verified", false],
		[4, "bad", false], [5, "verified", false]]'
	prints @job/4 "$adverb" cp 2 "$at@job/4"
	prints 2/file "$adverb" cp "$at@job/4" -
	refuses 1 'is pinned' "$adverb" rm "$at@job/1"
	prints '' "$adverb" mark --unpin "$at@job/1"
	prints '' "$adverb" rm "$at@job/1"
	refuses 3 @job/1 "$adverb" mark --good "$at@job/1"
	refuses 2 'give --pin' "$adverb" mark "$at@job/4"
}

test_unchanged_blocks_are_not_sent_again_and_each_checkpoint_stands_alone() {
	local block=524288

	prints '' "$adverb" keygen key
	serve --key key
	mkdir state
	noise $((20 * block + 5)) >state/step1
	prints @job/1 "$adverb" cp --key key state "$at@job"
	mv state/step1 state/step2
	noise 10 | dd of=state/step2 bs=1 seek=$((3 * block)) conv=notrunc status=none
	exits 0 "$adverb" cp --key key --json state "$at@job"
	json_holds ".bytes_sent == $block"
	# Damage to the earlier one does not spread.
	noise 10 | dd of=dir/@job/2/0/step2 bs=1 seek=$((7 * block)) conv=notrunc status=none
	exits 0 "$adverb" cp --key key --json state "$at@job"
	json_holds ".bytes_sent == $block"
	rm -r dir/@job/[12]
	cmp state/step2 dir/@job/3/0/step2
	holds <(stat -c %h dir/@job/3/0/step2) 1
}

test_ranks_and_attempts_come_from_the_launcher() {
	local rank clean=(env -i "ADVERB_DEVICES=$ADVERB_DEVICES" "ADVERB_FABRIC=$ADVERB_FABRIC")
	local slurm=(SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2) save

	serve
	state part file
	save=("$adverb" cp --json --rank auto part)
	exits 0 "${clean[@]}" "${slurm[@]}" SLURM_PROCID=0 "${save[@]}" "$at@job/1"
	exits 0 "${clean[@]}" "${slurm[@]}" SLURM_PROCID=1 SLURM_RESTART_COUNT=1 "${save[@]}" "$at@job/1"
	json_holds '.complete | not'
	exits 0 "${clean[@]}" "${slurm[@]}" SLURM_PROCID=1 "${save[@]}" "$at@job/1"
	json_holds .complete
	for rank in 0 1 2; do
		exits 0 "${clean[@]}" "${slurm[@]}" SLURM_PROCID=0 RANK=$rank WORLD_SIZE=3 "${save[@]}" "$at@job/2"
		json_holds ".complete == ($rank == 2)"
	done
	refuses 1 'give an attempt' "${clean[@]}" RANK=0 WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none "${save[@]}" "$at@job/3"
	refuses 1 'was not started by' "${clean[@]}" "${save[@]}" "$at@job/3"
}

run_tests
