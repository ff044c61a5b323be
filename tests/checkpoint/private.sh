# shellcheck shell=bash
# The frame for tests that mount: two hosts, and a mount namespace that ends with the script.
# shellcheck source=../shell/hosts.sh
source "$(dirname "${BASH_SOURCE[0]}")/../shell/hosts.sh"
if [[ ${ADVERB_TEST_MOUNTS:-} != "$$" ]]; then
	ADVERB_TEST_MOUNTS=$$ exec unshare --mount "$0" "$@"
fi
[[ -w /dev/fuse ]] || skip_for_lack "the right to use /dev/fuse"
mount -t tmpfs -o mode=755 tmpfs /run
make_hosts 9000
# shellcheck source=../checkpoint/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
on_client=() # a command that enters the host of the next mount

has_mounted() {
	grep -qF " $(readlink "$1") " /proc/self/mountinfo || is_gone "$mounter"
}

# mount_on NAME PLACE [OPTION...]: as process $mounter, with its log in NAME.err. NAME leads into
# /run, where no dead mount is in the way of clearing up.
mount_on() {
	ln -sfn "$(mktemp -d -p /run)" "$1"
	in_background "$1" "${on_client[@]}" "$adverb" mount -f "$2" "$1" "${@:3}"
	mounter=$!
	eventually has_mounted "$1"
	! is_gone "$mounter" || fail 'the mount did not start' "$(<"$1.err")"
}

# unmount NAME PID
unmount() {
	eventually umount "$(readlink "$1")" 2>/dev/null
	ends_with 0 "$2"
}
