# shellcheck shell=bash
# The measures of checkpoints and copies. Sources are in /dev/shm; the disk is that of $TMPDIR.
# Each figure covers a whole command, with its start-up, against a server that is already listening.
: "${build:?}" "${scratch:?}" "${cpus:?}" "${pair_port:?}"
memory=

# prepare memory|disk: makes $target, an empty directory there, with no writeback pending.
prepare() {
	if [[ ! $memory ]]; then
		memory=$(mktemp -d -p /dev/shm) || return
		trap 'pair_stop; rm -rf "$scratch" "$memory"' EXIT
		"$build/bin/adverb" keygen "$memory/key" || return
	fi
	target=$scratch/target
	[[ $1 == disk ]] || target=$memory/target
	rm -rf "$memory/target" "$scratch/target" && mkdir "$target" && sync -f "$target"
}

# These two make their source once, and set $source_bytes and the unit of the rate.
large_file() {
	source_bytes=$((2 << 30)) unit_bytes=1e9
	[[ ! -e $memory/large_file ]] || return 0
	head -c 32M /dev/urandom >"$memory/noise"
	for _ in {1..64}; do cat "$memory/noise"; done >"$memory/large_file"
	warm_memory
}

# A virtual machine may hand free runs of 2 MiB back to its host, and their next use then costs several
# times the copy, for whichever side happens to get them. This touches 4.5 GiB and keeps one page in each
# 256 KiB, so that the rest is free, stays with the guest, and is what the kernel gives out first.
warm_memory() {
	{ echo && head -c $((256 * 1024 - 1)) /dev/zero; } >"$memory/run"
	cat "$memory/run"{,,,}{,,,}{,,,}{,} >"$memory/runs"
	for _ in {1..144}; do cat "$memory/runs"; done >"$memory/kept"
	fallocate --dig-holes "$memory/kept"
}

small_files() {
	source_bytes=$((20000 * 4096)) unit_bytes=4096
	[[ ! -e $memory/small_files ]] || return 0
	mkdir "$memory/small_files"
	head -c $source_bytes /dev/urandom | split -a 5 -d -b 4096 - "$memory/small_files/"
}

# start_serving COMMAND...: a server whose arguments have PORT where its port goes.
start_serving() {
	pair_choose_port &&
		pair_start_server taskset -c "${cpus[0]},${cpus[1]}" "${@//PORT/$pair_port}"
}

serve_near() {
	start_serving "$build/bin/adverb" serve "$target" --listen 127.0.0.1:PORT
}

serve_for_far() {
	start_serving "$build/bin/adverb" serve "$target" --listen 192.0.2.1:PORT --key "$memory/key" "$@"
}

# clocked COMMAND...: prints the rate at which it moved the source.
clocked() {
	local start=$EPOCHREALTIME

	pair_start client taskset -c "${cpus[0]},${cpus[1]}" "$@"
	pair_wait client $! && { [[ ! ${until_server_ends:-} ]] || pair_wait server "${pair_server:?}"; } &&
		awk -v bytes="$source_bytes" -v unit="$unit_bytes" -v start="$start" -v end="$EPOCHREALTIME" \
			'BEGIN { printf "%.6f\n", bytes / (end - start) / unit }'
}

# copied memory|disk SOURCE WAY
copied() {
	# shellcheck disable=SC2034 # pair_start reads it; 20,000 syncs in a row take a slow disk minutes
	local PAIR_SECONDS=600

	prepare "$1" && "$2" && "$3" "$memory/$2" && pair_stop &&
		(($(find "$target/$2" -type f -printf '%s\n' | awk '{ n += $1 } END { printf "%.0f", n }') == source_bytes))
}

adverb_near() {
	serve_near && clocked "$build/bin/adverb" cp -r "$1" "127.0.0.1:$pair_port:"
}

# adverb_far SOURCE [OPTION]: the option is for both ends.
adverb_far() {
	serve_for_far "${@:2}" &&
		clocked "${far[@]:?}" "$build/bin/adverb" cp --key "$memory/key" "$@" "192.0.2.1:$pair_port:"
}

adverb_far_plain() {
	adverb_far "$1" --no-encrypt
}

