#!/usr/bin/env bash
# usage: libfabric.sh PROVIDER ENDPOINT-TYPE
# fi_pingpong checks the bytes of messages of all sizes.
source "$(dirname "$0")/../shell/client.sh"

# The rxm of libfabric 2.6 loses the last completion if its process is off the CPU between a poll
# and a look for disconnects. Looking once a second makes that rare on a busy machine.
export FI_OFI_RXM_CM_PROGRESS_INTERVAL=1000000
# The rxm of libfabric 1.17 resolves a null address under AF_IB, which librdmacm itself refuses.
[[ $1 != *ofi_rxm || ${CLIENT_HOST:-} || $(fi_info --version) != *'libfabric: 1.17'* ]] || exit 77
options=(fi_pingpong -p "$1" -e "$2" -c -S all -I 3)
if [[ ${CLIENT_HOST:-} ]]; then
	server=(env ADVERB_DEVICES=adv_near) address=192.0.2.1
	read -ra client <<<"$CLIENT_HOST env ADVERB_DEVICES=$client_device"
else
	server=(env ADVERB_DEVICES=adv0) client=("${server[@]}") address=127.0.0.1
fi
pair_start_server "${server[@]}" "${run[@]}" "${options[@]}" -B "$pair_port"
pair_run_client "${client[@]}" "${run[@]}" "${options[@]}" -P "$pair_port" "$address"

# A datagram holds one packet at most.
[[ $2 == dgram ]] && largest=4k || largest=6m
expect client "^1 +3 +=3 "
expect client "^$largest +3 +=3 "
