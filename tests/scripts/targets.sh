#!/usr/bin/env bash
# What `make fuzz` and `make install` would run.
source "$(dirname "$0")/../shell/frame.sh"

# The fuzz targets that the real build has made.
targets=("$programs"/fuzz-*)
targets=("${targets[@]##*/}")

mock_build() {
	local target

	mkdir test-bin
	ln -s "$(type -P true)" test-bin/cmake
	for target in "${targets[@]}"; do
		printf '#!/bin/sh\necho %s\n' "$target" >"test-bin/$target"
		chmod +x "test-bin/$target"
	done
	fuzz=(env "PATH=$PWD/test-bin:$PATH" "$root/fuzz/run.sh" . 1)
}

test_without_names_every_fuzz_target_runs() {
	mock_build
	prints "$(printf '%s\n' "${targets[@]}")" "${fuzz[@]}"
}

test_with_names_only_those_run() {
	mock_build
	prints $'fuzz-request\nfuzz-cm' "${fuzz[@]}" request cm
}

test_a_tilde_that_the_shell_left_in_the_prefix_is_the_home() {
	exits 0 env -u MAKEFLAGS HOME=/home/me make -C "$root" --dry-run install 'PREFIX=~/.local'
	mentions out '--prefix "/home/me/.local"'
}

run_tests
