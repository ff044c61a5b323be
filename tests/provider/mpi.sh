#!/usr/bin/env bash
# usage: mpi.sh messages|rma HOSTS RANKS PROGRAM|netpipe
# Runs an MPI program on the provider alone. Hosts are network namespaces on one bridge.
source "$(dirname "$0")/../shell/hosts.sh"
here=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export TMPDIR=$scratch OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
hosts=$2 ranks=$3 program=("${@:4}") device=adv0

options=(-n "$ranks" --oversubscribe --bind-to none --mca mpi_yield_when_idle 1)
if [[ $1 == messages ]]; then
	options+=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include adverb --mca btl self
		--mca osc pt2pt)
else
	options+=(--mca pml ob1 --mca btl "self,ofi" --mca btl_ofi_mode 2 --mca osc rdma
		--mca osc_rdma_btls ofi)
fi
[[ $4 != netpipe ]] || program=(NPopenmpi -i -n 3 -u 4194304 -o "$scratch/netpipe")

add_host() {
	local holder enter

	setpriv --pdeathsig KILL unshare --net sleep 3600 >/dev/null 2>&1 &
	holder=$!
	disown
	await 30 has_own_network "$holder"
	enter=(nsenter "--net=/proc/$holder/ns/net")
	ip link add "port$1" master switch up type veth peer name eth0 netns "$holder"
	"${enter[@]}" ip link set lo up
	give_addresses eth0 $((10 + $1)) "${enter[@]}"
	await 30 is_up eth0 "${enter[@]}"
	echo "$holder" >"$scratch/host$1"
	echo "host$1 slots=$((ranks / hosts))" >>"$scratch/hosts"
}

if ((hosts > 1)); then
	ip link add switch type bridge
	give_addresses switch 1
	for ((host = 1; host <= hosts; host++)); do
		add_host "$host"
	done
	device=${MPI_DEVICE:-adv_eth0}
	options+=(--hostfile "$scratch/hosts" --mca plm_rsh_agent "$here/enter_host.sh"
		--mca plm_rsh_no_tree_spawn 1 --mca oob_tcp_if_include 192.0.2.0/24)
fi

status=0
FI_PROVIDER=adverb timeout --kill-after=5 "${MPI_SECONDS:-240}" mpirun "${options[@]}" \
	"${ADVERB_BUILD:?}/bin/adverb" run --devices "$device" --timeout-scale 4 -- "${program[@]}" \
	</dev/null >"$scratch/out" 2>&1 || status=$?
tail -n 80 "$scratch/out"
((status == 0))
if [[ $4 == netpipe ]]; then
	grep -q 'Integrity check passed' "$scratch/out"
	[[ $(<"$scratch/out") != *'check failed'* ]]
else
	grep -q "^$ranks ranks" "$scratch/out"
fi
