#!/usr/bin/env bash
# Installs whichever Debian or Ubuntu packages of the named groups are missing.
# With --list before the groups, it only prints their packages.
set -euo pipefail

declare -A groups=(
	[build]="gcc libc6-dev make cmake pkg-config scdoc libibverbs-dev librdmacm-dev libfabric-dev
		libiberty-dev libisal-dev libjansson-dev libncurses-dev libsodium-dev libgcrypt20-dev
		libfuse3-dev libxxhash-dev"
	[test]="ninja-build g++ git libcmocka-dev libopenmpi-dev valgrind strace libjemalloc2
		ibverbs-utils infiniband-diags rdmacm-utils perftest qperf ucx-utils fio libfabric-bin openmpi-bin
		netpipe-openmpi iproute2 ethtool tshark python3-scapy iperf3 rsync socat
		dropbear-bin nftables openssh-client fuse3
		binutils jq util-linux file dpkg-dev pahole groff-base"
	# Installing openssh-server starts a service, so no test needs it.
	[bench]="openssh-server sshfs lammps qemu-system-x86"
	[lint]="clang-format clang-tidy shellcheck"
	[package]="file dpkg-dev"
	[portability]="clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
	[interop]="qemu-system-x86 busybox-static cpio kmod ibverbs-providers linux-source
		linux-headers-amd64 nfs-kernel-server criu"
	[conformance]="python3-pyverbs libfabric-bin openmpi-bin netpipe-openmpi"
	[fuzz]="clang libclang-rt-dev"
)

die() {
	printf 'install-packages: %s\n' "$1" >&2
	exit "${2:-1}"
}

is_installed() {
	[[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$1" 2>/dev/null) =~ \
		(^| )installed ]]
}

list=
if [[ ${1:-} == --list ]]; then
	list=yes
	shift
fi
(($#)) || die "name one or more groups of packages: ${!groups[*]}" 2
wanted=()
for group; do
	[[ $group && ${groups[$group]:-} ]] ||
		die "no group ${group@Q}; there are: ${!groups[*]}" 2
	read -ra packages <<<"${groups[$group]//$'\n'/ }"
	wanted+=("${packages[@]}")
done

if [[ $list ]]; then
	printf '%s\n' "${wanted[@]}"
	exit 0
fi
if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
	echo "This is not Debian or Ubuntu; going on as if it had the equivalents of: ${wanted[*]}"
	exit 0
fi

missing=()
for package in "${wanted[@]}"; do
	is_installed "$package" || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if (($(id -u) != 0)); then
	command -v sudo >/dev/null ||
		die "packages are missing and so is sudo; as root, run: apt-get install ${missing[*]}"
	as_root=(sudo)
fi
echo "Installing${as_root[*]:+ through sudo}: ${missing[*]}"
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120)
# One unreachable third-party source fails the update, yet need not matter to these packages.
"${apt[@]}" update || echo "The update failed; trying with the package lists as they are."
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" ||
	die "could not install the packages; as root, run: apt-get install ${missing[*]}"
