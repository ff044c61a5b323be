#!/usr/bin/env bash
# usage: layers.sh [SOURCE_DIRECTORY]
# Checks that includes run one way, and prints each that does not.
set -euo pipefail
cd "${1:-$(dirname "$0")/../src}"

# A folder may include itself and the rows above it in its own column, and no other folder of its
# row. A public header in include/adverb counts as the engine's, unless it is named here.
layers='
	base                 | base
	common               | device/core
	engine               | device/verbs
	endpoint checkpoint  | device/shm device/tcp device/roce
	provider perf        | device/cm device/inspect
	cli                  | device/runtime
	                     | device/view
	                     | device/libc
	                     | device/abi'
public='common.h=common endpoint.h=endpoint'
public+=' checkpoint.h=checkpoint copy.h=checkpoint mount.h=checkpoint server.h=checkpoint'

# shellcheck disable=SC2016
find . -type f \( -name '*.[ch]' -o -name '*.def' \) -printf '%P\0' | sort -z |
	layers=$layers public=$public xargs -0 awk '
	function folder_of(path,    part) {
		split(path, part, "/")
		if (part[1] == "adverb")
			return part[2] in owner ? owner[part[2]] : "engine"
		return part[1] == "device" ? "device/" part[2] : part[1]
	}

	function complain(text) {
		print FILENAME ":" FNR ": " text
		failed = 1
	}

	BEGIN {
		for (row = split(ENVIRON["layers"], rows, "\n"); row; row--)
			for (side = split(rows[row], sides, "|"); side; side--)
				for (i = split(sides[side], names, " "); i; i--) {
					level[names[i]] = row
					column[names[i], side] = 1
				}
		for (i = split(ENVIRON["public"], names, "[ =]"); i; i -= 2)
			owner[names[i - 1]] = names[i]
	}

	FNR == 1 && !((from = folder_of(FILENAME)) in level) {
		complain(from " is not in the table of scripts/layers.sh")
	}

	from in level && /^[ \t]*#[ \t]*include[ \t]*["<]/ {
		split($0, word, /["<>]/)
		to = folder_of(word[2])
		if (word[2] ~ /(^|\/)\.\.\//)
			complain("name " word[2] " by its path from src")
		else if (to in level && to != from &&
			 (level[to] >= level[from] || !((to, (from, 1) in column ? 1 : 2) in column)))
			complain(from " may not include " word[2])
	}

	END {
		exit failed
	}' || exit 1
