#!/usr/bin/env bash
# In the emulated machine: CRIU moves a process between two hosts' mounts; a user mounts without root.
source "$(dirname "$0")/inside.sh"
modprobe -a fuse veth tun nf_tables nft_compat {unix,inet,tcp,udp,netlink,af_packet}_diag || exit
source "$(dirname "$0")/../checkpoint/private.sh"

has_counted_past() {
	(($(wc -l <counted) > $1))
}

test_a_running_process_moves_through_memory_to_another_host() {
	local process before

	prints '' "$adverb" keygen key
	serve --listen 192.0.2.1:0 --key key --memory 200M
	mount_on near "$at" --key key
	# shellcheck disable=SC2016
	setsid bash -c 'for ((i = 1; ; i++)); do echo $i; for _ in {1..2000}; do :; done; done' \
		</dev/null >>counted 2>&1 &
	process=$!
	eventually has_counted_past 3
	mkdir near/image
	criu dump --tree $process --images-dir near/image/ --log-file "$PWD/dump.log" || fail "$(tail dump.log)"
	wait $process 2>/dev/null || true
	unmount near "$mounter"
	before=$(wc -l <counted)
	holds <(find dir -type f -size +0) ''

	on_client=("${far[@]}")
	mount_on far "$at" --key key
	"${far[@]}" criu restore --restore-detached --images-dir far/image/ --log-file "$PWD/restore.log" ||
		fail "$(tail restore.log)"
	eventually has_counted_past $((before + 3))
	[[ /proc/$process/ns/net -ef ${far[1]#--net=} ]]
	kill -KILL $process
	eventually is_gone $process
	seq "$(wc -l <counted)" | cmp - counted
}

test_an_ordinary_user_mounts() {
	local user=(setpriv --reuid 65534 --regid 65534 --clear-groups)

	# The emulated machine has no udev, which would have done this.
	chmod 666 /dev/fuse
	cp -r "$build"/{bin,lib} .
	mkdir dir mnt
	chown -R 65534 .
	adverb=bin/adverb on_server=("${user[@]}")
	serve
	prints '' "${user[@]}" "$adverb" mount "$at" mnt
	"${user[@]}" sh -c 'echo data >mnt/file'
	eventually "${user[@]}" fusermount3 -u mnt
	holds dir/file data
}

run_tests
