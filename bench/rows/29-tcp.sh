# shellcheck shell=bash
# The TCP link between two hosts.

timed tcp_lat us '<=' 1.15 'on_path 9000 apart perftest_latency ib_send_lat 8 30000' \
	'bare TCP' 'on_path 9000 udp tcp 8'
timed tcp_datagram_lat us '<=' none 'on_path 9000 apart datagram_latency' 'bare TCP' 'on_path 9000 udp tcp 8'
timed tcp_rate M/s '>=' 10 'on_path 9000 apart perftest_bandwidth M/s ib_send_bw 8 1000000' \
	'tag_bw, TCP' 'on_path 9000 apart ucx M/s tag_bw 8 50000'
for row in write,9000 read,9000 send,9000 write,1500 write,1500,no-uso; do
	timed "tcp_${row//[,-]/_}" GB/s '>=' 1.05 \
		"on_path ${row#*,} apart perftest_bandwidth GB/s ib_${row%%,*}_bw 1048576 4000" \
		'iperf3' "on_path ${row#*,} tcp_stream"
done
timed tcp_incast GB/s '>=' 0.8 'on_path 9000 incast rate 8' 'one sender' 'on_path 9000 incast rate 1'
