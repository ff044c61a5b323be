# shellcheck shell=bash
# Runs the script that sources it again, in the emulated machine, unless it is there already.
if [[ ! ${ADVERB_TEST_GUEST:-} ]]; then
	script=$(realpath "$0") build=$(realpath "${ADVERB_BUILD:?must name the build directory}")
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	cd "$scratch" &&
		"${script%/*}/rxe-vm.sh" --timeout 900 env ADVERB_BUILD="$build" ADVERB_TEST_GUEST=yes "$script"
	exit
fi
export PATH=$PATH:/usr/sbin:/sbin ADVERB_TIMEOUT_SCALE=50
