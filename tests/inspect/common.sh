# shellcheck shell=bash
# The frame, with nothing inspected unless a test asks.
source "$(dirname "$0")/../shell/frame.sh"
# shellcheck disable=SC2034 # for the scripts that source this one
here=$root/tests/inspect
unset MISTAKE ADVERB_CHECK ADVERB_CHECK_LOG ADVERB_SUPPRESS{,_FILE} ADVERB_ERROR_EXITCODE ADVERB_TRACE
# A program with a mistake leaks.
export LSAN_OPTIONS=detect_leaks=0
