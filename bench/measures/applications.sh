# shellcheck shell=bash
# Whole applications, each on the device or on its usual transport.
: "${build:?}" "${scratch:?}" "${cpus:?}" "${pair_port:?}"

# lammps adverb|vader|tcp: the milliseconds of a step. With so few atoms, the ranks talk often.
lammps() {
	cat >"$scratch/liquid" <<-EOF
		lattice fcc 0.8
		region cube block 0 6 0 6 0 6
		create_box 1 cube
		create_atoms 1 box
		mass * 1
		velocity all create 1.5 1
		pair_style lj/cut 2.5
		pair_coeff * * 1 1
		fix motion all nve
		run 200
		run 2000
	EOF
	two_ranks "$1" lmp -in "$scratch/liquid" -log none &&
		awk '/^Loop time/ && $9 == 2000 { print $4 * 1000 / $9 }' "$scratch/client"
}

# start_listener rdma|tcp PROGRAM...: returns once it listens on `pair_port`, and sets `caller` to
# what goes before its client's command.
# shellcheck disable=SC2154 # common.sh and hosts.sh set the hosts
start_listener() {
	local server=("${server_host[@]}" taskset -c "${cpus[0]}")

	caller=("${client_host[@]}" taskset -c "${cpus[1]}")
	if [[ $1 == tcp ]]; then
		pair_start_server "${server[@]}" "${@:2}"
		return
	fi
	caller+=("$build/bin/adverb" run --)
	pair_start server "${server[@]}" "$build/bin/adverb" run -- "${@:2}"
	# shellcheck disable=SC2034 # pair.sh waits for it
	pair_server=$!
	await 20 cm_listens "$pair_port"
}

# fio_stream rdma|tcp BLOCK DEPTH: GB/s. The ramp leaves out the half second that the `rdma` engine
# sleeps after connecting.
fio_stream() {
	local engine=rdma listens=() caller job

	[[ $1 == rdma ]] || engine=net listens=(--listen)
	pair_choose_port || return
	job=(fio --thread --name=stream "--ioengine=$engine" "--port=$pair_port" "--bs=$2" "--iodepth=$3"
		--size=1t)
	start_listener "$1" "${job[@]}" --rw=read "${listens[@]}" &&
		pair_run_client "${caller[@]}" "${job[@]}" --rw=write --ramp_time=600ms --runtime=500ms \
			"--hostname=${server_address:-127.0.0.1}" --output-format=json "--output=$scratch/fio" &&
		sed -n '/^{/,$p' "$scratch/fio" | jq '.jobs[0].write.bw_bytes / 1e9'
}

# migration rdma|tcp: the GB/s at which QEMU moves a paused guest whose memory is full of data.
migration() {
	local bytes=$((256 << 20)) caller address status=0
	local qemu=(qemu-system-x86_64 -S -nodefaults -display none -machine "pc,memory-backend=ram"
		-object "memory-backend-ram,id=ram,size=257M,prealloc=on")

	[[ -f $scratch/guest ]] || head -c "$bytes" <(yes) >"$scratch/guest"
	pair_choose_port || return
	address=$1:${server_address:-127.0.0.1}:$pair_port
	printf '%s\n' 'migrate_set_parameter max-bandwidth 1T' "migrate $address" 'info migrate' quit \
		>"$scratch/monitor"
	start_listener "$1" "${qemu[@]}" -incoming "$address" &&
		timeout "$PAIR_SECONDS" "${caller[@]}" "${qemu[@]}" -monitor stdio \
			-device "loader,file=$scratch/guest,addr=0x100000,force-raw=on" \
			<"$scratch/monitor" >"$scratch/client" 2>&1 || status=1
	pair_stop
	((status == 0)) && grep -q '^Migration status: completed' "$scratch/client" &&
		awk -v bytes="$bytes" '/^total time/ { print bytes / $3 / 1e6 }' "$scratch/client"
}
