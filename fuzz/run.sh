#!/usr/bin/env bash
# usage: run.sh BUILD SECONDS [TARGET...]
# Builds the fuzz targets and runs each for that long. BUILD was configured with -DADVERB_FUZZ=ON.
#
# The corpus of each stays in BUILD/corpus/TARGET for the next run, and a finding in BUILD/findings.
set -euo pipefail

if (($# < 2)) || [[ ! $2 =~ ^[1-9][0-9]*$ ]]; then
	echo "usage: run.sh BUILD SECONDS [TARGET...]; or run: make fuzz" >&2
	exit 2
fi
build=$1 seconds=$2
shift 2
targets=("$@")
((${#targets[@]})) ||
	mapfile -t targets < <(grep -l '^int LLVMFuzzerTestOneInput' "$(dirname "$0")"/*.c |
		sed 's|.*/||; s/\.c$//')

cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]/#/fuzz-}"
for target in "${targets[@]}"; do
	mkdir -p "$build/corpus/$target" "$build/findings"
	"$build/test-bin/fuzz-$target" -max_total_time="$seconds" -print_final_stats=1 \
		-artifact_prefix="$build/findings/$target-" "$build/corpus/$target"
done
