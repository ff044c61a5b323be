#!/usr/bin/env bash
# The check that includes run one way, on trees of one file.
source "$(dirname "$0")/../shell/frame.sh"

check=("$root/scripts/layers.sh" src)

# tree FOLDER INCLUDED...
tree() {
	rm -rf src
	mkdir -p "src/$1"
	printf '#include %s\n' '<stdio.h>' "${@:2}" >"src/$1/file.c"
}

# forbids FOLDER INCLUDED
forbids() {
	tree "$@"
	exits 1 "${check[@]}"
	mentions out "$1/file.c:2: "
}

test_a_folder_may_include_itself_and_what_lies_below() {
	tree device/cm/host '"device/cm/id.h"' '"device/core/mad.h"' '"device/core/node.h"' '"base/util.h"'
	prints '' "${check[@]}"
	tree cli '<adverb/copy.h>' '<adverb/engine.h>' '"perf/test.h"' '"base/util.h"'
	prints '' "${check[@]}"
}

test_no_include_leads_upwards() {
	forbids device/core '"device/verbs/qp.h"'
	holds out 'device/core/file.c:2: device/core may not include device/verbs/qp.h'
	forbids device/view '"device/abi/exports.def"'
	forbids engine '<adverb/endpoint.h>'
	forbids base '"engine/qp.h"'
}

test_no_include_leads_sideways() {
	forbids device/shm '"device/roce/port.h"'
	forbids device/inspect '<device/cm/id.h>'
	forbids endpoint '<adverb/checkpoint.h>'
}

test_the_device_and_the_library_share_only_base() {
	forbids cli '"device/core/node.h"'
	forbids device/abi '"engine/qp.h"'
	forbids device/abi '<adverb/engine.h>'
}

test_a_relative_path_is_no_way_round() {
	forbids device/core '"../verbs/qp.h"'
}

test_a_new_folder_needs_a_place_in_the_table() {
	tree device/novel
	exits 1 "${check[@]}"
	mentions out 'device/novel is not in the table'
}

run_tests
