#!/usr/bin/env bash
# What the shell and its usual tools find in the view, on a host whose interfaces are known.
source "$(dirname "$0")/../shell/hosts.sh"
make_hosts 1500
source "$(dirname "$0")/../shell/frame.sh"

class=/sys/class/infiniband
port=$class/adv_near/ports/1
run=("$adverb" run --)

test_ls_lists_the_devices_and_their_nodes() {
	prints $'adv0\nadv_lo\nadv_near' "${run[@]}" ls $class
	prints $'rdma_cm\nuverbs_adv_lo' "$adverb" run --devices adv_lo -- ls /dev/infiniband
	exits 0 "${run[@]}" ls -lR $class /dev/infiniband
	holds err ''
}

test_a_roce_port_shows_its_interface_and_addresses() {
	prints near "${run[@]}" ls $class/adv_near/device/net/
	prints $'Ethernet\n4: ACTIVE' "${run[@]}" cat $port/link_layer $port/state
	prints 0000:0000:0000:0000:0000:ffff:c000:0201 "${run[@]}" cat $port/gids/0
	prints $'RoCE v2\nnear' "${run[@]}" cat $port/gid_attrs/{types,ndevs}/0
}

test_an_empty_gid_entry_has_no_type() {
	prints 0000:0000:0000:0000:0000:0000:0000:0000 "${run[@]}" cat $port/gids/31
	refuses 1 'Invalid argument' "${run[@]}" cat $port/gid_attrs/types/31
}

test_a_port_follows_its_interface() {
	ip link add spare type veth peer name other
	ip address add 198.51.100.1/24 dev spare
	prints '1: DOWN' "${run[@]}" cat $class/adv_spare/ports/1/state
	ip link delete spare
	refuses 1 'No such file' "${run[@]}" cat $class/adv_spare/ports/1/state
}

test_the_shell_expands_patterns_and_redirects() {
	prints $'InfiniBand\nInfiniBand' "${run[@]}" bash -c \
		"for file in $class/adv0/ports/*/link_layer; do read -r line <\$file; echo \$line; done"
}

test_find_and_grep_walk_the_tree() {
	prints "$class/adv0/ports/1/lid"$'\n'"$class/adv0/ports/2/lid" \
		"${run[@]}" find $class/adv0 -type f -name lid
	prints "$class/adv0/hca_type" "${run[@]}" grep -rlx --include="*_type" adverb $class/adv0
}

test_ibstatus_describes_every_port() {
	exits 0 "${run[@]}" ibstatus
	holds err ''
	mentions out "Infiniband device 'adv0' port 2 status:"
	mentions out 0000:0000:0000:0000:0000:ffff:c000:0201
	(($(grep -c '4: ACTIVE' out) == 4)) || fail "not four active ports: $(<out)"
}

test_a_folder_can_be_entered_and_children_start_there() {
	local shell

	for shell in dash bash; do
		prints $'4: ACTIVE\n'"$port"$'\nadverb' "${run[@]}" $shell -c \
			"cd $class && cat adv_near/*/1/state && cd -P adv_near/ports/1 && env pwd -P && cat ../../hca_type"
		prints "$(ls /sys/class)" "${run[@]}" $shell -c "cd $class && ls .."
		prints $'adv0\nmine' "${run[@]}" $shell -c "cd $class && ls -d adv0 && cd $PWD && touch mine && ls mine"
	done
	prints ./lid "${run[@]}" find $port -name lid -execdir ls '{}' ';'
	refuses 125 'Not a directory' "${run[@]}" env -C $port/state true
	refuses 125 'No such file' "${run[@]}" env -C $class/adv9 true
}

test_entering_a_folder_leaves_nothing_behind() {
	exits 0 "${run[@]}" env -C $class env -u LD_PRELOAD readlink /proc/self/cwd
	mentions out '(deleted)'
}

test_a_verbs_node_names_its_device() {
	prints $'abi_version\nuverbs_adv0\nuverbs_adv_lo\nuverbs_adv_near' "${run[@]}" ls ${class}_verbs
	prints $'6\nadv_near' "${run[@]}" cat ${class}_verbs/{abi_version,uverbs_adv_near/ibdev}
	prints uverbs_adv0 "${run[@]}" ls $class/adv0/device/infiniband_verbs
}

test_an_interface_leads_back_to_its_device() {
	local device=/sys/class/net/near/device

	prints adv_near "${run[@]}" ls $device/infiniband
	prints uverbs_adv_near "${run[@]}" ls $device/infiniband_verbs
	prints near "${run[@]}" cat $device/infiniband/adv_near/ports/1/gid_attrs/ndevs/0
	refuses 2 'No such file' "${run[@]}" ls $device/infiniband/adv_lo
	refuses 2 'No such file' "$adverb" run --devices adv0 -- ls $device/infiniband
	prints "$(ls /sys/class/net/lo/)" "${run[@]}" ls /sys/class/net/lo/
}

test_nothing_can_be_written() {
	refuses 1 'Permission denied' "${run[@]}" tee $port/state
	refuses 1 'Permission denied' "${run[@]}" tee $port/new
}

test_other_paths_are_as_they_were() {
	mkdir -p sys/class/infiniband/mine
	prints mine "${run[@]}" ls sys/class/infiniband
	prints "$(ls /sys/class)" "${run[@]}" ls /sys/class
	prints "$(ls /sys/class)" "${run[@]}" ls $class/..
	refuses 2 'No such file' "${run[@]}" ls ${class}_adverb
}

test_with_cards_there_is_no_view() {
	refuses 2 'No such file' "$adverb" run --devices cards -- ls $class/adv0
}

run_tests
