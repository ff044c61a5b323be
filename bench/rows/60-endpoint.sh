# shellcheck shell=bash
# The reliable endpoint, and libfabric and Open MPI on top of it.

apart='on_path 9000 apart fabric'
large='GB/s 1048576'

timed fabric_lat us '<=' 1.3 'fabric adverb us 8 300000' 'shm' 'fabric shm us 8 300000'
timed tag_lat us '<=' 1.2 'endpoint_latency 8' 'tag_lat' 'ucx us tag_lat 8 300000'
timed fabric_bw GB/s '>=' 1.0 "fabric adverb $large 1500" 'shm' "fabric shm $large 1500"
timed tag_bw GB/s '>=' 1.0 'adverb_bandwidth tag_bw 1048576' 'tag_bw' "ucx GB/s tag_bw 1048576 3000"
timed fabric_two_hosts_lat_rxm us '<=' 0.8 "$apart adverb us 8 20000" \
	'tcp;ofi_rxm' "$apart tcp;ofi_rxm us 8 20000"
timed fabric_two_hosts_bw_no_lanes GB/s '>=' 4 "no_lanes $apart adverb $large 400" \
	'udp;ofi_rxd' "$apart udp;ofi_rxd $large 40"
timed fabric_two_hosts_bw_rxm GB/s '>=' 1.0 "$apart adverb $large 400" \
	'tcp;ofi_rxm' "$apart tcp;ofi_rxm $large 400"
timed match_posted ns '<=' 2 'endpoint_cost posted 10000' 'one tag' 'endpoint_cost posted 1'
timed match_unexpected ns '<=' 2 'endpoint_cost unexpected 10000' 'one tag' 'endpoint_cost unexpected 1'

counted idle_peers 'bytes each' '<=' 256 'endpoint_cost peers 100000'

for bytes in 8 1024 16384 131072 1048576; do
	load="$bytes $((20000000 / (bytes + 4000) + 50))"
	timed "netpipe_one_host_$bytes" us '<=' 1.3 "netpipe adverb $load" 'shared memory' "netpipe vader $load"
	timed "netpipe_two_hosts_$bytes" us '<=' 1.0 "on_path 9000 apart netpipe adverb $load" \
		'TCP' "on_path 9000 apart netpipe tcp $load"
done
