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

# guard SCENARIO MESSAGES BOUND COMMAND...
# It judges by the command's shortest lap. Each of as many messages as the command prints may
# take `excused` more.
guard() {
	local each misses total

	misses=$(valgrind --quiet --tool=callgrind --fair-sched=yes \
		--toggle-collect=counted_lap --dump-after=counted_lap \
		--callgrind-out-file="$scratch/$1" "${@:4}")
	total=$(awk '$1 == "totals:" && (!laps++ || $2 < least) { least = $2 }
		END { print least * laps }' "$scratch/$1".*)
	each=$(((total - ${misses:-0} * ${excused:-0}) / $2))
	echo "$1: $each instructions a message at both ends, and at most $3 are allowed"
	# Far fewer would mean that the messages were handled somewhere that is not counted.
	((each <= $3 && each >= $3 / 2)) || status=1
}

guard rc 32768 1400 "$program" rc 32768
guard ud 32768 1650 "$program" ud 32768
guard engine 32768 710 "$program" engine 32768
# The endpoint's timers add a little, the more the slower it runs.
guard endpoint_ud 10000 3500 "$endpoint" datagrams 10000
excused=1000 guard endpoint_ring 10000 2600 "$endpoint" ring 10000
exit "$status"
