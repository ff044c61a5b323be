#!/usr/bin/env bash
# usage: kills.sh ROUNDS [SEED]
# SIGKILL of the client or the server at random moments of checkpoints and copies.
source "$(dirname "$0")/common.sh"

rounds=$1 seed=${2:-$SRANDOM}
bytes=$((8 << 20)) block=$((512 << 10))

now_us() {
	echo "${EPOCHREALTIME/./}"
}

# Each round's data differs from every other's in each block.
make_data() {
	tail -c +$((1 + $1)) random | head -c $bytes >data/large || true
	echo "$1" >data/small
}

is_moving() {
	local partial

	for partial in {dir,local}/.adverb-*.part; do
		[[ ! -s $partial ]] || return 0
	done
	return 1
}

# kill_during KIND COMMAND...: kills the command or the server, within the time that this kind of
# command last took. Sets `acknowledged` if it succeeded all the same.
kill_during() {
	local victim client pause pause_us=$(((RANDOM << 15 | RANDOM) % took_us[$1])) status=0

	"${@:2}" >client.out 2>client.err &
	client=$!
	victim=$((RANDOM % 2 ? client : server))
	# Data moves for only a small part of a copy's time, so every other kill waits for that.
	if [[ $1 == copy ]] && ((RANDOM % 2)); then
		until is_moving || ! kill -0 $client 2>/dev/null; do :; done
		pause_us=$((pause_us / 32))
	fi
	printf -v pause %d.%06d $((pause_us / 1000000)) $((pause_us % 1000000))
	read -rt "$pause" <>never || true
	kill -KILL $victim 2>/dev/null || true
	{ wait $client || status=$?; } 2>/dev/null
	((status == 0 || status == (victim == client ? 137 : 1))) ||
		fail "exit code $status" "$(<client.err)"
	acknowledged=$((!status)) interrupted=$((interrupted + !!status))
	if ((victim == server)); then
		wait "$server" 2>/dev/null || true
		serve --keep 2
	fi
}

# timed KIND COMMAND...
timed() {
	local start_us

	start_us=$(now_us)
	exits 0 "${@:2}"
	took_us[$1]=$(($(now_us) - start_us))
}

is_settled() {
	[[ -z $(find dir/.adverb/staging -mindepth 1 -maxdepth 2 -name 1) ]] 2>/dev/null
}

# Rank 0 is committed before, and rank 1 during, the kill.
checkpoint_round() {
	local part=(--ranks 2 --attempt 1) latest rank

	timed checkpoint "$adverb" cp "${part[@]}" --rank 0 data "$at@job/$1"
	kill_during checkpoint "$adverb" cp "${part[@]}" --rank 1 data "$at@job/$1"
	eventually is_settled
	exits 0 "$adverb" ls --json --verify "$at@job"
	latest=$(jq '.[-1].number // 0' out)
	((latest == $1 || (!acknowledged && latest == saved))) ||
		fail "the latest is $latest, after $saved and an attempt at $1"
	((latest == $1)) || eventually "$adverb" cp "${part[@]}" --rank 1 data "$at@job/$1" >out
	saved=$1
	for rank in 0 1; do
		rm -rf restored
		prints "@job/$1" "$adverb" cp --rank $rank "$at@job" restored
		diff -r data restored
	done
}

# copy_round up|down
copy_round() {
	local from=data/large to=@copy result=dir/copy kept

	if [[ $1 == down ]]; then
		cp data/large dir/source
		from=@source to=local/copy result=local/copy
	fi
	cp $result before
	kill_during copy "$adverb" cp "${from/@/$at}" "${to/@/$at}"
	eventually is_let_go "${result%/*}"
	kept=$(stat -c %s "${result%/*}"/.adverb-*.part 2>/dev/null || echo 0)
	if cmp -s data/large $result; then
		kept=$bytes
	else
		((!acknowledged)) || fail 'an acknowledged copy is not there'
		cmp before $result || cmp data/large $result
	fi
	exits 0 "$adverb" cp --json "${from/@/$at}" "${to/@/$at}"
	json_holds ".bytes_sent < $bytes - $kept + $block"
	cmp data/large $result
	resumed=$((resumed + (kept > 0 && kept < bytes)))
}

test_nothing_acknowledged_is_lost_and_nothing_partial_shows() {
	local round saved=0 acknowledged interrupted=0 resumed=0
	local -A took_us

	echo "seed $seed"
	RANDOM=$seed
	mkdir data local
	mkfifo never # to sleep on without a new process
	noise $((bytes + rounds)) >random
	make_data 0
	touch local/copy
	serve --keep 2
	timed copy "$adverb" cp data/large "${at}copy"
	for ((round = 1; round <= rounds; round++)); do
		make_data $round
		case $((round % 4)) in
		0) copy_round up ;;
		2) copy_round down ;;
		*) checkpoint_round $round ;;
		esac
	done
	stop_server
	echo "$rounds kills interrupted $interrupted commands; $resumed copies resumed in mid-file"
}

run_tests
