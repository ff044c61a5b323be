#!/usr/bin/env bash
# `adverb run`: what the program inherits, and which kinds of program find the device.
# shellcheck disable=SC2016 # the inner shells expand their own variables
source "$(dirname "$0")/common.sh"
export ADVERB_FABRIC=cli-run-$$

test_arguments_arrive_untouched() {
	prints '[a b][][--help][$HOME][*]' "$adverb" run printf '[%s]' 'a b' '' --help '$HOME' '*'
}

test_the_program_takes_over_the_process() {
	exits 0 sh -c 'echo $$; exec "$@"' - "$adverb" run -- sh -c 'echo $$'
	(($(wc -l <out) == 2 && $(uniq out | wc -l) == 1)) || fail "process ids: $(<out)"
	exits 37 "$adverb" run -- sh -c 'exit 37'
}

test_settings_become_variables() {
	prints software "$adverb" run printenv ADVERB_DEVICES
	prints software env ADVERB_DEVICES= "$adverb" run printenv ADVERB_DEVICES
	prints auto env ADVERB_DEVICES=auto "$adverb" run printenv ADVERB_DEVICES
	prints $'adv0\nf' "$adverb" run --devices adv0 --fabric=f printenv ADVERB_{DEVICES,FABRIC}
}

test_existing_preloads_and_asan_options_are_kept() {
	prints "libm.so.6:libdl.so.2:$device" \
		env LD_PRELOAD='libm.so.6 libdl.so.2' "$adverb" run printenv LD_PRELOAD
	prints 'exitcode=9:verify_asan_link_order=0' \
		env ASAN_OPTIONS=exitcode=9 "$adverb" run printenv ASAN_OPTIONS
}

test_a_runtime_gets_its_default_unless_the_user_or_a_card_decides() {
	prints weak "$adverb" run printenv UCX_FENCE_MODE
	prints strong env UCX_FENCE_MODE=strong "$adverb" run printenv UCX_FENCE_MODE
	exits 1 "$adverb" run --devices cards printenv UCX_FENCE_MODE
	exits 1 "$adverb" run --devices auto printenv UCX_FENCE_MODE
}

test_a_preloaded_libibverbs_does_not_hide_the_device() {
	prints adv0 env LD_PRELOAD=libibverbs.so.1 "$adverb" run "$programs/verbs-user"
}

test_nesting_changes_nothing() {
	exits 0 "$adverb" run --fabric outer env
	prints "$(<out)" "$adverb" run --fabric outer "$adverb" run env
}

test_env_gives_what_run_sets() {
	exits 0 "$adverb" run sh -c 'env | sort'
	prints "$(<out)" sh -c 'eval "$("$1" env)"; env | sort' - "$adverb"
}

test_children_of_the_program_find_the_device() {
	prints adv0 "$adverb" run sh -c 'cd / && "$1"; true' - "$programs/verbs-user"
}

test_a_program_without_rdma_notices_nothing() {
	exits 0 "$programs/bystander"
	mentions out 'wrapped getppid: right'
	prints "$(<out)" "$adverb" run "$programs/bystander"
}

test_a_program_built_with_asan_runs_and_is_still_checked() {
	prints adv0 "$adverb" run "$programs/verbs-user-asan"
	exits 42 env ASAN_OPTIONS=exitcode=42 "$adverb" run "$programs/verbs-user-asan" overflow
	mentions err heap-buffer-overflow
}

test_a_program_that_loads_libibverbs_itself_finds_the_device() {
	local library lookup

	for library in libibverbs.so.1 libibverbs.so "${VERBS_LIBRARY:?}" librdmacm.so.1; do
		for lookup in dlsym dlvsym; do
			prints adv0 "$adverb" run "$programs/verbs-loader" "$library" $lookup
		done
	done
}

# As auditwheel leaves it: with another name, and another SONAME of the same length.
test_a_renamed_copy_of_libibverbs_finds_the_device() {
	local lookup

	sed 's/libibverbs\.so\.1\x00/libibverbs-1.so\x00/' "${VERBS_LIBRARY:?}" >libibverbs-0a1b2c3d.so.1.14
	for lookup in dlsym dlvsym; do
		prints adv0 "$adverb" run "$programs/verbs-loader" ./libibverbs-0a1b2c3d.so.1.14 $lookup
	done
}

test_a_deeply_bound_plugin_finds_the_device_and_keeps_its_own_symbols() {
	local plugin

	# A bare name is found by the host's own search path.
	for plugin in {"$programs/plugins/",,'$ORIGIN/plugins/'}libplugin-{lazy,now}.so; do
		prints 'adv0, by the host' "$adverb" run "$programs/plugin-host" "$plugin"
		prints 'adv0, by the plug-in' "$adverb" run "$programs/plugin-host" "$plugin" deep
	done
	refuses 1 'absent.so: cannot open' "$adverb" run "$programs/plugin-host" ./absent.so deep
}

test_with_cards_a_deeply_bound_plugin_keeps_rdma_core() {
	"$adverb" run --devices cards "$programs/plugin-host" libplugin-now.so deep >out 2>&1 ||
		mentions out 'no device'
	! grep adv0 out || fail "it got the software device"
}

run_tests
