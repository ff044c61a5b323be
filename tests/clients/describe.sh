#!/usr/bin/env bash
# ibv_devices and ibv_devinfo describe an active InfiniBand device, and agree on its GUID.
source "$(dirname "$0")/../shell/client.sh"

pair_start client "${run[@]}" ibv_devices
pair_wait client $!
expect client '^\s+adv0\s+[0-9a-f]{16}$'
guid=$(awk '$1 == "adv0" { print $2 }' client)
[[ $guid =~ [1-9a-f] ]] || fail "the GUID is zero"

pair_start client "${run[@]}" ibv_devinfo -v
pair_wait client $!
expect client '^hca_id:\s+adv0$'
expect client "node_guid:\s+${guid:0:4}:${guid:4:4}:${guid:8:4}:${guid:12:4}$"
expect client 'transport:\s+InfiniBand'
expect client 'state:\s+PORT_ACTIVE'
expect client 'phys_state:\s+LINK_UP'
expect client 'link_layer:\s+InfiniBand'
expect client 'port_lid:\s+[1-9]'
expect client 'active_mtu:\s+4096'
expect client 'max_msg_sz:\s+0x80000000'
expect client 'atomic_cap:\s+ATOMIC_(HCA|GLOB)'
expect client '^\s+XRC$'
expect client 'GID\[ *0\]:\s+[0-9a-f]{4}:'
if grep -iE 'fail|invalid|couldn.t' client; then
	fail "ibv_devinfo could not make sense of something"
fi
