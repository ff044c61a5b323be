#!/usr/bin/env bash
# `adverb env`: its three formats, and their quoting.
source "$(dirname "$0")/common.sh"

# In a sanitized build adverb itself reads ASAN_OPTIONS, so the text is a value that parses there.
# shellcheck disable=SC2016 # nothing in it may be expanded
awkward='strip_path_prefix="it'\''s $(touch ran) `touch ran` \ $HOME"'

test_the_default_is_for_a_shell() {
	prints "export LD_PRELOAD='$device'
export FI_PROVIDER_PATH='$build/lib/libfabric'
export ASAN_OPTIONS='verify_asan_link_order=0'
export TSAN_OPTIONS='ignore_noninstrumented_modules=1'
export UCX_FENCE_MODE='weak'
export UCX_WARN_UNUSED_ENV_VARS='n'
export OMPI_MCA_btl='^uct,openib,ofi'
export ADVERB_DEVICES='software'" "$adverb" env
}

test_an_option_wins_over_its_variable() {
	exits 0 env ADVERB_DEVICES=cards ADVERB_FABRIC=not/valid "$adverb" env --fabric job-7
	mentions out "export ADVERB_DEVICES='cards'"
	mentions out "export ADVERB_FABRIC='job-7'"
}

test_a_shell_reads_back_any_text_unchanged() {
	exits 0 env ASAN_OPTIONS="$awkward" "$adverb" env
	# shellcheck disable=SC2016 # for the inner shell
	{ cat out; echo 'printf %s "$ASAN_OPTIONS"'; } >script
	prints "$awkward:verify_asan_link_order=0" sh script
	[[ ! -e ran ]] || fail "the shell ran a part of the value"
}

test_a_dockerfile_gets_quotes_dollars_and_backslashes_escaped() {
	exits 0 env ASAN_OPTIONS="$awkward" "$adverb" env --format dockerfile
	diff out - <<EOF
ENV LD_PRELOAD="$device"
ENV FI_PROVIDER_PATH="$build/lib/libfabric"
$(
		cat <<'LITERAL'
ENV ASAN_OPTIONS="strip_path_prefix=\"it's \$(touch ran) `touch ran` \\ \$HOME\":verify_asan_link_order=0"
LITERAL
	)
ENV TSAN_OPTIONS="ignore_noninstrumented_modules=1"
ENV UCX_FENCE_MODE="weak"
ENV UCX_WARN_UNUSED_ENV_VARS="n"
ENV OMPI_MCA_btl="^uct,openib,ofi"
ENV ADVERB_DEVICES="software"
EOF
}

test_json_holds_the_same_variables() {
	exits 0 env ASAN_OPTIONS="$awkward" "$adverb" env --json --devices=adv0
	mv out json
	prints "LD_PRELOAD=$device
FI_PROVIDER_PATH=$build/lib/libfabric
ASAN_OPTIONS=$awkward:verify_asan_link_order=0
TSAN_OPTIONS=ignore_noninstrumented_modules=1
UCX_FENCE_MODE=weak
UCX_WARN_UNUSED_ENV_VARS=n
OMPI_MCA_btl=^uct,openib,ofi
ADVERB_DEVICES=adv0" jq -r 'to_entries[] | "\(.key)=\(.value)"' json
}

test_what_a_format_cannot_hold_is_refused() {
	local lines=$'strip_path_prefix="a\nRUN b"'

	refuses 1 'control character' env ASAN_OPTIONS="$lines" "$adverb" env
	refuses 1 'control character' env ASAN_OPTIONS="$lines" "$adverb" env --format dockerfile
	refuses 1 'not UTF-8' env ASAN_OPTIONS=$'strip_path_prefix=\xff' "$adverb" env --json
	exits 0 env ASAN_OPTIONS="$lines" "$adverb" env --json
	mentions out 'a\nRUN b'
}

test_the_manual_has_each_variable() {
	local name

	exits 0 "$adverb" env --json
	for name in $(jq -r 'keys[]' out); do
		mentions "$root/docs/cli.md" "| \`$name\` |"
	done
}

run_tests
