# The device's own sources, with a simulated network and host in place of the real ones.
set(device ${PROJECT_SOURCE_DIR}/src/device)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${device}/core/*.c ${device}/inspect/*.c ${device}/verbs/*.c
     ${device}/roce/*.c ${device}/runtime/*.c ${device}/shm/*.c ${device}/tcp/*.c)
list(FILTER sources EXCLUDE REGEX "/(progress|udp_[a-z]*|port|steering|interfaces)\\.c$")
file(GLOB simulation CONFIGURE_DEPENDS sim/*.c)
add_library(roce-simulation STATIC ${sources} ${simulation})
target_include_directories(roce-simulation PUBLIC . ${IBVERBS_INCLUDE_DIRS})
target_link_libraries(roce-simulation PUBLIC adverb-base PkgConfig::ISAL ${IBERTY_LIBRARY} Threads::Threads)
target_link_options(roce-simulation PUBLIC -Wl,--wrap=shm_start,--wrap=getrandom)

foreach(name crc reorder sim_delivery sim_efficiency sim_contradiction)
  add_executable(roce-${name} ${name}.c)
  target_link_libraries(roce-${name} PRIVATE roce-simulation PkgConfig::CMOCKA)
  add_test(NAME roce.${name} COMMAND roce-${name})
  set_tests_properties(roce.${name} PROPERTIES LABELS roce)
endforeach()
set_property(TEST roce.sim_efficiency APPEND PROPERTY LABELS no-sanitizer)

add_test(NAME roce.sim_delivery.soak COMMAND roce-sim_delivery random 1000000 CONFIGURATIONS soak)
set_tests_properties(roce.sim_delivery.soak PROPERTIES LABELS "roce;soak" TIMEOUT 3600)

# The device's own suite by UDP. CI takes the topics in which the links differ most, and repeats a
# part over IPv6 at the smaller MTU.
set(suite ${within} env ADVERB_LINK=wire LSAN_OPTIONS=detect_leaks=0
    $<TARGET_FILE:device-tests>)
set(part wire/* packet_faults/* remote_errors/*RC datagram/* window/* multicast/* pages/*
    property/*/RC absent_peer/*named*)
if(NOT ADVERB_SANITIZE)
  list(APPEND part property/* "@(send|rdma|atomic|rnr|srq|xrc|receive_errors)/*RC")
endif()
add_hosted_test(roce.device "roce;device" COMMAND ${suite} --device adv_lo ${part})
set_tests_properties(roce.device PROPERTIES TIMEOUT 600)
add_hosted_test(roce.device.ipv6 "roce;device;no-sanitizer" COMMAND ${suite} --device adv_near --gid 1
                property/*/RC datagram/* wire/*traffic_class*)
foreach(way "adv_lo 0 plain" "adv_near 0 extended" "adv_near 1 one-core")
  separate_arguments(way)
  list(POP_FRONT way name gid mode)
  add_hosted_test(soak.roce.device.${mode} soak CONFIGURATIONS soak
                  COMMAND ${suite} --device ${name} --gid ${gid} --mode ${mode} --seed random)
  set_tests_properties(soak.roce.device.${mode} PROPERTIES TIMEOUT 900)
endforeach()

add_executable(roce-interfaces interfaces.c)
adverb_link_device(roce-interfaces PkgConfig::CMOCKA)
add_hosted_test(roce.interfaces roce COMMAND ${within} $<TARGET_FILE:roce-interfaces>)

# The rest runs other people's programs, into which a sanitized device cannot be preloaded.
if(ADVERB_SANITIZE)
  return()
endif()

add_hosted_test(roce.capture roce COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/capture.sh)

# add_apart_test(ci|soak SCRIPT ARGUMENT...): the soak has both MTUs, and CI takes them in turn.
set(ci_mtu 1500)
function(add_apart_test suite script)
  string(JOIN "_" name ${ARGN})
  string(REPLACE "_-" "-" name "${name}")
  set(command ${CMAKE_CURRENT_SOURCE_DIR}/clients.sh)
  foreach(mtu 1500 9000)
    add_hosted_test(soak.roce.${mtu}_${name} soak CONFIGURATIONS soak
                    COMMAND ${command} ${mtu} ${script} ${ARGN})
    set_tests_properties(soak.roce.${mtu}_${name} PROPERTIES PROCESSORS 2)
  endforeach()
  if(suite STREQUAL "ci")
    add_hosted_test(roce.${ci_mtu}_${name} "roce;programs"
                    COMMAND ${command} ${ci_mtu} ${script} ${ARGN})
    set_tests_properties(roce.${ci_mtu}_${name} PROPERTIES PROCESSORS 2)
    math(EXPR ci_mtu "1500 + 9000 - ${ci_mtu}")
    set(ci_mtu ${ci_mtu} PARENT_SCOPE)
  endif()
endfunction()

foreach(transport rc uc ud srq xsrq)
  # In the last, -c counts clients; the others check what they receive.
  set(options -g 0 -c)
  if(transport STREQUAL "xsrq")
    set(options -g 0)
  elseif(transport STREQUAL "ud")
    list(APPEND options -s 1000)
  endif()
  add_apart_test(ci pingpong ibv_${transport}_pingpong ${options})
  add_apart_test(soak pingpong ibv_${transport}_pingpong ${options} -e)
endforeach()

foreach(verb send write read atomic)
  foreach(measure lat bw)
    add_apart_test(soak perftest ib_${verb}_${measure} 200)
    add_apart_test(soak perftest ib_${verb}_${measure} 200 -c XRC)
  endforeach()
  add_apart_test(soak perftest ib_${verb}_bw 200 -b)
  add_apart_test(soak perftest ib_${verb}_bw 200 -q 64)
endforeach()
foreach(verb send write read)
  add_apart_test(soak perftest ib_${verb}_bw 20 -a)
endforeach()
# UC and UD have no window, and perftest hangs at a lost packet, so these stay small.
foreach(measure lat bw)
  add_apart_test(soak perftest ib_send_${measure} 100 -c UD -s 512)
  add_apart_test(soak perftest ib_send_${measure} 100 -c UC -s 512)
  add_apart_test(soak perftest ib_write_${measure} 100 -c UC -s 512)
endforeach()

add_apart_test(ci perftest ib_send_bw 200 -s 8)
add_apart_test(ci ucx tag_lat 100)
add_apart_test(soak ucx tag_bw 100000)
add_apart_test(soak ucx tag_bw 1000 -s 1048576)
