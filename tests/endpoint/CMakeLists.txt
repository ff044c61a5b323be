# The reliable endpoint: its protocol in simulation, and the whole of it on the device.

file(GLOB protocol CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/endpoint/protocol/*.c)
add_library(endpoint-network STATIC network.c workload.c ${protocol}
            ${PROJECT_SOURCE_DIR}/src/common/error.c)
target_include_directories(endpoint-network PUBLIC . ${IBVERBS_INCLUDE_DIRS})
target_link_libraries(endpoint-network PUBLIC PkgConfig::ISAL)
add_executable(endpoint-simulation simulation.c)
target_link_libraries(endpoint-simulation PRIVATE endpoint-network PkgConfig::CMOCKA)
if(ADVERB_SANITIZE)
  set(shorter 1 4 a_thousand*)
endif()
add_fabric_test(endpoint.simulation endpoint COMMAND endpoint-simulation ${shorter})
add_fabric_test(endpoint.simulation_soak soak CONFIGURATIONS soak
                COMMAND endpoint-simulation random 1000)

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
  add_fabric_test(endpoint.${name} "${labels}" COMMAND ${program})
  add_fabric_test(endpoint.${name}_no_lanes endpoint COMMAND ${program} no-lanes)
  add_fabric_test(endpoint.${name}_minimal "endpoint;no-sanitizer"
                  COMMAND ${within} env ADVERB_PROFILE=minimal ${program})
  foreach(lanes lanes no-lanes)
    add_fabric_test(endpoint.${name}_lossy_${lanes} soak CONFIGURATIONS soak COMMAND ${wire}
                    ADVERB_FAULT=drop=2%,duplicate=2%,reorder=5% ${program} ${lanes})
  endforeach()
endforeach()

add_executable(endpoint-peers peers.c)
adverb_link_device(endpoint-peers endpoint-rig adverb ${CMAKE_DL_LIBS})
add_hosted_test(endpoint.peers "endpoint;threads"
                COMMAND ${within} env ADVERB_DEVICES=adv_near $<TARGET_FILE:endpoint-peers>)

add_executable(endpoint-faults faults.c)
adverb_link_device(endpoint-faults adverb)
add_fabric_test(endpoint.commands "endpoint;no-sanitizer"
                COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands.sh)
