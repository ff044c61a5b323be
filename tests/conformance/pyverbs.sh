#!/usr/bin/env bash
# rdma-core's own tests have no failure. On RoCE, all pass that pass on the kernel's Soft-RoCE.
#
# Both ends of each test are on one host, so `apart` sends its packets by UDP there.
here=$(realpath "$(dirname "$0")")
PAIR_SECONDS=${PAIR_SECONDS:-600}
source "$here/../shell/client.sh"

# Debian's bindings will not load with another release of libibverbs, for want of the private
# version of one function, which the device provides itself. In this copy that version is optional.
copy_bindings() {
	local library section entry

	cp -r /usr/lib/python3/dist-packages/pyverbs .
	library=$(echo pyverbs/device.*.so)
	read -r section entry < <(readelf --version-info "$library" |
		awk '/Offset:/ { section = $4 } /Name: IBVERBS_PRIVATE/ { print section, $1 }')
	printf '\2' | dd "of=$library" bs=1 seek=$((section + ${entry%:} + 4)) conv=notrunc status=none
	export PYTHONPATH=$scratch
}

/usr/bin/python3 -c 'import pyverbs.device' 2>/dev/null || copy_bindings
device=${CLIENT_HOST:+adv_near}
[[ $client_device != adv_far ]] || export ADVERB_LINK=wire
cp -r /usr/share/doc/rdma-core/tests tests
gunzip tests/*.gz
chmod -R a+rX .

pair_start client "${run[@]}" /usr/bin/python3 tests/run_tests.py -v --dev "${device:-adv0}"
pair_wait client $!
expect client '^OK'

# A test's name and its outcome may be lines apart.
awk '/^test_[a-z0-9_]+ \(tests\./ { name = substr($2, 2, length($2) - 2) }
	/(^|\.\.\. )ok$/ { print name }' client | sort -u >passed
if [[ $device ]] && sort "$here/soft-roce-passes.txt" | comm -23 - passed | grep .; then
	fail "those pass on Soft-RoCE, and were skipped here"
fi
echo "RESULT: $(wc -l <passed) pass"
