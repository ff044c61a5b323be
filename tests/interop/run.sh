#!/usr/bin/env bash
# usage: run.sh [PATTERN]
# Runs Debian's RDMA programs between adverb and Linux's Soft-RoCE, with adverb at either end.
#
# ADVERB_BUILD names the build directory, and INTEROP_MTU the link's MTU. PATTERN, an extended
# regular expression, selects cases by name. The kernel runs under QEMU, behind a tap device.
"$(dirname "$0")/rxe-vm.sh" --fetch || exit
source "$(dirname "$0")/../shell/hosts.sh"
here=$(realpath "$(dirname "$0")")
source "$here/../../scripts/pair.sh"

pattern=${1:-.}
adverb=("$(realpath "${ADVERB_BUILD:?must name the build directory}")/bin/adverb" run --devices software --)
export ADVERB_TIMEOUT_SCALE=50 # an emulated machine can stand still for seconds
perftest_options="-F -p PORT -n 50 -d DEVICE"

# NAME | what the client must print | SERVER | CLIENT, if it is not the same with ADDRESS added.
cases=(
	"rping|rdma-ping-9:|rping -s -a ADDRESS -p PORT -C 10 -S 5000 -V|rping -c -a ADDRESS -p PORT -C 10 -S 5000 -Vv"
	"rping_ipv6|rdma-ping-9:|rping -s -a ADDRESS6 -p PORT -C 10 -V|rping -c -a ADDRESS6 -p PORT -C 10 -Vv"
	"ucmatose|return status 0|ucmatose -p PORT -c 4|ucmatose -p PORT -c 4 -s ADDRESS"
	"udaddy|return status 0|udaddy|udaddy -s ADDRESS"
	"rdma_client|end 0|rdma_server -p PORT|rdma_client -p PORT -s ADDRESS"
	"ibv_rc_pingpong|50 iters in|ibv_rc_pingpong -p PORT -d DEVICE -g GID -n 50 -c"
	"ibv_ud_pingpong|50 iters in|ibv_ud_pingpong -p PORT -d DEVICE -g GID -n 50 -s 1000 -c"
	"ib_write_bw_cm|^ *65536 +50 |ib_write_bw $perftest_options -R"
)
for program in ib_{send,write,read,atomic}_{lat,bw}; do
	# perftest takes its peer's limit of READs in flight for its own, and Linux offers 128.
	[[ $program == ib_@(read|atomic)_* ]] && limit=" -o 16" || limit=
	cases+=("$program|^ *[0-9]+ +50 |$program $perftest_options -x GID$limit")
done

finish() {
	pair_stop
	rm -rf "$scratch"
}

has_booted_or_died() {
	[[ -e booted ]] || ! kill -0 "$machine" 2>/dev/null
}

boot() {
	ip tuntap add near mode tap
	ip link set near mtu "${INTEROP_MTU:-1500}"
	give_addresses near 1
	"$here/rxe-vm.sh" --timeout 1800 --tap near --address 192.0.2.2/24 "$here/guest.sh" &
	machine=$!
	await 900 has_booted_or_died
	[[ -e booted ]]
}

# spell COMMAND RUNNER SERVER: the command as `adverb` or `linux` runs it against that server.
spell() {
	local command=${1//PORT/$pair_port} host=1

	[[ $3 == adverb ]] || host=2
	command=${command//ADDRESS6/2001:db8::$host}
	command=${command//ADDRESS/192.0.2.$host}
	if [[ $2 == adverb ]]; then
		command=${command//DEVICE/adv_near}
		echo "${command//GID/0}"
	else
		command=${command//DEVICE/rxe0}
		echo "${command//GID/1}"
	fi
}

# start_in_guest server|client COMMAND
start_in_guest() {
	job=$((job + 1))
	echo "$1 timeout --kill-after=5 $PAIR_SECONDS $2" >next
	mv next "$job.job"
	await $((PAIR_SECONDS + 30)) test -e "$job.ready"
}

# rping_lost_its_race STATUS OUTPUT: as it ends, rping closes its event channel under its own
# thread. If that thread then asks for an event it gets EBADF, as on Linux, and exits with 255.
rping_lost_its_race() {
	(($1 == 255)) && grep -q 'rdma_get_cm_event: Bad file descriptor' "$2"
}

# wait_for_guest server|client
wait_for_guest() {
	await $((PAIR_SECONDS + 30)) test -e "$job.status" || return
	cp "$job.output" "$1"
	[[ $(<"$job.status") == 0 ]] || rping_lost_its_race "$(<"$job.status")" "$1"
}

# wait_here server|client PID
wait_here() {
	pair_wait "$1" "$2" || rping_lost_its_race $? "$1"
}

listens_or_has_ended() {
	cm_listens '[0-9]+' || port_in_state "$pair_port" 0A || ! kill -0 "$pair_server" 2>/dev/null
}

# run_case SERVER SERVER_COMMAND CLIENT_COMMAND
run_case() {
	local words status=0

	if [[ $1 == adverb ]]; then
		read -ra words < <(spell "$2" adverb adverb)
		pair_start server "${adverb[@]}" "${words[@]}"
		pair_server=$!
		await "$PAIR_SECONDS" listens_or_has_ended
		start_in_guest client "$(spell "$3" linux adverb)"
		wait_for_guest client && wait_here server "$pair_server" || status=1
		kill "$pair_server" 2>/dev/null || true
	else
		read -ra words < <(spell "$3" adverb linux)
		start_in_guest server "$(spell "$2" linux linux)"
		pair_start client "${adverb[@]}" "${words[@]}"
		wait_here client $! || status=1
		wait_for_guest server || status=1
	fi
	return "$status"
}

scratch=$(mktemp -d)
trap finish EXIT
cd "$scratch"
boot
job=0 passed=0 failed=0
for row in "${cases[@]}"; do
	IFS='|' read -r name proof server_command client_command <<<"$row"
	[[ $name =~ $pattern ]] || continue
	for server in adverb linux; do
		if [[ $name == *ipv6 && ! -d /proc/sys/net/ipv6 ]]; then
			echo "skipped  $name, served by $server: this machine has no IPv6"
			continue
		fi
		pair_choose_port
		rm -f server client
		# Linux as the server takes any MTU that it is asked for, so ours is then the larger.
		[[ $name == rping && $server == linux ]] && mtu=9000 || mtu=${INTEROP_MTU:-1500}
		ip link set near mtu "$mtu"
		if run_case "$server" "$server_command" "${client_command:-$server_command ADDRESS}" &&
			grep -qE -- "$proof" client && ! grep -q 'invalid data' server client; then
			echo "ok       $name, served by $server"
			passed=$((passed + 1))
		else
			echo "FAILED   $name, served by $server"
			pair_show_output
			failed=$((failed + 1))
		fi
	done
done
: >finished
wait "$machine"
echo "$passed passed, $failed failed"
((passed && !failed))
