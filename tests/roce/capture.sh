#!/usr/bin/env bash
# Captures every opcode and every message of the connection manager, and has tshark decode them and
# scapy compute their ICRCs.
source "$(dirname "$0")/../shell/hosts.sh"
programs=$(realpath "${ADVERB_BUILD:?must name the build directory}")/test-bin
export ADVERB_DEVICES=software ADVERB_LINK=wire

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# Packets reach the file in order, so once a marker is there, all before it are.
is_captured() {
	echo "$1" >/dev/udp/127.0.0.1/4792
	grep -qs "$1" packets.pcap
}

# has_all WHAT COLUMN VALUE...
has_all() {
	local value

	cut -f "$2" decoded | sort -u >seen
	for value in "${@:3}"; do
		grep -qx "$value" seen || fail "tshark saw no $1 $value"
	done
}

scratch=$(mktemp -d)
trap 'kill $(jobs -pr) 2>/dev/null || true; rm -rf "$scratch"' EXIT
cd "$scratch"
make_hosts 1500
# Otherwise the capture shows a batch of segments as one packet.
ethtool -K lo tx-udp-segmentation off
timeout 100 dumpcap -q -i lo -P -f 'udp dst portrange 4791-4792' -w - >packets.pcap &
await 20 is_captured first-marker
"$programs/device-tests" --device adv_near 'wire/each_kind_of_packet*'
"$programs/cm-connecting"
await 20 is_captured last-marker
kill $!
wait $! || true

# Wireshark would otherwise guess at protocols in the payloads, which are patterns.
tshark -r packets.pcap -Y 'udp.dstport == 4791' -T fields -o infiniband.try_heuristic_first:FALSE \
	--disable-heuristic eth_over_ib --disable-heuristic mellanox_eoib --disable-protocol rpcordma \
	-e infiniband.bth.opcode -e infiniband.mad.attributeid -e ip.dsfield -e _ws.malformed \
	-e _ws.expert.message -e frame.number >decoded
if awk -F '\t' '$1 == "" || $4 != "" || $5 ~ /[Mm]alformed/' decoded | grep .; then
	fail "tshark could not decode those"
fi
has_all "RC opcode" 1 {0..20}
has_all "UC opcode" 1 {32..43}
has_all "UD opcode" 1 100 101
has_all "XRC opcode" 1 {160..180}
has_all "CM message" 2 0x001{0,2,3,4,5,6,7,8}
# Those of the first program, acknowledgements too, were all given one traffic class.
classes=$(awk -F '\t' '$2 != "" { exit } { print $3 }' decoded | sort -u)
[[ $classes == 0x68 ]] || fail "traffic classes other than 0x68: $classes"

# scapy knows the ICRC of IPv4 only.
/usr/bin/python3 - <<'END'
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import rdpcap

packets = [p for p in rdpcap("packets.pcap") if IP in p and BTH in p]
assert len(packets) > 100 and any(p[IP].id for p in packets), "too few packets, or no batch"
for packet in packets:
    assert packet[BTH].compute_icrc(None) == packet.original[-4:], packet.summary()
print(len(packets), "ICRCs agree")
END
