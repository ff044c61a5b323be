# shellcheck shell=bash
# A cluster for the tests: hosts node1, node2 and so on at 192.0.2.N, on a bridge, each with an ssh
# server. The script itself is at 192.0.2.254. Its hosts last as long as the shell that made them.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/../shell/frame.sh"

# A busy machine keeps a process waiting for longer than a card would be waited for.
export ADVERB_TIMEOUT_SCALE=100
holders=()

# on HOST COMMAND...
on() {
	nsenter "--net=/proc/${holders[$1]}/ns/net" "${@:2}"
}

# shape RATE INTERFACE [COMMAND THAT ENTERS ITS HOST...]: what leaves by that interface.
shape() {
	"${@:3}" tc qdisc replace dev "$2" root tbf rate "$1" burst 3000 limit 1000000
}

# shape_link RATE FROM TO: that direction alone.
shape_link() {
	tc -batch - <<-END
		qdisc replace dev port$3 root handle 1: htb
		class add dev port$3 parent 1: classid 1:1 htb rate 1gbit quantum 60000
		qdisc add dev port$3 parent 1:1 tbf rate $1 burst 3000 limit 1000000
		filter add dev port$3 parent 1: protocol ip u32 match ip src 192.0.2.$2 flowid 1:1
	END
}

# unplug HOST. What is known of its address goes too, so that ssh gives up in three seconds.
unplug() {
	ip link set "port$1" down
	ip neighbour flush dev bridge
}

nothing_is_left() {
	local holder

	for holder in "${holders[@]}"; do
		(($(find -L /proc/[0-9]*/ns/net -samefile "/proc/$holder/ns/net" 2>/dev/null | wc -l) == 1)) ||
			return 1
	done
}

# The server is Dropbear, whose package starts no service. It sees a home with our key in it.
make_keys() {
	mkdir -m 700 home home/.ssh bin
	ssh-keygen -q -t ed25519 -N '' -f key
	cp key.pub home/.ssh/authorized_keys
	chmod 600 home/.ssh/authorized_keys
	echo "* $(dropbearkey -t ed25519 -f host_key 2>/dev/null | grep ^ssh-)" >known_hosts
	echo "tester:x:$(id -u):$(id -g)::$PWD/home:/bin/sh" >passwd
	printf '%s\n' 'User tester' "IdentityFile \"$PWD/key\"" "UserKnownHostsFile \"$PWD/known_hosts\"" \
		'KexAlgorithms curve25519-sha256' >ssh_config
	printf '#!/bin/sh\nexec %q -F %q "$@"\n' "$(command -v ssh)" "$PWD/ssh_config" >bin/ssh
	chmod +x bin/ssh
	PATH=$PWD/bin:$PATH
}

is_ready() {
	[[ $(on "$1" ss -Hltn) ]] && is_up eth0 on "$1"
}

# All namespaces share one table of neighbours, which holds only 1,024 that are not permanent.
print_set_up() {
	local other

	echo 'link set lo up'
	echo 'link set eth0 addrgenmode none'
	echo "address add 192.0.2.$1/24 dev eth0"
	echo 'link set eth0 up'
	for ((other = 1; other <= $2; other++)); do
		printf 'neighbour add 192.0.2.%d lladdr 02:00:00:00:00:%02x dev eth0\n' "$other" "$other"
	done
}

# make_cluster COUNT [RATE]
make_cluster() {
	local host

	make_keys
	ip link add bridge type bridge
	ip address add 192.0.2.254/24 dev bridge
	ip link set bridge up
	trap end_cluster EXIT
	for ((host = 1; host <= $1; host++)); do
		setpriv --pdeathsig KILL unshare --net --mount sh -c \
			'mount --bind passwd /etc/passwd && exec dropbear -FEsm -r host_key -P dropbear.pid -p 0.0.0.0:22' \
			>"node$host.log" 2>&1 &
		holders[host]=$!
		disown
		printf 'Host node%d\nHostName 192.0.2.%d\n' "$host" "$host" >>ssh_config
	done
	for ((host = 1; host <= $1; host++)); do
		eventually has_own_network "${holders[host]}"
		ip link add "port$host" up master bridge type veth peer name eth0 \
			address "$(printf 02:00:00:00:00:%02x "$host")" netns "${holders[host]}"
		print_set_up "$host" "$1" | on "$host" ip -batch -
		[[ ! ${2:-} ]] || shape "$2" eth0 on "$host"
	done
	for ((host = 1; host <= $1; host++)); do
		eventually is_ready "$host"
		eventually is_up "port$host"
	done
}

end_cluster() {
	local host

	# shellcheck disable=SC2046 # a list of numbers
	kill -KILL $(jobs -pr) "${holders[@]}" 2>/dev/null || true
	for host in "${!holders[@]}"; do
		ip link delete "port$host" 2>/dev/null || true
	done
	ip link delete bridge
}

# For tests that need no ssh: a launcher that enters the host itself.
make_launcher() {
	local host

	for host in "${!holders[@]}"; do
		ln -s "/proc/${holders[host]}/ns/net" "node$host.net"
	done
	# shellcheck disable=SC2034 # for the scripts that source this one
	by_nsenter=(--launcher 'nsenter --net={}.net')
}

# survey CODE ARGUMENT...: like `exits`, with time for a busy machine.
survey() {
	local status=0

	timeout --kill-after=5 "${SURVEY_SECONDS:-200}" "$adverb" perf -to 30 -ws 100 "${@:2}" \
		</dev/null >out 2>err || status=$?
	((status == $1)) || fail "exit code $status, not $1, from: ${*:2}" "$(head -c 20000 out err)"
}

# names FINDING...: the JSON in `out` has exactly those, such as "host node3".
names() {
	jq -r '.[].findings[] | [.kind, .host, .from, .to | strings] | join(" ")' out >findings
	[[ $(<findings) == "$(printf '%s\n' "$@")" ]] || fail "expected: $*" "$(head -c 20000 out)"
}

# One message that waits whole in the shaper's queue, so that no process need run while it passes.
# shellcheck disable=SC2034 # for the scripts that source this one
shaped_test=(-cp 0 -m 24000 -n 1 --warm_up 0 --tolerance 50% rc_bw)
