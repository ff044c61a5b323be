#!/usr/bin/env bash
# usage: isolate.sh COMMAND...
# Runs a test in a network namespace of its own, which has loopback and no way out. CMake puts it
# before every test.
#
# Status 77 means that the machine lacks something. With NO_SKIPS set, that is a failure.
set -uo pipefail

enter=(unshare --net) drop=()
if ((EUID)); then
	# Inside, `nobody` would also stand for every user who is not mapped.
	enter+=("--map-user=$((EUID == 65534 ? 1000 : EUID))" "--map-group=$(id -g)" --keep-caps)
	drop=(setpriv --inh-caps=-all --ambient-caps=-all)
fi
if "${enter[@]}" true; then
	# shellcheck disable=SC2016
	"${enter[@]}" bash -c 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"' - "${drop[@]}" "$@"
	status=$?
else
	echo "this machine lacks: the right to make network namespaces"
	status=77
fi
if ((status == 77)) && [[ ${NO_SKIPS:-} ]]; then
	echo "FAILED: the test would be skipped, and NO_SKIPS is set"
	exit 1
fi
exit "$status"
