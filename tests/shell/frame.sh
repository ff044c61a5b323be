# shellcheck shell=bash
# The frame of a script's tests: it defines functions named test_*, then calls run_tests.
#
# ADVERB_BUILD names the build directory. Programs get the software device, on a fabric of this run.
set +e -uo pipefail
export LC_ALL=C

build=$(realpath "${ADVERB_BUILD:?must name the build directory}")
# shellcheck disable=SC2034 # for the scripts that source this one
{
	root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
	adverb=$build/bin/adverb device=$build/lib/libadverb-device.so programs=$build/test-bin
}
unset LD_PRELOAD LD_LIBRARY_PATH FI_PROVIDER_PATH ASAN_OPTIONS TSAN_OPTIONS
export ADVERB_DEVICES=software ADVERB_FABRIC=test-$$

fail() {
	printf '  %s\n' "$@" >&2
	exit 1
}

# exits CODE COMMAND...: runs it, with its output in the files `out` and `err`.
exits() {
	local status=0

	timeout --kill-after=5 30 "${@:2}" </dev/null >out 2>err || status=$?
	((status == $1)) || fail "exit code $status, not $1, from: ${*:2}" "$(cat out err)"
}

# holds FILE TEXT: that and nothing else.
holds() {
	[[ $(<"$1") == "$2" ]] || fail "$1 should hold: $2" "but it holds: $(<"$1")"
}

# mentions FILE TEXT
mentions() {
	grep -qF -- "$2" "$1" || fail "$1 should mention: $2" "but it holds: $(<"$1")"
}

# prints TEXT COMMAND...: succeeds with just that output, and nothing on standard error.
prints() {
	exits 0 "${@:2}"
	holds out "$1"
	holds err ''
}

# refuses CODE TEXT COMMAND...: fails with one line on standard error, and prints nothing else.
refuses() {
	exits "$1" "${@:3}"
	mentions err "$2"
	holds out ''
	(($(wc -l <err) == 1)) || fail "more than one line of error: $(<err)"
}

# in_background NAME COMMAND...: runs it as $!, with its output in NAME.out and NAME.err, until the
# test ends at the latest.
in_background() {
	"${@:2}" </dev/null >"$1.out" 2>"$1.err" &
	trap 'kill -KILL $(jobs -pr) 2>/dev/null || true' EXIT
}

# eventually COMMAND...
eventually() {
	local deadline=$((SECONDS + 30))

	until "$@"; do
		((SECONDS < deadline)) || fail "never came true: $*"
		sleep 0.05
	done
}

is_gone() {
	! grep -qsE '^State:\s+[^Z[:space:]]' "/proc/$1/status"
}

# ends_with CODE PID
ends_with() {
	local status=0

	eventually is_gone "$2"
	wait "$2" || status=$?
	((status == $1)) || fail "exit code $status, not $1" "$(cat ./*.err)"
}

# json_holds FILTER: of the file `out`.
json_holds() {
	jq -e "$1" out >/dev/null || fail "not true: $1" "$(<out)"
}

# Each test runs in a process and an empty directory of its own, and stops at its first failure.
run_tests() {
	local name scratch status passed=0 failed=0

	for name in $(compgen -A function test_); do
		scratch=$(realpath "$(mktemp -d)")
		(
			set -e
			cd "$scratch"
			"$name"
		)
		status=$?
		rm -rf "$scratch"
		if ((status)); then
			echo "FAILED ${name#test_}"
			failed=$((failed + 1))
		else
			echo "ok     ${name#test_}"
			passed=$((passed + 1))
		fi
	done
	((passed && !failed))
}
