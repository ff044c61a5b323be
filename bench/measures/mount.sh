# shellcheck shell=bash
# The measures of `adverb mount` and sshfs. The mount is on the far host and the files are in this
# one's /dev/shm. Both encrypt, every writer syncs, and the clock starts once the mount stands.
: "${build:?}" "${scratch:?}" "${cpus:?}" "${pair_port:?}"

# mounted adverb|sshfs MEASURE...: with the mount on $scratch/mnt, and its supervisor as $mounter.
mounted() {
	# shellcheck disable=SC2034 # pair_start reads it; sshfs can take minutes over many small writes
	local status=0 command PAIR_SECONDS=900

	prepare memory && mkdir -p "$scratch/mnt" || return
	if [[ $1 == adverb ]]; then
		serve_for_far || return
		command=("$build/bin/adverb" mount -f --key "${memory:?}/key" "192.0.2.1:$pair_port:")
	else
		serve_ssh || return
		command=(sshfs -f -F "$scratch/ssh_config" "near:${target:?}")
	fi
	pair_start mount "${far[@]:?}" taskset -c "${cpus[0]},${cpus[1]}" "${command[@]}" "$scratch/mnt"
	mounter=$!
	await 20 mountpoint -q "$scratch/mnt" && "${@:2}" || status=1
	fusermount3 -uz "$scratch/mnt"
	pair_stop
	return $status
}

# writers COUNT MIB_EACH BLOCK_BYTES
writers() {
	# shellcheck disable=SC2034 # clocked reads it
	large_file && source_bytes=$(($1 * $2 << 20)) &&
		clocked xargs -a <(seq "$1") -P "$1" -I @ dd "if=$memory/large_file" "of=$scratch/mnt/@.data" \
			"bs=$3" count=$((($2 << 20) / $3)) conv=fsync status=none &&
		cmp -n $(($2 << 20)) "$memory/large_file" "$target/$1.data"
}

reader() {
	large_file && ln "$memory/large_file" "$target/data" &&
		clocked dd "if=$scratch/mnt/data" of=/dev/null bs=1M status=none
}

# mount_peak WRITERS MIB_EACH: the most that the mount has had resident.
mount_peak() {
	writers "$1" "$2" 4096 >/dev/null &&
		awk '$1 == "VmHWM:" { print $2 / 1024 }' "/proc/$(xargs <"/proc/$mounter/task/$mounter/children")/status"
}
