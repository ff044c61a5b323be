#!/usr/bin/env bash
# The Makefile's installer of packages, against mock package tools.
# shellcheck disable=SC2016 # the mocks expand their own variables
source "$(dirname "$0")/../shell/frame.sh"

installer=$root/scripts/install-packages.sh

mock() {
	printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
	chmod +x "bin/$1"
}

# machine UID MISSING: a PATH with nothing but mocks, on which the pattern's packages are missing.
machine() {
	mkdir bin
	ln -s "$(command -v bash)" "$(command -v env)" bin
	mock id "echo $1"
	mock dpkg-query "case \$3 in $2) printf 'not-installed ' ;; *) printf 'installed ' ;; esac"
	mock apt-get 'echo "apt-get $*" >>calls'
	mock sudo 'echo sudo >>calls; exec "$@"'
	install=(env PATH="$PWD/bin" "$installer")
}

test_nothing_missing_means_no_call_and_no_word() {
	machine 1000 none
	prints '' "${install[@]}" build test lint
	[[ ! -e calls ]] || fail "it called: $(<calls)"
}

test_root_installs_only_what_the_group_misses() {
	machine 0 'cmake | libjansson-dev | qperf'
	prints 'Installing: cmake libjansson-dev' "${install[@]}" build
	mentions calls 'install --yes --no-install-recommends cmake libjansson-dev'
	! grep -E 'sudo|qperf|gcc' calls || fail "it did more than was needed"
}

test_another_user_goes_through_sudo() {
	machine 1000 qperf
	prints 'Installing through sudo: qperf' "${install[@]}" build test
	(($(grep -c sudo calls) == $(grep -c apt-get calls))) || fail "the calls: $(<calls)"
}

test_without_sudo_it_says_what_root_should_run() {
	machine 1000 qperf
	rm bin/sudo
	refuses 1 'as root, run: apt-get install qperf' "${install[@]}" test
}

test_a_failed_installation_fails() {
	machine 0 qperf
	mock apt-get 'exit 100'
	exits 1 "${install[@]}" test
	mentions err 'could not install'
}

test_another_distribution_is_told_what_it_needs() {
	machine 1000 none
	rm bin/dpkg-query
	exits 0 "${install[@]}" build
	mentions out libibverbs-dev
}

test_an_unknown_group_is_refused() {
	machine 0 none
	refuses 2 "no group 'everything'" "${install[@]}" everything
}

run_tests
