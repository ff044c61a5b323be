# shellcheck shell=bash
# SENDs of each size at which the device chooses its copy method anew, 1.5 GiB of them.

for ((kib = 4; kib <= 8192; kib *= 2)); do
	name=${kib}k
	((kib < 1024)) || name=$((kib / 1024))m
	load="$((kib * 1024)) $((1536 * 1024 / kib))"
	timed "size_$name" GB/s '>=' 1.1 "perftest_bandwidth GB/s ib_send_bw $load" \
		'tag_bw' "ucx GB/s tag_bw $load"
done

# What the timing of the copy methods gains over each of them.
for kib in 16 64; do
	load="perftest_bandwidth GB/s ib_send_bw $((kib * 1024)) $((1536 * 1024 / kib))"
	for method in direct shared ring streamed; do
		timed "copy_${kib}k_$method" GB/s '>=' none "$load" "$method" "pinned_copy $method $load"
	done
done
