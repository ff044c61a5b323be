# shellcheck shell=bash
# The measures on one host. Each prints one number: a median latency one way in microseconds,
# or a rate over the whole run, in 10^9 bytes or 10^6 messages a second.
#
# run.sh sets the variables below and, for `ucx`, `ucx_program`. `build` is the build under
# measurement, at times the baseline; `tools` holds programs that work with any build.
: "${build:?}" "${scratch:?}" "${cpus:?}" "${pair_port:?}"
tools=$build/test-bin server_host=() client_host=()

# The server on one CPU and the client on the other. All these programs take their port by -p.
# hosts.sh sets the variables that put the client on another host.
pinned_pair() {
	pair_choose_port &&
		pair_start_server "${server_host[@]}" taskset -c "${cpus[0]}" "$@" -p "$pair_port" &&
		pair_run_client "${client_host[@]}" taskset -c "${cpus[1]}" "$@" -p "$pair_port" \
			"${server_address:-127.0.0.1}"
}

# A program that starts its own peers, on both CPUs.
pinned() {
	: >"$scratch/server"
	pair_start client taskset -c "${cpus[0]},${cpus[1]}" "$@"
	pair_wait client $!
}

# perftest_latency PROGRAM BYTES ITERATIONS [OPTION...]
# The summary rounds to 0.01 us, a tenth of the result, so the median comes from -H's sorted list.
perftest_latency() {
	pinned_pair "$build/bin/adverb" run -- "$1" -F -H -s "$2" -n "$3" "${@:4}" &&
		awk -F ', ' -v middle=$(($3 / 2)) '$1 == middle { print $2 }' "$scratch/client"
}

# perftest_bandwidth GB/s|M/s PROGRAM BYTES ITERATIONS
perftest_bandwidth() {
	pinned_pair "$build/bin/adverb" run -- "$2" -F -N -s "$3" -n "$4" &&
		awk -v unit="$1" -v bytes="$3" -v count="$4" '$1 == bytes && $2 == count {
			print unit == "M/s" ? $5 : $4 * 2^20 / 1e9
		}' "$scratch/client"
}

# ucx us|GB/s|M/s TEST BYTES ITERATIONS
# The columns: iterations; median, recent and overall latency; recent and overall MiB a second;
# recent and overall messages a second.
ucx() {
	pinned_pair env UCX_TLS="${ucx_transports:-sm,self}" "${ucx_program:?}" -f -v -t "$2" -s "$3" -n "$4" \
		-w $(($4 / 50)) &&
		awk -F , -v unit="$1" -v count="$4" '$1 == count {
			print unit == "us" ? $2 : unit == "M/s" ? $8 / 1e6 : $6 * 2^20 / 1e9
		}' "$scratch/client"
}

# shape METHOD OPERATION BYTES [VARIANT]
shape() {
	pinned "${client_host[@]}" "$build/bin/adverb" run -- "$tools/bench-shapes" "$@" &&
		cat "$scratch/client"
}

# refused MEASURE...: a pair or a shape, without cross-memory calls.
refused() {
	local server_host=("$tools/bench-refuse") client_host=("$tools/bench-refuse")

	"$@"
}

# adverb_bandwidth TEST BYTES
adverb_bandwidth() {
	pinned "$build/bin/adverb" perf --json -t 1 -m "$2" "$1" &&
		sed -n '/^\[/,$p' "$scratch/client" | jq '.[0].bytes_per_second / 1e9'
}

# limits PROBE...: their sum.
limits() {
	local probe sum=0

	for probe; do
		pinned "$build/test-bin/bench-limits" "$probe" || return
		sum=$(awk -v sum="$sum" '{ print sum + $1 }' "$scratch/client")
	done
	echo "$sum"
}

# scale FIELD SCENARIO COUNT
scale() {
	pinned "$build/test-bin/bench-scale" "$2" "$3" &&
		awk -v field="$1" '$1 == field { print $2 }' "$scratch/client"
}

# engine latency|rate|idle raw|spin|adaptive
engine() {
	pinned "$build/test-bin/bench-engine" "$1" "$2" && cat "$scratch/client"
}
