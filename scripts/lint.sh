#!/usr/bin/env bash
# Runs every linter, even after one has complained. The argument is a configured build directory.
set -euo pipefail

if (($# != 1)) || [[ ! -f $1/compile_commands.json ]]; then
	echo "usage: lint.sh BUILD, a directory that CMake has configured; or run: make lint" >&2
	exit 2
fi
build=$(realpath -- "$1")
cd "$(dirname "$0")/.."

sources() {
	find .ci bench examples fuzz include man packaging scripts src tests -type f \( "$@" \) -print0 | sort -z
}

failed=()
echo "clang-format"
sources -name '*.[ch]' | xargs -0 clang-format --dry-run --Werror || failed+=(clang-format)
echo "shellcheck"
sources -name '*.sh' -o -name '*.bash' -o -path .ci/run |
	xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR || failed+=(shellcheck)
echo "layers"
scripts/layers.sh || failed+=(layers)
echo "clang-tidy"
# One file a run and one command a file, or the analyzer loses track of va_start from the second on.
# Its count of the warnings that it leaves out, those in system headers, is noise. The bound on the
# paths that it follows in a function is what keeps this within minutes.
mkdir -p "$build/once"
jq 'unique_by(.file)' "$build/compile_commands.json" >"$build/once/compile_commands.json"
tidy=(clang-tidy --quiet -p "$build/once" --extra-arg=-Wno-ignored-optimization-argument)
tidy+=(--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=5000})
sources -name '*.c' | xargs -0 -n 1 -P "$(nproc)" "${tidy[@]}" 2>&1 |
	sed '/^[0-9]* warnings\? generated\.$/d' || failed+=(clang-tidy)

if ((${#failed[@]})); then
	echo "lint failed: ${failed[*]}" >&2
	exit 1
fi
