# shellcheck shell=bash
# Set-up for a test that runs one of Debian's RDMA programs under `adverb run`, without privilege.
#
# ADVERB_BUILD names the build directory. Afterwards "${run[@]}" PROGRAM runs a program.
# CLIENT_HOST, if set, is the command that enters the far host of hosts.sh, whose
# device is adv_far unless CLIENT_DEVICE names another.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/pair.sh"

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# expect SIDE PATTERN: some line of that side's output matches the extended regular expression.
expect() {
	grep -qE -- "$2" "$scratch/$1" || fail "the $1 printed no line that matches: $2"
}

# run_pair COMMAND...: the server, and then the same command with the server's address.
run_pair() {
	if [[ ${CLIENT_HOST:-} ]]; then
		pair_start_server env ADVERB_DEVICES=adv_near "${run[@]}" "$@"
		# shellcheck disable=SC2086 # a command and its arguments
		pair_run_client $CLIENT_HOST env "ADVERB_DEVICES=$client_device" "${run[@]}" "$@" 192.0.2.1
	else
		pair_start_server "${run[@]}" "$@"
		pair_run_client "${run[@]}" "$@" 127.0.0.1
	fi
}

# claim_files PATH...: the XRC programs create files with fixed names, which only their first user
# can open afterwards. Those that this test creates are removed.
claim_files() {
	local file

	for file; do
		if [[ ! -e $file ]]; then
			claimed+=("$file")
		elif ! "${run[@]}" test -O "$file"; then
			fail "another user's run left $file, which the program must own; remove it"
		fi
	done
}

finish() {
	pair_stop
	pair_show_output
	rm -rf "$scratch" "${claimed[@]}"
}

# In /tmp and not in TMPDIR, and with a copy of adverb, because the user `nobody` may be unable to
# enter root's temporary directory or the build directory.
scratch=$(mktemp -d /tmp/adverb-client.XXXXXX)
claimed=()
trap finish EXIT
run=("$(realpath "${ADVERB_BUILD:?must name the build directory}")/bin/adverb")
if ((EUID == 0)); then
	mkdir "$scratch/bin" "$scratch/lib"
	cp "${run[0]}" "$scratch/bin"
	cp -P "$ADVERB_BUILD"/lib/libadverb*.so* "$scratch/lib"
	chmod -R a+rX "$scratch"
	run=(setpriv --reuid=65534 --regid=65534 --clear-groups "$scratch/bin/adverb")
fi
run+=(run --fabric "${scratch##*/}" --)
unset ADVERB_DEVICES
client_device=${CLIENT_HOST:+${CLIENT_DEVICE:-adv_far}}
client_device=${client_device:-adv0}
cd "$scratch" || exit
(($("${run[@]}" id -u) != 0)) || fail "the programs would run as root"
pair_choose_port
