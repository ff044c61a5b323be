# shellcheck shell=bash
# Runs a server and its client on loopback, for the client tests and the benchmarks.
#
# The caller sets `scratch` to a directory of its own, and calls pair_stop when it exits.

PAIR_SECONDS=${PAIR_SECONDS:-60}
pair_port=$$

# Whether any TCP socket has this local port, in a state (hexadecimal) that matches the pattern.
port_in_state() {
	grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ $2 " /proc/net/tcp{,6}
}

# Sets `pair_port`. The search starts from our process id, so that parallel runs try different
# ports, and stays below the range from which the kernel gives ports to outgoing connections.
pair_choose_port() {
	local tries

	for ((tries = 0; tries < 1000; tries++)); do
		pair_port=$((20000 + (pair_port + 997) % 10000))
		port_in_state "$pair_port" '..' || return 0
	done
	echo "found no free TCP port from 20000 to 29999" >&2
	return 1
}

# pair_start NAME COMMAND...: runs it in the background, as $!, with its output in $scratch/NAME.
pair_start() {
	timeout --kill-after=5 "$PAIR_SECONDS" "${@:2}" </dev/null >"${scratch:?}/$1" 2>&1 &
}

# pair_wait NAME PID
pair_wait() {
	local status=0

	wait "$2" || status=$?
	if ((status == 124)); then
		echo "the $1 did not finish in $PAIR_SECONDS seconds" >&2
	elif ((status)); then
		echo "the $1 ended with status $status" >&2
	fi
	return "$status"
}

# Ends whatever still runs. timeout(1) passes the signal to its whole process group.
pair_stop() {
	local pid

	for pid in $(jobs -pr); do
		kill "$pid" 2>/dev/null || true
	done
	# Each by its id: after a process substitution, a bare wait can wait for disowned children too.
	for pid in $(jobs -p); do
		wait "$pid" 2>/dev/null || true
	done
}

# Starts the server and returns once it listens on `pair_port`. Its deadline bounds the wait.
pair_start_server() {
	: >"$scratch/client"
	pair_start server "$@"
	pair_server=$!
	until port_in_state "$pair_port" 0A; do
		if ! kill -0 "$pair_server" 2>/dev/null; then
			pair_wait server "$pair_server" || true
			echo "the server never listened on port $pair_port" >&2
			return 1
		fi
		sleep 0.02
	done
}

# Runs the client, and succeeds if it and the server both do.
pair_run_client() {
	local status=0

	pair_start client "$@"
	pair_wait client $! && pair_wait server "$pair_server" || status=1
	pair_stop
	return "$status"
}

pair_show_output() {
	local side

	for side in server client; do
		if [[ -s $scratch/$side ]]; then
			echo "--- $side"
			cat "$scratch/$side"
		fi
	done
}
