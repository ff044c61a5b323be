#!/usr/bin/env bash
# Help, version and wrong usage.
source "$(dirname "$0")/common.sh"

test_every_command_in_the_help_has_help_of_its_own() {
	local command commands

	exits 0 "$adverb" --help
	mapfile -t commands < <(awk '/^  [a-z]/ { print $1 }' out)
	[[ " ${commands[*]} " == *" run env devices "* ]] || fail "the help lists: ${commands[*]}"
	for command in "${commands[@]}"; do
		exits 0 "$adverb" "$command" --help
		mentions out "adverb $command"
		prints "$(<out)" "$adverb" help "$command"
	done
}

test_help_names_each_setting_and_its_variable() {
	exits 0 "$adverb" run --help
	mentions out '--devices WHICH'
	mentions out ADVERB_DEVICES
	mentions out '--fabric NAME'
	mentions out ADVERB_FABRIC
}

test_version_is_the_projects() {
	prints "adverb $(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")" \
		"$adverb" --version
}

test_no_command_gives_the_help_as_an_error() {
	exits 2 "$adverb"
	mentions err 'Usage: adverb COMMAND'
	holds out ''
}

test_unknown_words_are_named() {
	refuses 2 "unknown command 'walk'" "$adverb" walk
	refuses 2 "unknown command 'walk'" "$adverb" help walk
	refuses 2 "unknown option '--fast'" "$adverb" run --fast -- true
	refuses 2 "unknown option '--fabrics=a'" "$adverb" env --fabrics=a
	refuses 2 "unexpected argument 'adv0'" "$adverb" devices adv0
}

test_missing_and_surplus_values_are_refused() {
	refuses 2 'name a program' "$adverb" run
	refuses 2 'name a program' "$adverb" run --
	refuses 2 '--fabric needs a value' "$adverb" run --fabric
	refuses 2 '--fabric needs a value' "$adverb" run --fabric -- true
	refuses 2 '--json takes no value' "$adverb" devices --json=yes
}

test_short_options_may_be_joined() {
	refuses 2 "'a' is not on a server" "$adverb" cp -rq a b
	refuses 2 "unknown option '-rx'" "$adverb" cp -rx a b
}

test_invalid_settings_say_what_is_valid() {
	local value

	for value in '' adv1 'adv0,' ,adv0 software,cards; do
		refuses 2 '--devices must be software, cards' "$adverb" run --devices "$value" true
	done
	for value in '' 'a b' a/b "$(printf %049d 0)"; do
		refuses 2 '--fabric must be 1 to 48' "$adverb" env --fabric="$value"
	done
	refuses 2 'ADVERB_DEVICES must be' env ADVERB_DEVICES=mlx5_0 "$adverb" devices
	refuses 2 'ADVERB_FABRIC must be' env ADVERB_FABRIC=a/b "$adverb" run true
	refuses 2 'sh, dockerfile or json' "$adverb" env --format yaml
}

test_errors_show_control_characters_as_text() {
	refuses 2 '\x1b[2J\x0a\xc2\x9b' "$adverb" $'\e[2J\n\xc2\x9b'
	refuses 2 "'%s%n'" "$adverb" '%s%n'
}

test_a_program_that_cannot_start_gives_a_shells_exit_codes() {
	touch plain
	refuses 127 "cannot find 'no-such-program'" "$adverb" run -- no-such-program
	refuses 126 "cannot run './plain'" "$adverb" run -- ./plain
}

test_output_that_cannot_be_written_is_a_failure() {
	refuses 1 'cannot write to standard output' sh -c '"$@" >/dev/full' - "$adverb" env
}

run_tests
