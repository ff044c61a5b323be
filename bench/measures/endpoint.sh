# shellcheck shell=bash
# The measures of the endpoint and its provider. BENCH_FI_PINGPONG names another libfabric's program.
: "${build:?}" "${scratch:?}" "${cpus:?}" "${pair_port:?}"

# fabric PROVIDER us|GB/s BYTES ITERATIONS: the mean of a tagged ping-pong, one way.
# The columns: bytes; sent; acknowledged; total; time; MB a second; microseconds a transfer.
fabric() {
	local command=("${BENCH_FI_PINGPONG:-fi_pingpong}" -e rdm -m tagged -p "$1" -S "$3" -I "$4")
	local server=() client=()

	if [[ $1 == adverb ]]; then
		command=("$build/bin/adverb" run -- "${command[@]}")
	elif [[ ${server_address:-} ]]; then
		server=(-d near) client=(-d far)
	fi
	# shellcheck disable=SC2154 # common.sh and hosts.sh set the hosts
	pair_choose_port &&
		pair_start_server "${server_host[@]}" taskset -c "${cpus[0]}" "${command[@]}" \
			"${server[@]}" -B "$pair_port" &&
		pair_run_client "${client_host[@]}" taskset -c "${cpus[1]}" "${command[@]}" \
			"${client[@]}" -P "$pair_port" "${server_address:-127.0.0.1}" &&
		awk -v unit="$2" -v bytes="$3" '$1 ~ /^[0-9]/ && NF == 8 {
			print unit == "GB/s" ? $6 / 1e3 : ($7 > 2 ? $7 : bytes / $6)
		}' "$scratch/client"
}

# no_lanes MEASURE...
no_lanes() {
	FI_ADVERB_LANES=0 "$@"
}

# endpoint_latency BYTES
endpoint_latency() {
	pinned "$build/bin/adverb" perf --json -t 0.3 -m "$1" tag_lat &&
		sed -n '/^\[/,$p' "$scratch/client" | jq '.[0].latency_median_us'
}

# endpoint_cost posted|unexpected|peers COUNT
endpoint_cost() {
	pinned "$build/test-bin/bench-endpoint" "$1" "$2" && cat "$scratch/client"
}

# two_ranks adverb|vader|tcp PROGRAM...: on Open MPI, through the provider or a transport of its own.
two_ranks() {
	local options=(--mca pml ob1 --mca btl "self,$1") run=() second=()

	if [[ $1 == adverb ]]; then
		options=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include adverb --mca btl self)
		run=("$build/bin/adverb" run --)
	fi
	# shellcheck disable=SC2154 # run.sh sets `here`, and hosts.sh `far`
	if [[ ${server_address:-} ]]; then
		tr -cd 0-9 <<<"${far[1]}" >"$scratch/far"
		options+=(--mca plm_rsh_agent "$(realpath "$here/../tests/provider/enter_host.sh")"
			--mca oob_tcp_if_include 192.0.2.0/24 --mca btl_tcp_if_include 192.0.2.0/24
			--host localhost -x ADVERB_DEVICES=adv_near)
		second=(--host far -x ADVERB_DEVICES=adv_far)
	fi
	TMPDIR=$scratch OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
		pinned mpirun --oversubscribe --bind-to none --mca mpi_yield_when_idle 0 "${options[@]}" \
		-n 1 taskset -c "${cpus[0]}" "${run[@]}" "${@:2}" : "${second[@]}" \
		-n 1 taskset -c "${cpus[1]}" "${run[@]}" "${@:2}"
}

# netpipe adverb|vader|tcp BYTES ITERATIONS: microseconds one way.
# The columns: bytes; 2^20 bits a second; seconds.
netpipe() {
	two_ranks "$1" NPopenmpi -p 0 -l "$2" -u "$2" -n "$3" -o "$scratch/netpipe" &&
		awk -v bytes="$2" '$1 == bytes { print bytes * 8e6 / ($2 * 2^20) }' "$scratch/netpipe"
}
