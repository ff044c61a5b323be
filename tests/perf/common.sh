# shellcheck shell=bash
# The frame of these tests. They run on a host of their own, 192.0.2.1, with a second at 192.0.2.2.
source "$(dirname "$0")/../shell/hosts.sh"
make_hosts 1500
source "$(dirname "$0")/../shell/frame.sh"

# shellcheck disable=SC2034 # for the scripts that source this one
{
	rc_tests=(rc_{bw,bi_bw,lat} rc_rdma_read_{bw,lat} rc_rdma_write_{bw,lat,poll_lat}
		rc_{compare_swap,fetch_add}_mr ver_rc_{compare_swap,fetch_add})
	lossy_tests=({uc,ud}_{bw,bi_bw,lat} uc_rdma_write_{bw,lat,poll_lat})
	xrc_tests=(xrc_{bw,bi_bw,lat})
	endpoint_tests=(tag_{lat,bw} rma_{write,read}_bw atomic_mr)
	socket_tests=({tcp,udp}_{bw,lat})
	# Short, and patient with a busy machine.
	quick=(-t 0.01 -to 30)
	# Runs a command with meddler.c, whose variables come next.
	meddle=(env "LD_PRELOAD=$programs/libperf-meddler.so" ASAN_OPTIONS=verify_asan_link_order=0)
	# Runs a program of Debian's, which has no sanitizer.
	run=("$adverb" run --)
}

# serve [COMMAND THAT ENTERS ITS HOST...] -- [OPTION...]: sets `server` and `port`.
serve() {
	local enter=()

	while [[ $1 != -- ]]; do
		enter+=("$1")
		shift
	done
	: >server.err
	in_background server "${enter[@]}" "$adverb" perf --listen -lp 0 -lto 30 "${@:2}"
	# shellcheck disable=SC2034
	server=$!
	eventually grep -q 'listening on port' server.err
	port=$(sed -n 's/.*listening on port //p' server.err)
}

# ask CODE HOST ARGUMENT...: a client of that server.
ask() {
	exits "$1" "$adverb" perf "$2" -lp "$port" "${quick[@]}" "${@:3}"
}

# measured TEST...: the file `out` has those results, each with a figure.
measured() {
	json_holds "map(.test) == (\"$*\" / \" \")"
	json_holds 'all(.version == 1 and .messages > 0 and (.latency_us // .messages_per_second) > 0)'
}
