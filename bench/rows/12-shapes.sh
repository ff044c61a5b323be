# shellcheck shell=bash
# The shapes of traffic that real programs have, each against plain SENDs in the same loop.

latency='shape ping_pong send 8' rate='shape stream send 8'

timed shape_send_lat us '<=' none "$latency" 'ib_send_lat' 'perftest_latency ib_send_lat 8 500000'
for variant in srq extended; do
	timed "shape_${variant}_lat" us '<=' 1.3 "$latency $variant" 'SEND' "$latency"
done
timed shape_events_lat us '<=' 0.3 "$latency events" 'wake' 'limits wake'
timed shape_write_imm_lat us '<=' 1.3 'shape ping_pong write_imm 8' 'SEND' "$latency"
timed shape_send_lat_1k us '<=' none 'shape ping_pong send 1024' 'SEND' "$latency"
for operation in read atomic; do
	timed "shape_${operation}_lat" us '<=' 2.5 "shape round_trip $operation 8" 'SEND' "$latency"
done

timed shape_send_rate M/s '>=' none "$rate" 'ib_send_bw' 'perftest_bandwidth M/s ib_send_bw 8 10000000'
for variant in srq extended; do
	timed "shape_${variant}_rate" M/s '>=' 0.7 "$rate $variant" 'SEND' "$rate"
done
for operation in write write_imm; do
	timed "shape_${operation}_rate" M/s '>=' 0.7 "shape stream $operation 8" 'SEND' "$rate"
done
timed shape_read_rate M/s '>=' 0.5 'shape stream read 8' 'SEND' "$rate"

for size in :8 _64k:65536; do
	processes="shape processes send ${size#*:}"
	timed "shape_processes${size%:*}" M/s '>=' none "$processes" \
		'one stream between two' "shape stream send ${size#*:}"
	timed "shape_threads${size%:*}" M/s '>=' 0.85 "shape threads send ${size#*:}" \
		'two processes' "$processes"
done
