# shellcheck shell=bash
# The software device on one host.

timed send_lat us '<=' 1.0 'perftest_latency ib_send_lat 8 500000' \
	'tag_lat' 'ucx us tag_lat 8 1000000'
timed send_rate M/s '>=' 1.3 'perftest_bandwidth M/s ib_send_bw 8 10000000' \
	'tag_bw' 'ucx M/s tag_bw 8 10000000'
timed send_bw GB/s '>=' 1.5 'perftest_bandwidth GB/s ib_send_bw 1048576 5000' \
	'tag_bw' 'ucx GB/s tag_bw 1048576 5000'
for verb in write read; do
	timed "${verb}_bw" GB/s '>=' 1.0 "perftest_bandwidth GB/s ib_${verb}_bw 1048576 5000" \
		'tag_bw' 'ucx GB/s tag_bw 1048576 5000'
done
timed mapped_bw GB/s '>=' 0.8 'adverb_bandwidth rc_rdma_write_bw 1048576' \
	'copy_mapped_1m' 'limits copy_mapped_1m'
timed write_lat us '<=' 1.3 'perftest_latency ib_write_lat 8 200000' \
	'cross_memory_8 + cache_line' 'limits cross_memory_8 cache_line'
timed many_qps_lat us '<=' 1.1 'scale latency_us queue_pairs 10000' \
	'one QP' 'scale latency_us queue_pairs 1'
timed crowd M/s '>=' 0.5 'scale millions crowd 4' 'two processes' 'scale millions crowd 2'

counted many_qps_memory 'KiB a QP' '<' 4 'scale kib_each queue_pairs 10000'
counted many_qps_fds 'more descriptors' '<=' 0 'scale more_descriptors queue_pairs 10000'
counted idle_wakeups 'in 2 s' '<=' 0 'scale wakeups idle 2'
counted all_to_all_fds 'descriptors' '<=' 1024 'scale descriptors all_to_all 64'
counted all_to_all_memory 'MiB a process' '<=' 32 'scale mib all_to_all 64'
