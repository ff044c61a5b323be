# shellcheck shell=bash
# The frame, with what the tests of a release share.
source "$(dirname "$0")/../shell/frame.sh"
# shellcheck disable=SC2034 # for the scripts that source this one
headers=("$root"/include/adverb/*.h)

subcommands() {
	"$adverb" --help | awk '/^  [a-z]/ { print $1 }'
}

# long_options SUBCOMMAND: those that its help lists.
long_options() {
	"$adverb" help "$1" | grep -oE '^[* ] (-[a-zA-Z]+, )?--[a-z_-]+' | grep -oE -- '--.*'
}

# slowly COMMAND...: a build, which must succeed but may take long.
slowly() {
	timeout 900 "$@" </dev/null >log 2>&1 || fail "failed: $*" "$(tail -40 log)"
}
