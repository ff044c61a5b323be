#!/usr/bin/env bash
# The table's arithmetic and verdicts, on samples whose answers are worked out here.
set -euo pipefail
here=$(dirname "$0")

samples() {
	local value

	for value in "${@:3}"; do
		printf 'sample\t%s\t%s\t%s\n' "$1" "$2" "$value"
	done
}

input() {
	local size

	# The lower median is the peer, although the other wins one round. The ratios are 2, 1 and 3:
	# their median misses the target, where the ratio of the medians, 1.5, would meet it.
	printf 'timed\tlat\tus\t<=\t1.5\n'
	samples lat adverb 2 3 6
	samples lat slow 0.5 9 9
	samples lat fast 1 3 2
	# The higher median is the peer; 10 sorts after 9; an even count takes the middle two.
	printf 'timed\tbw\tGB/s\t>=\t1.0\n'
	samples bw adverb 9 10 100 8
	samples bw fast 9 10 10 8
	samples bw slow 1 1 1 1
	# Agreement can be missed in either direction.
	printf 'timed\t%s\tus\t1+-\t0.1\n' near apart
	samples near adverb 1.05
	samples near peer 1
	samples apart adverb 0.8
	samples apart peer 1
	printf 'counted\tunder\tKiB\t<\t4\n'
	samples under adverb 4
	printf 'counted\tat_most\tfds\t<=\t0\n'
	samples at_most adverb 0
	# A baseline's figure takes the place of the target.
	printf 'timed\tolder\tus\t<=\t2.5\n'
	samples older adverb 3
	samples older baseline 2
	printf 'counted\tas_before\tKiB\t<\t1\n'
	samples as_before adverb 2
	samples as_before baseline 2
	# The last is the slowest, but only the second lies below both its neighbours.
	for size in 4k:10 8k:6 16k:8 32k:2; do
		printf 'timed\tsize_%s\tGB/s\t>=\tnone\n' "${size%:*}"
		samples "size_${size%:*}" adverb "${size#*:}"
		samples "size_${size%:*}" peer 2
	done
}

diff <(input | awk -f "$here/samples.awk" -f "$here/report.awk" | tr -s ' ') - <<'EOF'
ROW UNIT ADVERB REFERENCE RATIO RANGE TARGET RESULT AGAINST
lat us 3.000 2.000 2.000 1.00-3.00 <= 1.5 missed fast
bw GB/s 9.500 9.500 1.000 1.00-10.00 >= 1.0 met fast
near us 1.050 1.000 1.050 1.05-1.05 1+- 0.1 met peer
apart us 0.800 1.000 0.800 0.80-0.80 1+- 0.1 missed peer
older us 3.000 2.000 1.500 1.50-1.50 <= 1.0 missed baseline
size_4k GB/s 10.000 2.000 5.000 5.00-5.00 none - peer
size_8k GB/s 6.000 2.000 3.000 3.00-3.00 none - peer
size_16k GB/s 8.000 2.000 4.000 4.00-4.00 none - peer
size_32k GB/s 2.000 2.000 1.000 1.00-1.00 none - peer

ROW UNIT ADVERB TARGET RESULT
under KiB 4 < 4 missed
at_most fds 0 <= 0 met
as_before KiB 2 <= 2 met

The deepest dip: size_8k has 0.75 of the rate of its slower neighbour.
EOF

# The scale ends at 10, which is the top of the plot.
input | awk -f "$here/samples.awk" -f "$here/plot.awk" |
	grep -F 'points="122,36 268,130 412,83 558,223"'
