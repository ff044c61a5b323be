# The reliable endpoint: its protocol in simulation, and the whole of it on the device.

function(add_endpoint_test name labels)
  add_test(NAME endpoint.${name} ${ARGN})
  string(MD5 tree ${PROJECT_BINARY_DIR})
  string(SUBSTRING ${tree} 0 8 tree)
  set_tests_properties(endpoint.${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77 ENVIRONMENT
      "ADVERB_DEVICES=software;ADVERB_FABRIC=${tree}-ep-${name};ADVERB_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

file(GLOB protocol CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/endpoint/protocol/*.c)
add_library(endpoint-network STATIC network.c workload.c ${protocol}
            ${PROJECT_SOURCE_DIR}/src/engine/error.c)
target_include_directories(endpoint-network PUBLIC . ${IBVERBS_INCLUDE_DIRS})
add_executable(endpoint-simulation simulation.c)
target_link_libraries(endpoint-simulation PRIVATE endpoint-network PkgConfig::CMOCKA)
if(ADVERB_SANITIZE)
  set(shorter 1 4 a_thousand*)
endif()
add_endpoint_test(simulation endpoint COMMAND endpoint-simulation ${shorter})
add_endpoint_test(simulation_soak soak CONFIGURATIONS soak COMMAND endpoint-simulation random 1000)

add_library(endpoint-rig STATIC rig.c)
target_link_libraries(endpoint-rig PUBLIC PkgConfig::CMOCKA)
set(wire ${within} env ADVERB_DEVICES=adv_near ADVERB_LINK=wire)
foreach(name messages memory waiting)
  set(program $<TARGET_FILE:endpoint-${name}>)
  set(labels endpoint)
  if(name STREQUAL waiting)
    list(APPEND labels threads)
  endif()
  add_executable(endpoint-${name} ${name}.c)
  adverb_link_device(endpoint-${name} endpoint-rig adverb Threads::Threads)
  add_endpoint_test(${name} "${labels}" COMMAND ${program})
  add_endpoint_test(${name}_no_lanes endpoint COMMAND ${program} no-lanes)
  add_endpoint_test(${name}_minimal "endpoint;no-sanitizer"
                    COMMAND env ADVERB_PROFILE=minimal ${program})
  foreach(lanes lanes no-lanes)
    add_endpoint_test(${name}_lossy_${lanes} soak CONFIGURATIONS soak COMMAND ${wire}
                      ADVERB_FAULT=drop=2%,duplicate=2%,reorder=5% ${program} ${lanes})
  endforeach()
endforeach()

add_executable(endpoint-faults faults.c)
adverb_link_device(endpoint-faults adverb)
add_endpoint_test(commands "endpoint;no-sanitizer" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands.sh)
