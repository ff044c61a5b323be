#!/usr/bin/env bash
# usage: at.sh PLACE COMMAND...
# Runs a script that uses tests/shell/client.sh on hosts of its own.
#
# PLACE is `adv0`, `local` for a RoCE device within one host, or `apart` for two hosts.
source "$(dirname "$0")/../shell/hosts.sh"

make_hosts 9000
case $1 in
adv0) ;;
local) export CLIENT_HOST=env CLIENT_DEVICE=adv_near ;;
apart) export CLIENT_HOST=${far[*]} ;;
*) echo "no such place: $1" >&2 && exit 2 ;;
esac
"${@:2}"
