# shellcheck shell=bash
# Moves the script that sources it into a network namespace of its own, with nothing but loopback.
#
# Tests then cannot reach the machine's network, nor meet each other on UDP port 4791.
set -euo pipefail

# skip_for_lack WHAT: ends the script. isolate.sh makes that a failure where no skip is allowed.
skip_for_lack() {
	echo "this machine lacks: $1" >&2
	exit 77
}

if [[ ${ADVERB_TEST_HOST:-} != "$$" ]]; then
	privilege=()
	((EUID == 0)) || privilege=(--map-current-user --keep-caps)
	unshare --net "${privilege[@]}" true || skip_for_lack "the right to make network namespaces"
	ADVERB_TEST_HOST=$$ exec unshare --net "${privilege[@]}" "$0" "$@"
fi
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up

# give_addresses INTERFACE NUMBER [COMMAND THAT ENTERS ITS HOST...]
give_addresses() {
	"${@:3}" ip address add "192.0.2.$2/24" dev "$1"
	if [[ -d /proc/sys/net/ipv6 ]]; then
		"${@:3}" ip link set "$1" addrgenmode none
		"${@:3}" ip address add "2001:db8::$2/64" dev "$1" nodad
		"${@:3}" ip address add "fe80::$2/64" dev "$1" nodad
	fi
	"${@:3}" ip link set "$1" up
}

# await SECONDS COMMAND...: until the command succeeds.
await() {
	local deadline=$((SECONDS + $1 + 1))

	until "${@:2}"; do
		if ((SECONDS >= deadline)); then
			echo "waited $1 seconds in vain for: ${*:2}" >&2
			return 1
		fi
		sleep 0.02
	done
}

is_up() {
	[[ $("${@:2}" ip -o link show dev "$1") == *"state UP"* ]]
}

has_own_network() {
	[[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

# make_hosts MTU: joins this host (near, 192.0.2.1) to a second (far, 192.0.2.2), which lasts as
# long as this process. Afterwards "${far[@]}" COMMAND runs a command there.
make_hosts() {
	local holder

	setpriv --pdeathsig KILL unshare --net sleep 3600 >/dev/null 2>&1 &
	holder=$!
	disown
	await 10 has_own_network "$holder"
	far=(nsenter "--net=/proc/$holder/ns/net")
	ip link add near mtu "$1" type veth peer name far mtu "$1" netns "$holder"
	"${far[@]}" ip link set lo up
	give_addresses near 1
	give_addresses far 2 "${far[@]}"
	await 10 is_up near
	await 10 is_up far "${far[@]}"
}

# Whether a program of this host listens on that port of the connection manager.
cm_listens() {
	grep -qE " 00010000 .* @adverb-cm/[a-z]+/$1\$" <(grep -v /node/ /proc/net/unix)
}
