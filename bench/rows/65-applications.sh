# shellcheck shell=bash
# Whole applications beside their usual transports, on one host and between two.

timed lammps 'ms a step' '<=' 1.05 'lammps adverb' 'shared memory' 'lammps vader'
timed lammps_two_hosts 'ms a step' '<=' 1.0 'on_path 9000 apart lammps adverb' \
	'TCP' 'on_path 9000 apart lammps tcp'
for place in '' _two_hosts; do
	path=${place:+on_path 9000 apart}
	timed "qemu_migration$place" GB/s '>=' 1.0 "$path migration rdma" TCP "$path migration tcp"
	timed "fio_4k$place" GB/s '>=' 1.0 "$path fio_stream rdma 4k 64" \
		TCP "$path fio_stream tcp 4k 64"
	timed "fio_1m$place" GB/s '>=' 1.0 "$path fio_stream rdma 1m 4" \
		TCP "$path fio_stream tcp 1m 4"
done
