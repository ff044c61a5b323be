#!/usr/bin/env bash
# usage: run.sh [PATTERN]
# Runs other people's suites and programs on the device, and prints a table. PATTERN, an extended
# regular expression, selects runs by the names of their logs, such as newer.ucx_get.apart.
#
# ADVERB_BUILD names the build directory. NEWER names an installation of rdma-core, UCX and
# libfabric that any user can read, or is `none`. Without it, micromamba makes one if it is there.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
pattern=${1:-.} newer=${NEWER:-}
logs=$(realpath "${ADVERB_BUILD:?must name the build directory}")/conformance
export PAIR_SECONDS=${PAIR_SECONDS:-300}
places=(adv0 local apart)
failed=() passed=0

client() {
	"$here/at.sh" "$place" "$here/$1.sh" "${@:2}"
}

ucx() {
	client ../clients/ucx "$@"
}

# These name IP addresses, which adv0 lacks. 77 is a skip, as for CTest.
cm_program() {
	[[ $place != adv0 ]] || return 77
	"$here/../cm/programs.sh" "$place" 9000 "$@"
}

rows() {
	row pyverbs client pyverbs
	row ucx_tag_lat ucx tag_lat 1000
	row ucx_tag_bw ucx tag_bw 200 -s 1048576
	row ucx_put_lat ucx ucp_put_lat 200
	row ucx_put_bw ucx ucp_put_bw 1000 -s 65536
	row ucx_get ucx ucp_get 1000 -s 65536
	for atomic in add fadd swap cswap; do
		row "ucx_$atomic" ucx "ucp_$atomic" 1000
	done
	row openmpi_netpipe client mpi
	row libfabric_msg client libfabric verbs msg
	row libfabric_dgram client libfabric verbs dgram
	row libfabric_rxm client libfabric 'verbs;ofi_rxm' rdm
	row libfabric_rxd client libfabric 'verbs;ofi_rxd' rdm
	for program in rstream riostream rcopy mckey rping ucmatose udaddy; do
		row "$program" cm_program "$program"
	done
}

# cell LOG COMMAND...
cell() {
	local status=0 outcome=pass

	if [[ ! $1 =~ $pattern ]]; then
		outcome=
	else
		"${@:2}" >"$logs/$1" 2>&1 || status=$?
		case $status in
		0) passed=$((passed + 1)) outcome=$(sed -n 's/^RESULT: //p' "$logs/$1") ;;
		77) outcome=- ;;
		*) outcome=FAIL failed+=("$logs/$1") ;;
		esac
		outcome=${outcome:-pass}
	fi
	printf '%10s' "$outcome"
}

row() {
	grep -qE -- "$pattern" <(printf '%s\n' "${places[@]/#/$stack.$1.}") || return 0
	printf '%-18s' "$1"
	for place in "${places[@]}"; do
		cell "$stack.$1.$place" "${@:2}"
	done
	echo
}

# Prints the release, and fails unless the program really gets that library from under the prefix.
check_library() {
	local file

	file=$(ldd "$(command -v "$2")" | awk -v name="$3" 'index($1, name) == 1 { print $3 }')
	if [[ ! -e $file || $(realpath "$file") != "$1"/* ]]; then
		echo "conformance: $2 does not find $3 under $1" >&2
		exit 1
	fi
	basename "$(realpath "$file")"
}

# table NAME PREFIX
table() {
	local stack=$1 verbs

	verbs=$(check_library "$2" ibv_devices libibverbs)
	check_library "$2" ucx_perftest libucp >/dev/null
	check_library "$2" fi_pingpong libfabric >/dev/null
	printf '\n%s: %s, UCX %s, libfabric %s\n' "$stack" "$verbs" \
		"$(ucx_info -v | grep -m1 -oE '[0-9]+\.[0-9]+\.[0-9]+')" \
		"$(fi_info --version | sed -n 's/^libfabric: //p')"
	printf '%18s%10s%10s%10s\n' '' "${places[@]}"
	rows
}

install_newer() {
	# In /tmp, where the user `nobody` can read it.
	newer=$(mktemp -d /tmp/adverb-newer.XXXXXX)
	trap 'rm -rf "$installed"' EXIT
	installed=$newer newer+=/prefix
	micromamba create --quiet --yes --prefix "$newer" --override-channels --channel conda-forge \
		rdma-core ucx libfabric
	chmod -R a+rX "$installed"
}

# with_mpi PACKAGE COMMAND...: adds the prefix of the system's MPI, or of one from conda-forge.
with_mpi() (
	[[ $1 != system ]] || exec "${@:2}" /usr
	command -v micromamba >/dev/null || exit 77
	place=$(mktemp -d)
	trap 'rm -rf "$place"' EXIT
	micromamba create --quiet --yes --prefix "$place/mpi" --override-channels --channel conda-forge "$1" &&
		"${@:2}" "$place/mpi"
)

manual_rows() {
	local row

	printf '\nMPI on the provider, by the command lines of docs/libfabric.md\n'
	for row in openmpi4:system openmpi4-ob1:system 'openmpi5:openmpi>=5,<6' mpich:mpich; do
		printf '%-18s' "${row%:*}"
		cell "manual.${row%:*}" with_mpi "${row#*:}" "$here/mpi_manual.sh" "${row%:*}"
		echo
	done
}

host_rows() {
	local row

	printf '\nBetween two hosts with no flags: MPI, also on UCX, and qperf\n'
	for row in 'openmpi5:openmpi>=5,<6' mpich:mpich; do
		printf '%-24s' "${row%:*}"
		cell "hosts.${row%:*}" with_mpi "${row#*:}" "$here/mpi_hosts.sh"
		echo
	done
	for row in {rc,uc,ud}_{bi_bw,bw,lat} rc_rdma_read_{bw,lat} {rc,uc}_rdma_write_{bw,lat,poll_lat} \
		rc_{compare_swap,fetch_add}_mr ver_rc_{compare_swap,fetch_add}; do
		printf '%-24s' "$row"
		cell "hosts.qperf.$row" "$here/at.sh" apart "$here/../clients/qperf.sh" "$row"
		echo
	done
}

rm -rf "$logs"
mkdir -p "$logs"
echo "adv0: InfiniBand on one host; local: RoCE on one host; apart: RoCE by UDP; -: does not apply"
table system /usr
manual_rows
host_rows
if [[ ! $newer ]] && command -v micromamba >/dev/null; then
	install_newer
fi
if [[ ! $newer ]]; then
	echo "Newer releases were not tried: install micromamba, or set NEWER to a prefix with them."
elif [[ $newer != none ]]; then
	newer=$(realpath "$newer")
	PATH=$newer/bin:$PATH LD_LIBRARY_PATH=$newer/lib table newer "$newer"
fi

echo
echo "$passed passed, ${#failed[@]} failed"
((!${#failed[@]})) || printf 'see %s\n' "${failed[@]}"
((passed && !${#failed[@]}))
