#!/usr/bin/env bash
# usage: mount.sh SEED...
# `adverb mount`: what programs see in it, and what the server has meanwhile.
source "$(dirname "$0")/private.sh"
seeds=("$@")

restart_server() {
	kill -KILL "$server"
	wait "$server" 2>/dev/null || true
	serve --listen "${at%:}" 5>&-
}

# write_in_steps FILE STEP...: a step is a size to write, a path to rename it to, `fsync` or `wait`.
# It fails if close() does.
write_in_steps() {
	python3 -c 'import os, sys
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
for word in sys.argv[2:]:
    if word == "fsync": os.fsync(fd)
    elif word == "wait": print("waiting", flush=True); open("go").close()
    elif word[0] == "/": os.rename(sys.argv[1], word)
    else: os.write(fd, b"x" * int(word))
os.close(fd)' "$@"
}

# The same as process $writer, up to its one `wait`. `go_on CODE` lets it end.
start_writer() {
	rm -f go writer.out
	mkfifo go
	in_background writer write_in_steps "$@"
	writer=$!
	eventually grep -qs waiting writer.out
}

go_on() {
	: >go
	ends_with "$1" "$writer"
}

has_size() {
	holds <(stat -c %s "$1") "$2"
}

# Names, types, modes, sizes and targets.
describe() {
	(cd "$1/" && find . -mindepth 1 -name .adverb -prune -o -type f -printf '%p %M %s\n' -o -printf '%p %M %l\n' | sort)
}

test_random_calls_do_as_in_a_local_directory() {
	local seed place

	prints '' "$adverb" keygen key
	serve --key key --no-encrypt
	mount_on other "$at" --key key --no-encrypt
	mount_on mnt "$at" --key key --pool 2M
	for seed in "${seeds[@]}"; do
		mkdir "local$seed" "mnt/$seed"
		"$programs/checkpoint-shuffle" "local$seed" "mnt/$seed" "$seed" 3000 || fail "seed $seed" "$(<mnt.err)"
		eventually has_no_leftovers dir
		for place in mnt other dir; do
			diff <(describe "local$seed") <(describe "$place/$seed")
			diff -r --no-dereference "local$seed" "$place/$seed"
		done
	done
	unmount mnt "$mounter"
	holds mnt.err ''
}

test_a_tree_keeps_its_names_modes_and_times() {
	serve
	mount_on mnt "${at}new/place" --mkpath
	make_tree tree
	cp -a --no-preserve=ownership tree mnt/copy
	same_trees tree dir/new/place/copy
	chmod u+w tree/locked
	holds <(stat -f -c %b mnt/) $(($(stat -f -c '%b * %S / 1024' dir)))
	ln mnt/copy/large mnt/second
	echo short >mnt/second
	holds mnt/copy/large short
}

# As an archive's writer does. By then the pages of the start have left the cache.
test_a_long_stream_can_go_back_to_its_header() {
	local place

	serve
	mount_on mnt "$at"
	for place in . mnt; do
		python3 -c 'import random, sys
with open(sys.argv[1], "wb") as file:
    file.write(random.Random(1).randbytes(30000000))
    file.seek(10)
    file.write(b"header")' $place/archive
	done
	cmp archive dir/archive
}

test_direct_writes_and_reads_need_no_alignment() {
	serve
	mount_on mnt "$at"
	noise 5000000 >file
	dd if=file of=mnt/file bs=1500001 oflag=direct status=none
	cmp file dir/file
	dd if=mnt/file bs=1500001 iflag=direct status=none | cmp - file
}

test_a_new_file_shows_on_the_server_only_whole() {
	serve
	mount_on mnt "$at"
	echo old >mnt/file
	exec 3>mnt/file 4>mnt/new
	echo first >&3
	noise 3000000 >&3
	(echo child >&4)
	holds dir/file old
	holds <(ls -m dir) file
	holds <(ls -m mnt/) 'file, new'
	has_size mnt/file 3000006
	exec 3>&- 4>&-
	has_size dir/file 3000006
	holds dir/new child

	start_writer mnt/temporary 1000 "$PWD/mnt/file" wait 1
	has_size dir/file 3000006
	go_on 0
	has_size dir/file 1001
	start_writer mnt/synced 5 fsync wait
	has_size dir/synced 5
	go_on 0
	has_no_leftovers dir
}

