#!/usr/bin/env bash
# usage: siw.sh
# Prints the path of Linux's software iWARP module for the kernel of rxe-vm.sh. Debian's kernels
# lack it, so the first run builds it from Debian's kernel source, beside that kernel in the cache.
set -euo pipefail

release=$(apt-cache depends linux-image-amd64 | sed -n '0,/Depends/s/.*Depends: linux-image-//p')
module=${XDG_CACHE_HOME:-$HOME/.cache}/adverb/siw-$release.ko
if [[ ! -f $module ]]; then
	source=linux-source-$(cut -d. -f1,2 <<<"$release")
	for needed in "/usr/src/$source.tar.xz" "/usr/src/linux-headers-$release"; do
		[[ -e $needed ]] && continue
		echo "siw.sh: $needed is missing; run: apt-get install $source linux-headers-$release" >&2
		exit 1
	done
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	tar -xf "/usr/src/$source.tar.xz" -C "$work" --strip-components=5 "$source/drivers/infiniband/sw/siw"
	MAKEFLAGS='' make -s -j"$(nproc)" -C "/usr/src/linux-headers-$release" M="$work" CONFIG_RDMA_SIW=m \
		modules >&2
	install -D -m 644 "$work/siw.ko" "$module.new"
	mv "$module.new" "$module"
fi
echo "$module"
