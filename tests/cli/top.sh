#!/usr/bin/env bash
# `adverb top`, against processes whose counts are known.
source "$(dirname "$0")/../shell/frame.sh"

# Sets `subject`.
start_subject() {
	in_background subject "$programs/top-subject" "$1"
	subject=$!
	eventually grep -qs ready subject.out
}

is_plain_text() {
	! grep -q '[^ -~]' out || fail "control characters in: $(cat -v out)"
}

test_json_has_the_counts_of_the_engine_and_of_the_device() {
	start_subject engine
	exits 0 "$adverb" top --json --interval 0.01 --pid "$subject"
	json_holds ".processes | map([.pid, .source]) == [[$subject, \"engine\"], [$subject, \"device\"]]"
	json_holds '.processes | all(.qps[0] | .sends == 7 and .send_bytes == 70 and .receives == 7
		and .sends_per_second == 0 and .errors == 0)'
	json_holds '.processes[0] | .qps[0].debt == 6 and .cqs[0].completions == 7'
	json_holds '.processes[0].pools[0] | .name == "few" and .buffers == 9 and .free == 0
		and .ran_dry > 0'
}

test_a_program_without_the_engine_is_found_among_all_processes() {
	start_subject verbs
	exits 0 "$adverb" top --json --interval 0.01
	json_holds ".processes | map(select(.pid == $subject)) | length == 1 and
		.[0].source == \"device\" and .[0].cqs[0].empty_polls == 5"
}

sees_traffic() {
	exits 0 "$adverb" top --json --interval 0.1 --pid "$1"
	jq -e '[.processes[].qps[]][0].sends_per_second > 0' out >/dev/null
}

test_rates_are_the_growth_over_the_interval() {
	in_background perf "$adverb" perf -t 60 -m 1000 rc_rdma_write_bw
	eventually sees_traffic $!
	# shellcheck disable=SC2016 # jq's variable
	json_holds '.seconds as $seconds | $seconds >= 0.1 and
		([.processes[].qps[]][0] | .sends_per_second * $seconds <= .sends + 1)'
}

test_tables_are_printed_without_a_terminal_and_hold_only_text() {
	start_subject engine
	exits 0 "$adverb" top --interval 0.01 --pid "$subject"
	is_plain_text
	mentions out 'RC a"b\c??[2J?'
	grep -A 1 -E "^ *$subject engine +1 +0 " out | grep -E '^ +DEBT 6$' >/dev/null ||
		fail "no process with one QP and a debt of 6: $(<out)"
	grep -qE "^ *$subject engine +1 +9 +4096 +0 +[1-9] few$" out || fail "$(<out)"
}

test_namespaces_are_told_apart_within_80_columns() {
	local privilege=() network

	((EUID == 0)) || privilege=(--map-current-user)
	in_background subject unshare --net "${privilege[@]}" "$programs/top-subject" engine
	eventually grep -qs ready subject.out
	network=$(stat -Lc %i "/proc/$!/ns/net")
	exits 0 "$adverb" top --interval '10 ms' --pid $!
	(($(grep -c "^ *$! $network " out) == $(grep -c "^ *$! " out))) || fail "$(<out)"
	# With the longest name.
	awk '/NAME$/ && length($0) - length("NAME") + 20 > 80 || length($0) > 80 { exit 1 }' out ||
		fail "too wide: $(<out)"
	exits 0 "$adverb" top --json --interval 10ms --pid $!
	json_holds ".processes | length > 0 and all(.netns == \"$network\")"
}

test_prometheus_labels_are_escaped_and_series_are_distinct() {
	local label='[a-z]+="([^"\\]|\\["\\])*"'

	start_subject engine
	exits 0 "$adverb" top --prometheus --pid "$subject"
	is_plain_text
	mentions out '# TYPE adverb_qp_sends_total counter'
	mentions out '# TYPE adverb_qp_debt gauge'
	mentions out 'name="RC a\"b\\c??[2J?"} 70'
	! grep -vE "^(# (HELP|TYPE) .*|adverb_[a-z_]+\{$label(,$label)*\} [0-9]+)$" out ||
		fail 'malformed lines'
	[[ -z $(sed 's/ [0-9]*$//' out | sort | uniq -d) ]] || fail 'a series comes twice'
}

test_damaged_segments_are_counted_or_passed_over() {
	start_subject damaged
	exits 0 "$adverb" top --json --interval 0.01 --pid "$subject"
	json_holds '.unreadable_segments == 2 and (.processes | map(.qps | length)) == [1]'
	exits 0 "$adverb" top --once --interval 0.01 --pid "$subject"
	is_plain_text
	mentions out 'another version'
}

test_nothing_to_show_is_said() {
	exits 0 "$adverb" top --once --interval 0.01 --pid $$
	mentions out 'No process uses'
	exits 0 "$adverb" top --json --interval 0.01 --pid $$
	json_holds '.processes == []'
}

type_keys() {
	eventually grep -qs RAN-DRY screen
	printf '3\033OB\033OC\t'
	printf q
}

test_the_screen_shows_the_tables_takes_keys_and_restores_the_terminal() {
	start_subject engine
	type_keys | TERM=xterm timeout 30 script -qefc \
		"stty rows 30 cols 110; ${adverb@Q} top --interval 0.05 --pid $subject" screen >/dev/null
	mentions screen 'adverb top'
	mentions screen 'RC a"b\c??[2J?'
	mentions screen "$(tput -T xterm rmcup)"
}

test_wrong_usage_is_named() {
	refuses 2 "unknown option '--fast'" "$adverb" top --fast
	refuses 2 "unexpected argument 'all'" "$adverb" top all
	refuses 2 '--pid needs a value' "$adverb" top --pid
	refuses 2 '--pid must be' "$adverb" top --pid 1x
	refuses 2 '--interval must be' "$adverb" top --interval nan
	refuses 2 'either --json or --prometheus' "$adverb" top --json --prometheus
	refuses 1 'there is none' "$adverb" top --pid 2147483647
}

run_tests
