#!/usr/bin/env bash
# usage: mpi_manual.sh BLOCK PREFIX
# Runs the command lines of docs/libfabric.md that are marked BLOCK, as they stand, with the MPI under
# PREFIX and the provider's own test as the program.
source "$(dirname "$0")/../shell/hosts.sh"
root=$(realpath "$(dirname "$0")/../..")
PATH=$(realpath "${ADVERB_BUILD:?}")/bin:$2/bin:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export TMPDIR=$scratch OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_CC=cc MPICH_CC=cc
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_rmaps_base_oversubscribe=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe ADVERB_DEVICES=software

# With several devices, as real hosts have.
make_hosts 1500
sed -n "/^\`\`\`sh $1\$/,/^\`\`\`\$/{/^\`/!p}" "$root/docs/libfabric.md" >lines
mpicc -w -Wl,-rpath,"$2/lib" -o checks "$root/tests/provider/mpi.c"
# Open MPI's ob1 buffers nothing but its own short messages.
[[ $1 == *-ob1 ]] && strains=flood || strains='flood exchange'
printf '#!/bin/sh\nexec ./checks %s\n' "$strains" >program
chmod +x program

timeout --kill-after=5 120 bash -e lines </dev/null | tee out
grep -q 'ranks agree' out
if ADVERB_FAULT=fail=create_qp@1+ timeout --kill-after=5 120 bash -e lines </dev/null &>/dev/null; then
	echo "it runs without any QP too, so it does not use the provider" >&2
	exit 1
fi
