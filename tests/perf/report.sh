#!/usr/bin/env bash
# `adverb report`, on the committed samples of each version of the results' format.
source "$(dirname "$0")/../shell/frame.sh"

sample=$root/tests/perf/results-v1.json cluster=$root/tests/perf/results-v2.json

# vary FILTER: the sample, changed, in the file b.json.
vary() {
	jq "$1" "$sample" >b.json
}

test_the_sample_opens_and_gives_a_page_that_needs_nothing_else() {
	local title

	prints '' "$adverb" report -o page.html "$sample"
	for title in Bandwidth 'Mean latency' 'Latency distribution' 'Message rate' 'All figures'; do
		mentions page.html "<h2>$title</h2>"
	done
	mentions page.html 'Software device'
	mentions page.html '<td>rc_bw<td>64 KiB<td>'
	mentions page.html 'failed: client and server: the kernel has no SDP'
	(($(grep -c '<polyline' page.html) == 3)) || fail "$(<page.html)"
	! grep -iE '<script|src=|href=|url\(|\b(nan|inf)\b' page.html || fail "not self-contained, or not finite"
}

test_todays_results_have_every_key_of_the_sample() {
	# shellcheck disable=SC2016 # jq's variable
	local keys='[.[] | .test as $test | paths | map(strings) | [$test] + . | join(".")] | unique | .[]'

	exits 1 "$adverb" perf --json -to 30 -t 0.01 --repeat 2 conf rc_lat rc_bw ud_bw rc_fetch_add_mr sdp_bw
	jq -r "$keys" out >today
	jq -r "$keys" "$sample" | comm -23 - today >lost
	holds lost ''
	mv out today.json
	exits 0 "$adverb" report "$sample" today.json
	mentions out "<g class='r1 d0'>"
}

test_fail_below_judges_each_figure_in_its_own_direction() {
	local check=("$adverb" report -o page.html --fail-below 10% "$sample" b.json)

	vary '(.[].bytes_per_second | numbers) *= 0.91 | (.[].latency_us | numbers) *= 0.5'
	prints '' "${check[@]}"
	mentions page.html '9.0% worse'
	mentions page.html '50.0% better'
	vary '(.[] | select(.test == "ud_bw")).bytes_per_second *= 0.89'
	refuses 1 'ud_bw at 2048 bytes is 11.0% worse' "${check[@]}"
	mentions page.html '<td class=bad>11.0% worse'
	vary '(.[] | select(.test == "rc_lat" and .msg_size == 1)).latency_us *= 1.2'
	refuses 1 'rc_lat at 1 bytes is 20.0% worse' "${check[@]}"
	vary 'map(select(.test != "ud_bw"))'
	refuses 1 'ud_bw at 2048 bytes is missing' "${check[@]}"
	vary '(.[] | select(.test == "ud_bw")).error = "server: no"'
	refuses 1 'ud_bw at 2048 bytes has no figure' "${check[@]}"
}

test_results_that_differ_in_a_parameter_get_curves_of_their_own() {
	vary '. + map(select(.test == "rc_bw") | .client.parameters.qps = 4) + .'
	exits 0 "$adverb" report b.json
	mentions out '<figcaption>rc_bw qps=1<'
	mentions out '<figcaption>rc_bw qps=4<'
	(($(grep -c '<tr><td>rc_lat<' out) == 2)) || fail "$(<out)"
}

test_hosts_and_devices_are_never_merged() {
	local trait

	for trait in server.node client.node client.device server.port server.gid server.parameters.depth; do
		jq "[(1, 2, 3) as \$n | map(select(.test == \"ud_bw\"))[] | .$trait = \"x\(\$n)\"]" "$sample" >a.json
		jq '.[1].bytes_per_second /= 1000' a.json >b.json
		refuses 1 '=x2 at 2048 bytes is 99.9% worse' "$adverb" report -o page.html --fail-below 10% a.json b.json
		(($(grep -c '<tr><td>ud_bw ' page.html) == 3)) || fail "$(<page.html)"
	done
	jq '.[:1]' a.json >b.json
	prints '' "$adverb" report -o page.html --fail-below 10% b.json a.json
}