# Starts sshd on this host, and writes $scratch/ssh_config for reaching it as `near`.
serve_ssh() {
	[[ -e $scratch/identity ]] || ssh-keygen -q -t ed25519 -N '' -f "$scratch/identity" || return
	((EUID)) || mkdir -p /run/sshd
	printf '%s\n' "HostKey $scratch/identity" "AuthorizedKeysFile $scratch/identity.pub" 'StrictModes no' \
		'PidFile none' 'Subsystem sftp internal-sftp' "SetEnv HOME=$scratch" >"$scratch/sshd_config"
	echo "near $(<"$scratch/identity.pub")" >"$scratch/known_hosts"
	start_serving "$(command -v sshd)" -D -e -f "$scratch/sshd_config" -o ListenAddress=192.0.2.1 -p PORT &&
		printf '%s\n' 'HostName 192.0.2.1' "Port $pair_port" "IdentityFile $scratch/identity" 'BatchMode yes' \
			"UserKnownHostsFile $scratch/known_hosts" 'HostKeyAlias near' 'IdentityAgent none' >"$scratch/ssh_config"
}

scp_far() {
	serve_ssh && clocked "${far[@]}" scp -F "$scratch/ssh_config" "$1" "near:$target/"
}

rsync_ssh_far() {
	serve_ssh && clocked "${far[@]}" rsync --whole-file -e "ssh -F $scratch/ssh_config" "$1" "near:$target/"
}

local_cp() {
	clocked cp "$1" "$target"
}

local_dd() {
	clocked dd "if=$1" "of=$target/${1##*/}" bs=1M conv=fsync
}

local_rsync() {
	clocked rsync -a --fsync "$1" "$target"
}

# The sender ends before the receiver has written all.
socat_far() {
	local until_server_ends=yes

	start_serving socat -u -b 1048576 TCP-LISTEN:PORT,bind=192.0.2.1 "CREATE:$target/${1##*/}" &&
		clocked "${far[@]}" socat -u -b 1048576 "OPEN:$1" "TCP:192.0.2.1:$pair_port"
}

rsync_far() {
	printf '%s\n' 'use chroot = no' 'reverse lookup = no' 'log file = /dev/null' '[target]' \
		"path = $target" 'read only = no' >"$scratch/rsyncd.conf"
	((EUID)) || printf '%s\n' 'uid = 0' 'gid = 0' >>"$scratch/rsyncd.conf"
	start_serving rsync --daemon --no-detach --config "$scratch/rsyncd.conf" \
		--address 192.0.2.1 --port PORT &&
		clocked "${far[@]}" rsync --whole-file "$1" "rsync://192.0.2.1:$pair_port/target/"
}

# small_writes server|local
small_writes() {
	local place

	prepare disk || return
	place=$target
	[[ $1 == local ]] || { serve_near && place=127.0.0.1:$pair_port; } || return
	pinned "$build/test-bin/bench-checkpoint" "$1" "$place" 16 64 && pair_stop &&
		cat "$scratch/client"
}

# server_peak CLIENTS MIB_EACH: the most that the server has had resident. The clients are on the far
# host, so that none of their memory is mapped into it.
server_peak() {
	# shellcheck disable=SC2034 # pair_start reads it; the row is a count, and may take its time
	local PAIR_SECONDS=600

	prepare memory && serve_for_far &&
		pinned "${far[@]}" "$build/test-bin/bench-checkpoint" server "192.0.2.1:$pair_port" "$@" \
			"$memory/key" &&
		awk '$1 == "VmHWM:" { print $2 / 1024 }' \
			"/proc/$(xargs <"/proc/$pair_server/task/$pair_server/children")/status" &&
		pair_stop
}

# second_checkpoint: the bytes on the wire, both ways, as a percentage of a checkpoint of 400 blocks
# of which four have changed.
second_checkpoint() {
	local save block before

	prepare memory && serve_for_far && head -c 200M /dev/urandom >"$memory/state" || return
	save=("${far[@]}" "$build/bin/adverb" cp --key "$memory/key" "$memory/state" "192.0.2.1:$pair_port:@job")
	pinned "${save[@]}" || return
	for block in 7 100 250 399; do
		echo changed | dd "of=$memory/state" bs=512K seek=$block conv=notrunc status=none
	done
	before=$(wire_bytes)
	pinned "${save[@]}" && cmp "$memory/state" "$target/@job/2/0/state" && pair_stop &&
		awk -v bytes=$(($(wire_bytes) - before)) 'BEGIN { print 100 * bytes / (200 * 2^20) }'
	rm "$memory/state"
}

wire_bytes() {
	ip -j -s link show near | jq '.[0].stats64 | .rx.bytes + .tx.bytes'
}
