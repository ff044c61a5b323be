# shellcheck shell=bash
# RoCEv2 between two hosts.

wire_lat='on_path 9000 by_wire apart perftest_latency ib_send_lat 8 30000'
wire_bw='by_wire apart perftest_bandwidth GB/s ib_write_bw 1048576 2000'

timed wire_lat us '<=' 1.2 "$wire_lat" 'udp_latency' 'on_path 9000 udp latency 32'
timed wire_lat_tcp us '<=' 1.0 "$wire_lat" 'tag_lat, TCP' 'on_path 9000 apart ucx us tag_lat 8 20000'
timed wire_rate M/s '>=' 5 'on_path 9000 by_wire apart perftest_bandwidth M/s ib_send_bw 8 1000000' \
	'tag_bw, TCP' 'on_path 9000 apart ucx M/s tag_bw 8 50000'
timed wire_9000 GB/s '>=' 1.0 "on_path 9000 $wire_bw" 'iperf3' 'on_path 9000 tcp_stream'
timed wire_1500 GB/s '>=' 0.7 "on_path 1500 $wire_bw" 'iperf3' 'on_path 1500 tcp_stream'
timed wire_9000_udp GB/s '>=' 0.7 "on_path 9000 $wire_bw" \
	'udp_segmented_4k' 'on_path 9000 udp segmented 4112'
timed wire_1500_udp GB/s '>=' 0.55 "on_path 1500 $wire_bw" \
	'udp_segmented_1k' 'on_path 1500 udp segmented 1040'
timed wire_plain GB/s '>=' none "on_path 9000,plain ${wire_bw% *} 500" \
	'iperf3, both without offload' 'on_path 9000,plain tcp_stream'
timed wire_lossy GB/s '>=' 0.5 "on_path 9000 lossy 1% $wire_bw" 'no loss' "on_path 9000 $wire_bw"
timed incast GB/s '>=' 0.8 'on_path 9000 by_wire incast rate 8' 'one sender' 'on_path 9000 by_wire incast rate 1'

counted incast_share 'of an equal share' '>=' 0.5 'on_path 9000 by_wire incast least_share 8'
