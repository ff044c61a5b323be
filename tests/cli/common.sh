# shellcheck shell=bash
# The frame, for tests of the settings themselves: none is set.
source "$(dirname "$0")/../shell/frame.sh"
unset ADVERB_DEVICES ADVERB_FABRIC UCX_FENCE_MODE UCX_WARN_UNUSED_ENV_VARS OMPI_MCA_btl
