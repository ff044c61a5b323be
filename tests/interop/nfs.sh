#!/usr/bin/env bash
# The store on Linux's NFS, in the emulated machine. Two mounts of one export stand for two hosts.
source "$(dirname "$0")/inside.sh"
source "$(dirname "$0")/../checkpoint/common.sh"

start_nfs() {
	modprobe -a nfsd nfsv4
	mount -t nfsd nfsd /proc/fs/nfsd
	mkdir -p /run/export /run/{one,two} /var/lib/nfs/v4recovery
	mount -t tmpfs -o mode=1777 tmpfs /run/export
	exportfs -i -o rw,fsid=0,no_subtree_check,root_squash 127.0.0.1:/run/export
	rpc.mountd -N 2 -N 3
	rpc.nfsd -N 3 --grace-time 10 --lease-time 10 2
	mount -t nfs4 -o nosharecache 127.0.0.1:/ /run/one
	mount -t nfs4 -o nosharecache 127.0.0.1:/ /run/two
	touch /run/one/probe
	[[ $(stat -c %u /run/export/probe) != 0 ]]
}

# Makes `dir` and `other` the same directory, through the two mounts.
on_nfs() {
	local shared

	shared=$(mktemp -d -p /run/one)
	ln -s "$shared" dir
	ln -s "/run/two/${shared##*/}" other
}

# start_slow_rank: rank 1 of @job/2, as process $rank, which commits when descriptor 3 is closed.
start_slow_rank() {
	echo good >state
	prints @job/1 "$adverb" cp state "$at@job"
	prints @job/2 "$adverb" cp --rank 0 --ranks 2 --attempt 7 state "$at@job/2"
	mkfifo pipe
	"$adverb" cp --rank 1 --ranks 2 --attempt 7 state - "$at@job/2" <pipe >rank.out 2>rank.err &
	rank=$!
	exec 3>pipe
	eventually test -s dir/.adverb/staging/2.0000000000000007.job/1/state
}

test_a_second_server_on_another_host_is_refused() {
	on_nfs
	serve --keep 1
	start_slow_rank
	refuses 1 'another server has' "$adverb" serve other --listen 127.0.0.1:0
	exec 3>&-
	ends_with 0 "$rank"
	prints good "$adverb" cp "$at@job/2/1/state" -
}

# A lock file that is removed stands for a file system whose locks do not reach the other host.
test_a_rank_that_a_second_server_cleared_is_not_committed() {
	on_nfs
	serve --keep 1
	start_slow_rank
	rm other/.adverb/lock
	in_background second "$adverb" serve other --listen 127.0.0.1:0 3>&-
	eventually grep -qs ^listening second.out
	exec 3>&-
	ends_with 1 "$rank"
	prints good "$adverb" cp "$at@job/1" -
}

test_a_squashed_root_serves_copies_resumes_and_restores() {
	on_nfs
	serve
	mkdir -p tree/sub
	noise 5000000 >tree/sub/large
	ln -s sub/large tree/link
	chmod 550 tree/sub
	kill_midway dir/ "$adverb" cp -r tree "${at}copy"
	exits 0 "$adverb" cp -r --json tree "${at}copy"
	json_holds '.bytes_sent < 5000000'
	prints @job/1 "$adverb" cp tree "$at@job"
	kill_midway other/ "$adverb" cp "$at@job" other/restored
	exits 0 "$adverb" cp --json "$at@job" other/restored
	json_holds '.bytes_sent < 5000000'
	echo stray >other/restored/stray
	prints @job/1 "$adverb" cp --delete "$at@job" other/restored
	diff -r --no-dereference tree dir/copy
	diff -r --no-dereference tree other/restored
	prints '' "$adverb" rm -r "${at}copy" "$at@job"
	stop_server
	eventually has_no_leftovers other/
}

(set -e && start_nfs) || fail 'cannot set NFS up'
run_tests
