#!/usr/bin/env bash
# usage: mpi_hosts.sh PREFIX
# The Open MPI 5 or MPICH under PREFIX runs a rank on each of two hosts, under a bare `adverb run`:
# first on whatever it chooses, and then on UCX, which must choose verbs by itself.
source "$(dirname "$0")/../shell/hosts.sh"
root=$(realpath "$(dirname "$0")/../..")
PATH=$(realpath "${ADVERB_BUILD:?}")/bin:$1/bin:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export TMPDIR=$scratch OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_CC=cc MPICH_CC=cc

make_hosts 1500
# MPICH 5.0 on UCX hangs in the wildcard receives, without adverb too.
mpicc -w -DNO_WILDCARDS -Wl,-rpath,"$1/lib" -o checks "$root/tests/provider/mpi.c"
# Stands in for ssh. UCX finds interfaces in /sys, and tells hosts apart by their boot ids.
cat >agent <<END
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
host=\$1 enter=
shift
[ "\$host" = near ] || enter='${far[*]}'
cat /proc/sys/kernel/random/uuid >"$scratch/\$host"
exec \$enter unshare --uts --ipc --mount sh -c "hostname \$host && mount -t sysfs sysfs /sys &&
	mount --bind $scratch/\$host /proc/sys/kernel/random/boot_id && \$*"
END
chmod +x agent
if [[ -x $1/bin/ompi_info ]]; then
	launch=(mpirun --host "near,far" --bind-to none --mca plm_rsh_agent "$scratch/agent"
		--prtemca plm_ssh_no_tree_spawn 1 --mca mpi_yield_when_idle 1)
	on_ucx=(OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_opal_common_ucx_{tls,devices}"=any")
else
	launch=(mpiexec -hosts "near,far" -launcher ssh -launcher-exec "$scratch/agent" -localhost 192.0.2.1)
	on_ucx=(MPIR_CVAR_CH4_NETMOD=ucx)
fi

run_ranks() {
	timeout --kill-after=5 "${PAIR_SECONDS:-240}" "${launch[@]}" -n 2 env "$@" adverb run -- ./checks </dev/null | tee out
	grep -q '^2 ranks agree' out
	[[ ! $(<out) =~ UCX\ +(ERROR|WARN) ]]
}

run_ranks
run_ranks "${on_ucx[@]}" UCX_LOG_LEVEL=info
grep -qE 'inter-node cfg.* tag\(rc_verbs/adv0' out
# As between subnets, which UCX does not cross by adv0. adv_lo must not lure it.
run_ranks "${on_ucx[@]}" ADVERB_DEVICES=adv_lo,adv_near,adv_far
