# shellcheck shell=bash
# One host whose kernel refuses cross-memory calls, against the same where it allows them.

# refused_row NAME UNIT RELATION MEASURE
refused_row() {
	timed "refused_$1" "$2" "$3" none "refused $4" 'allowed' "$4"
}

refused_row send_lat us '<=' 'shape ping_pong send 8'
refused_row write_lat us '<=' 'perftest_latency ib_write_lat 8 20000'
refused_row read_lat us '<=' 'shape round_trip read 8'
refused_row write_rate M/s '>=' 'shape stream write 8'
for verb in send write read; do
	refused_row "${verb}_bw" GB/s '>=' "perftest_bandwidth GB/s ib_${verb}_bw 1048576 5000"
done
