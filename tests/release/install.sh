#!/usr/bin/env bash
# Each way of installing, outside the checkout and with the source and the build tree gone.
#
# One unoptimised build serves them all: that of a project which fetches adverb.
source "$(dirname "$0")/common.sh"
source "$root/scripts/pair.sh"

work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

publish_source() {
	mkdir source
	cp -r "$root"/{CMakeLists.txt,LICENSE,README.md,docs,examples,include,man,packaging,scripts,src} \
		source
	export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
	slowly git -C source init --initial-branch=main
	slowly git -C source add .
	slowly git -C source -c user.name=test -c user.email=test@localhost commit -m Publish
}

# build_consumer CMAKE-OPTION...: into `tree`.
build_consumer() {
	slowly cmake -S "$work/consumer" -B tree -G Ninja "$@"
	slowly cmake --build tree --parallel 2
	slowly env -C tree ctest --no-tests=error --output-on-failure
}

# As a later release would be that has changed what processes share.
install_later_device() {
	sed -i 's/^#define CONTROL_VERSION .*/#define CONTROL_VERSION 999/' \
		tree/_deps/adverb-src/src/device/core/control.h
	slowly cmake --build tree --target adverb-device
	cp -a moved later
	cp tree/_deps/adverb-build/lib/libadverb-device.so later/lib
}

cp -r "$root/tests/release/consumer" .
publish_source
build_consumer "-DADVERB_URL=file://$work/source"
slowly cmake --install tree --prefix "$work/first"
mv first embedded
build_consumer -DADVERB_INSTALL=ON
slowly cmake --install tree --prefix "$work/first"
mv first moved
slowly cpack --config tree/_deps/adverb-build/CPackConfig.cmake
slowly dpkg-deb --extract adverb_*.deb unpacked
install_later_device
rm -rf source tree _CPack_Packages

# uses_only PREFIX PROGRAM
uses_only() {
	exits 0 ldd "$2"
	grep libadverb out >ours
	mentions ours libadverb-device.so
	! grep -vF "=> $1/" ours || fail "those are not of $1"
}

measures() {
	exits 0 "$1/bin/adverb" perf --json --timeout 25 --no-msgs 100 --verify rc_lat rc_rdma_write_bw
	json_holds '.[0].latency_us > 0 and .[1].bytes_per_second > 0'
	uses_only "$1" "$1/bin/adverb"
}

serves_pkg_config() {
	local flags

	read -ra flags < <(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs adverb)
	slowly cc -Wl,--as-needed -o program "$1/share/doc/adverb/examples/epoll_loop.c" "${flags[@]}"
	prints '5 messages' ./program
	uses_only "$1" ./program
}

# consumer_works PREFIX DIRECTORY
consumer_works() {
	prints '5 messages' "$2/example"
	prints 'depth 48' "$2/options"
	prints adv0 "$2/linked"
	uses_only "$1" "$2/example"
}

test_cmake_install() {
	measures "$work/moved"
	serves_pkg_config "$work/moved"
}

test_fetch_content() {
	consumer_works "$work/embedded" "$work/embedded/bin"
	find "$work/embedded" ! -type d ! -path '*/bin/*' ! -name 'libadverb*.so*' >out
	[[ ! -s out && ! -e $work/embedded/bin/adverb ]] || fail "it also installed:" "$(<out)"
}

test_find_package() {
	build_consumer "-DCMAKE_PREFIX_PATH=$work/moved"
	consumer_works "$work/moved" tree
}

test_the_debian_package() {
	measures "$work/unpacked/usr"
	serves_pkg_config "$work/unpacked/usr"
	exits 0 dpkg-deb --field "$work"/adverb_*.deb Depends
	mentions out libibverbs1
	ls "$work"/unpacked/usr/share/{man/man{1/adverb.1,3/adv_post.3},bash-completion/*/adverb} >out
}

# meet PREFIX: a server of this build, and a client with that installation's device.
meet() {
	pair_choose_port
	in_background server "$programs/example-echo" server "$pair_port"
	timeout 60 "$1/bin/adverb" run "$programs/example-echo" client "$pair_port" hello >out 2>err
}

test_two_builds_of_one_link_format_work_together() {
	meet "$work/moved" || fail "$(cat err server.err)"
	holds out hello
	ends_with 0 $!
}

test_two_link_formats_refuse_each_other_and_both_say_why() {
	! meet "$work/later" || fail "they worked together"
	mentions err 'another version of the software device'
	mentions err 'has 999'
	mentions server.err 'it has link format 999'
	(($(grep -c 'another version' err) == 1)) || fail "it said so more than once"
}

run_tests
