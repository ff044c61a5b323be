# The device's own suite by TCP. CI takes the topics in which the links differ most.
set(suite env ADVERB_DEVICES=software ADVERB_LINK=tcp LSAN_OPTIONS=detect_leaks=0
    $<TARGET_FILE:device-tests>)
set(part tcp/* packet_faults/* remote_errors/*RC datagram/* property/*/RC revocation/*RC pages/* local_errors/*)
if(NOT ADVERB_SANITIZE)
  list(APPEND part "@(send|rdma|atomic|rnr|srq|xrc|receive_errors|flush|window|absent_peer)/*")
endif()
add_hosted_test(tcp.device "tcp;device" COMMAND ${suite} ${part})
set_tests_properties(tcp.device PROPERTIES TIMEOUT 600)
foreach(mode plain extended one-core one-process)
  add_hosted_test(soak.tcp.device.${mode} soak CONFIGURATIONS soak
                  COMMAND ${suite} --mode ${mode} --seed random)
  set_tests_properties(soak.tcp.device.${mode} PROPERTIES TIMEOUT 900)
endforeach()

# The rest runs other people's programs, into which a sanitized device cannot be preloaded.
if(NOT ADVERB_SANITIZE)
  foreach(case no_flags verbs_provider choice_of_link nat both_behind_nat causes causes_by_wire
          local_link own_interface top)
    add_hosted_test(tcp.${case} "tcp;programs" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/hosts.sh ${case})
  endforeach()
endif()
