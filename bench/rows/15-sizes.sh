# shellcheck shell=bash
# SENDs of each size, 1.5 GiB of them.

for ((kib = 4; kib <= 8192; kib *= 2)); do
	name=${kib}k
	((kib < 1024)) || name=$((kib / 1024))m
	load="$((kib * 1024)) $((1536 * 1024 / kib))"
	timed "size_$name" GB/s '>=' 1.1 "perftest_bandwidth GB/s ib_send_bw $load" \
		'tag_bw' "ucx GB/s tag_bw $load"
done