test_a_killed_writer_leaves_the_old_file_and_its_own_aside() {
	serve
	mount_on mnt "$at"
	echo old >mnt/file
	start_writer mnt/file 700000 wait
	kill -KILL "$(xargs <"/proc/$writer/task/$writer/children")"
	ends_with 137 "$writer"
	holds mnt/file old
	has_size dir/.file.unfinished 700000
}

test_an_open_sees_what_another_host_has_closed() {
	serve
	mount_on other "$at"
	mount_on mnt "$at"
	echo first >mnt/file
	holds other/file first
	echo 'and more' >>other/file
	holds mnt/file $'first\nand more'
	echo 1 >other/file
	holds mnt/file 1
	rm other/file
	[[ ! -e mnt/file ]]
}

test_close_and_fsync_return_the_servers_error_and_memory_is_given_back() {
	serve --memory 2M
	mount_on mnt "$at"
	mentions mnt.err 'not on disk'
	write_in_steps mnt/file 3000000 2>err && fail 'close succeeded'
	mentions err 'No space left'
	write_in_steps mnt/file 3000000 fsync 2>err && fail 'fsync succeeded'
	mentions err 'No space left'
	[[ ! -e mnt/file ]]
	for _ in 1 2 3; do
		eventually write_in_steps mnt/file 1500000 2>err
		rm mnt/file
	done
	holds <(ls dir) ''
	holds <(stat -f -c %b mnt/) 2048
	unmount mnt "$mounter"
	stop_server
}

test_a_restarted_server_is_reconnected_to_and_a_lost_write_is_an_error() {
	serve
	mount_on mnt "$at"
	noise 9000000 | tee sent >mnt/read
	exec 5<mnt/read
	head -c 100 <&5 >got
	start_writer mnt/synced 100 fsync wait 50
	restart_server
	go_on 0
	has_size dir/synced 150
	cat <&5 >>got
	cmp sent got

	start_writer mnt/synced 100 wait 50
	restart_server
	go_on 1
	mentions writer.err 'Input/output error'
	mentions mnt.err 'writes that were not synced are lost'
	has_size mnt/synced 150
}

test_a_server_that_stays_away_is_an_error_and_sigterm_unmounts() {
	serve
	mount_on mnt "$at" --timeout 5
	echo data >dir/file
	stop_server
	cat mnt/file 2>err && fail 'it was read from nowhere'
	mentions err 'Input/output error'
	serve --listen "${at%:}"
	eventually grep -qs data mnt/file
	kill -TERM "$mounter"
	ends_with 0 "$mounter"
	holds <(ls mnt/) ''
}

test_checkpoints_show_read_only_and_checked() {
	serve --keep 2
	mount_on job "$at@job"
	holds <(ls job/) ''
	[[ ! -e job/latest ]]
	make_tree tree
	prints @job/1 "$adverb" cp tree "$at@job"
	holds <(ls -m job/) '1, latest'
	diff <(describe tree) <(describe job/1/0)
	holds <(stat -c %y job/1/0/large) "$(stat -c %y tree/large)"
	diff -r --no-dereference -x huge tree job/latest/0/
	cmp -i 4293000000 -n 4000000 tree/huge job/1/0/huge
	chmod u+w tree/locked
	touch job/1/0/new 2>err && fail 'a checkpoint was changed'
	mentions err Read-only

	prints @job/2 "$adverb" cp tree/large "$at@job"
	noise 10 | dd of=dir/@job/2/0/large bs=1 seek=4000000 conv=notrunc status=none
	cat job/2/0/large >/dev/null 2>err && fail 'damage was read'
	mentions job.err 'damaged'
	holds <(readlink job/latest) 1
	mount_on mnt "$at"
	cmp tree/large mnt/@job/latest/0/large
	mkdir mnt/@other 2>err && fail 'a job was made'
	# The kernel tells a mount of a file's end only after close() has returned.
	eventually "$adverb" rm "$at@job/1" 2>err
}

test_it_goes_to_the_background_until_it_is_unmounted() {
	local point

	serve
	point=$(mktemp -d -p /run)
	refuses 1 '--mkpath makes it' "$adverb" mount "${at}none" "$point"
	prints '' "$adverb" mount "$at" "$point"
	echo data >"$point/file"
	eventually fusermount3 -u "$point"
	holds dir/file data
	stop_server
}

test_a_host_without_fuse_is_told_how_to_get_it() {
	mkdir mnt
	# shellcheck disable=SC2016
	refuses 1 'Install the package fuse3' unshare --mount sh -c 'mount -t tmpfs tmpfs /dev && exec "$@"' - \
		"$adverb" mount : mnt
}

run_tests
