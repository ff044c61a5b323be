#!/usr/bin/env bash
# usage: library.sh [PATTERN]
# Runs the library's own programs on the kernel's Soft-RoCE and siw, in an emulated machine with no
# network. ADVERB_BUILD names the build directory. PATTERN, an extended regular expression, selects
# cases by name, such as siw.checkpoint.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
root=$(realpath "$here/../..")
build=$(realpath "${ADVERB_BUILD:?must name the build directory}")
module=$("$here/siw.sh")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
for source in "$root"/examples/{by_name,datagram,echo,epoll_loop,srq_server,tagged,waiting,write_immediate}.c \
	"$here/probes.c"; do
	cc -O1 -D_GNU_SOURCE -I"$root/include" -o "$(basename "$source" .c)" "$source" -L"$build/lib" \
		-Wl,-rpath,"$build/lib" -ladverb -libverbs
done
"$here/rxe-vm.sh" --timeout 1200 "$here/library_guest.sh" "$build/bin/adverb" "$module" "${1:-.}"
