#!/usr/bin/env bash
# usage: within.sh COMMAND...
# Runs a test on a host of its own, which has the addresses that tests/cm/rig.h names.
source "$(dirname "$0")/hosts.sh"

make_hosts 1500
ADVERB_DEVICES=software "$@"
