# shellcheck shell=bash
# Checkpoints and copies. Both sides of each row sync what they write, where there is a disk.

far_copy='on_path 9000 copied memory large_file'

timed cp_memory GB/s '>=' 0.9 'copied memory large_file adverb_near' \
	'cp' 'copied memory large_file local_cp'
timed cp_socat GB/s '>=' 1.0 "$far_copy adverb_far_plain" 'socat' "$far_copy socat_far"
timed cp_rsync GB/s '>=' 1.5 "$far_copy adverb_far_plain" 'rsync daemon' "$far_copy rsync_far"
timed cp_scp GB/s '>=' 2 "$far_copy adverb_far" 'scp' "$far_copy scp_far"
timed cp_rsync_ssh GB/s '>=' 2 "$far_copy adverb_far" 'rsync over ssh' "$far_copy rsync_ssh_far"
timed cp_disk GB/s '>=' 0.9 'copied disk large_file adverb_near' \
	'dd conv=fsync' 'copied disk large_file local_dd'
timed small_writes GB/s '>=' 2.5 'small_writes server' 'write, fsync' 'small_writes local'
timed small_files files/s '>=' 1.0 'copied disk small_files adverb_near' \
	'rsync --fsync' 'copied disk small_files local_rsync'

# The pool of 32 MiB, 16 MiB, and 1 MiB for each client.
counted serve_memory MiB '<=' 49 'on_path 9000 server_peak 1 200'
counted serve_memory_10x MiB '<=' 49 'on_path 9000 server_peak 1 2000'
counted serve_memory_64 MiB '<=' 112 'on_path 9000 server_peak 64 32'
counted second_checkpoint % '<' 3 'on_path 9000 second_checkpoint'

for row in 'mount_writers writers 16 64 4096' 'mount_writer writers 1 2048 1048576' 'mount_reader reader'; do
	timed "${row%% *}" GB/s '>=' 3 "on_path 9000 mounted adverb ${row#* }" \
		'sshfs' "on_path 9000 mounted sshfs ${row#* }"
done
# The pool of 8 MiB twice, since it encrypts; 16 MiB; and 16 KiB for each open file.
counted mount_memory MiB '<=' 32 'on_path 9000 mounted adverb mount_peak 1 200'
counted mount_memory_10x MiB '<=' 32 'on_path 9000 mounted adverb mount_peak 1 2000'
counted mount_memory_256 MiB '<=' 36 'on_path 9000 mounted adverb mount_peak 256 8'
