# The view of /sys/class/infiniband and /dev/infiniband.

add_executable(view-calls calls.c)
adverb_link_device(view-calls bench-station PkgConfig::CMOCKA)
add_test(NAME view.calls COMMAND view-calls)
set_tests_properties(view.calls PROPERTIES LABELS view ENVIRONMENT ADVERB_DEVICES=adv0)

# A sanitized device cannot be preloaded into the system's programs.
if(NOT ADVERB_SANITIZE)
  add_fabric_test(view.tools view COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools.sh)
endif()
