#!/usr/bin/env bash
# NetPIPE's integrity check passes on Open MPI, with nothing but UCX's verbs transports under it.
source "$(dirname "$0")/../shell/client.sh"

mkdir -m 777 work
export HOME=$scratch/work TMPDIR=$scratch/work UCX_TLS=rc_verbs,ud_verbs UCX_LOG_LEVEL=info
options=(--oversubscribe --bind-to none -np 2 --mca pml ucx --mca btl self
	--mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS -x UCX_LOG_LEVEL)
device=${CLIENT_HOST:+adv_near}

if [[ $client_device == adv_far ]]; then
	# In place of ssh, a shell on the far host runs the command that it reads from a pipe.
	mkfifo -m 666 command
	printf '#!/bin/sh\nshift\necho "$*" >%s\n' "$scratch/command" >agent
	chmod a+rx agent
	mkdir -m 777 work/far
	# shellcheck disable=SC2086 # a command and its arguments
	pair_start server $CLIENT_HOST env ADVERB_DEVICES=adv_far "TMPDIR=$TMPDIR/far" "${run[@]}" sh command
	options+=(--host "192.0.2.1,192.0.2.2" --mca plm_rsh_agent "$scratch/agent" --leave-session-attached)
fi
pair_start client env "ADVERB_DEVICES=${device:-adv0}" "${run[@]}" mpirun "${options[@]}" \
	NPopenmpi -i -n 5 -u 4194304 -o work/results
pair_wait client $!

expect client "rc_verbs/${device:-adv0}:1"
expect client "rc_verbs/$client_device:1"
expect client '3145729 bytes .*Integrity check passed'
if grep -E 'Integrity check failed|UCX +(ERROR|WARN)' client; then
	fail "NetPIPE or UCX complained"
fi