test_the_gate_compares_like_with_like() {
	local check=("$adverb" report -opage.html --fail-below '10 %' "$sample" b.json)
	local datagrams='(.[] | select(.test == "ud_bw"))'

	vary "$datagrams.server.node = \"node2\""
	refuses 1 'it has server node2, not node1; --compare-unlike' "${check[@]}"
	prints '' "${check[@]}" --compare-unlike
	vary "$datagrams.client.device = \"mlx5_0\""
	refuses 1 'it has device mlx5_0, not adv0' "${check[@]}"
	vary "$datagrams.client.parameters.qps = 4"
	refuses 1 'it has qps 4, not 1' "${check[@]}"
	vary '(.[] | .client.node, .server.node) = "runner-77"'
	prints '' "${check[@]}"
}

test_it_takes_any_number_of_files() {
	local number

	for number in {1..40}; do
		cp "$sample" "$number.json"
	done
	vary '(.[] | select(.test == "ud_bw")).bytes_per_second /= 2'
	refuses 1 'b.json: ud_bw' "$adverb" report -o page.html --fail-below 1% {1..40}.json b.json
	(($(grep -c '<tr><td>ud_bw<' page.html) == 41)) || fail "$(<page.html)"
}

test_a_cluster_gets_a_heat_map_and_a_gate_for_each_link() {
	local check=("$adverb" report -o page.html --fail-below 10% "$cluster" b.json)

	cp "$cluster" b.json
	prints '' "${check[@]}"
	mentions page.html '<li class=bad>host node3 is slow'
	mentions page.html '<title>node2 → node6: '
	jq '.[0].links |= reverse | (.[0].links[] | select(.from == "node4" and .to == "node1")).bytes_per_second /= 2' \
		"$cluster" >b.json
	refuses 1 'rc_bw from node4 to node1 on adv_eth0:1 at 24000 bytes is 50.0% worse' "${check[@]}"
	jq '.[0].hosts[0].device = "mlx5_0:1"' "$cluster" >b.json
	exits 1 "${check[@]}"
	(($(grep -c 'node1 .* is missing' err) == 12)) || fail "$(<err)"
	jq '.[0].links[0].to = "stranger"' "$cluster" >b.json
	refuses 1 'result 1 has a link twice, or one that joins no two of its hosts' "$adverb" report b.json
	sed 's/node3/<img>/g' "$cluster" >b.json
	exits 0 "$adverb" report b.json
	! grep '<img' out || fail "markup got through"
}

test_texts_stay_text() {
	local name=$'<img>\'\xff.json'

	vary '(.. | strings) += "\u0027\"><img>\u001b\u009b"'
	mv b.json "$name"
	exits 1 "$adverb" report --fail-below 0 "$name" "$sample"
	mentions out '&#39;&#34;&#62;&#60;img&#62;\x1b\xc2\x9b'
	! grep -a '<img' out || fail "markup got through"
	! grep -a -e $'\e' -e $'\xc2\x9b' out err || fail "a control character got through"
}

test_a_file_that_was_saved_on_windows_opens() {
	sed -e $'1s/^/\xef\xbb\xbf/' -e $'s/$/\r/' "$sample" >b.json
	prints '' "$adverb" report -o page.html --fail-below 0% "$sample" b.json
	iconv -f UTF-8 -t UTF-16 "$sample" >b.json
	refuses 1 'not as UTF-16' "$adverb" report b.json
}

test_bad_input_names_cause_and_cure_and_loses_nothing() {
	echo before >page.html
	head -c 500 "$sample" >b.json
	refuses 1 'b.json, line ' "$adverb" report -o page.html b.json
	holds page.html before
	vary '.[1].version = 3'
	refuses 1 'result 2 has a version that this adverb does not know' "$adverb" report b.json
	vary '.[1].latency_us = "fast"'
	refuses 1 'not a plausible number' "$adverb" report b.json
	vary '{}'
	refuses 1 'holds no measurement' "$adverb" report b.json
	refuses 1 'cannot read nonesuch' "$adverb" report nonesuch
	refuses 1 'is not UTF-8 text' "$adverb" report /dev/zero
	refuses 1 'cannot write /dev/full' "$adverb" report -o /dev/full "$sample"
	vary .
	refuses 2 'b.json holds JSON' "$adverb" report -o b.json "$sample"
	refuses 2 'name the files' "$adverb" report
	refuses 2 'needs a second file' "$adverb" report --fail-below 5% b.json
	refuses 2 'must be 0% to 100%' "$adverb" report --fail-below some b.json b.json
}

run_tests
