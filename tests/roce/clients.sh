#!/usr/bin/env bash
# usage: clients.sh MTU SCRIPT ARGUMENT...
# Runs one of the scripts of tests/clients with its server on one host and its client on another.
source "$(dirname "$0")/../shell/hosts.sh"

make_hosts "$1"
ADVERB_LINK=wire CLIENT_HOST=${far[*]} "$(dirname "$0")/../clients/$2.sh" "${@:3}"
