#!/usr/bin/env bash
# Guards the paths of small messages by the instructions that callgrind counts for each, the
# program's own loop included. The bounds are up to a tenth above what gcc 12 makes for x86-64.
set -euo pipefail

program=${1:?usage: instructions_test.sh BENCH-INSTRUCTIONS BENCH-ENDPOINT}
endpoint=${2:?}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export ADVERB_DEVICES=software ADVERB_FABRIC=instructions-$$
status=0

# within SCENARIO PART MESSAGES BOUND
within() {
	local file each

	file=$(grep -l "counted_$2" "$scratch/$1".*)
	each=$(($(awk '$1 == "totals:" { print $2 }' "$file") / $3))
	echo "$1 $2: $each instructions a message, and at most $4 are allowed"
	# Far fewer would mean that the messages were handled somewhere that is not counted.
	((each <= $4 && each >= $4 / 2)) || status=1
}

# counted SCENARIO COMMAND...
counted() {
	valgrind --quiet --tool=callgrind --fair-sched=yes --toggle-collect='counted_*' \
		--callgrind-out-file="$scratch/$1.%p" "${@:2}"
}

# guard SCENARIO SEND_BOUND RECEIVE_BOUND
guard() {
	local messages

	messages=$(counted "$1" "$program" "$1")
	within "$1" send "$messages" "$2"
	within "$1" receive "$messages" "$3"
}

guard rc 520 460
guard ud 700 490
guard engine 315 305
# Both ends of a tagged message. The endpoint's timers add a little, the more the slower it runs.
counted endpoint "$endpoint" posted 1 20000 >/dev/null
within endpoint matches 20000 3800
exit "$status"
