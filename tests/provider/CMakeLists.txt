# Debian's libfabric and Open MPI, on the provider alone. They cannot load a sanitized library.
if(ADVERB_SANITIZE)
  return()
endif()

function(add_provider_test name labels)
  add_test(NAME provider.${name} ${ARGN})
  set_tests_properties(provider.${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77
                       ENVIRONMENT "ADVERB_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

pkg_check_modules(OPENMPI REQUIRED IMPORTED_TARGET ompi-c)
add_executable(provider-mpi mpi.c)
add_executable(example-halo ${PROJECT_SOURCE_DIR}/examples/halo.c)
target_link_libraries(provider-mpi PRIVATE PkgConfig::OPENMPI)
target_link_libraries(example-halo PRIVATE PkgConfig::OPENMPI)

add_executable(provider-calls calls.c)
target_link_libraries(provider-calls PRIVATE PkgConfig::FABRIC PkgConfig::CMOCKA)
add_provider_test(calls endpoint COMMAND ${within} $<TARGET_FILE:adverb-cli> run --
                  $<TARGET_FILE:provider-calls>)

set(pingpong ${CMAKE_CURRENT_SOURCE_DIR}/pingpong.sh)
set(mpi ${CMAKE_CURRENT_SOURCE_DIR}/mpi.sh)
set(checks $<TARGET_FILE:provider-mpi>)
set(no_lanes env FI_ADVERB_LANES=0)
add_provider_test(pingpong programs COMMAND ${pingpong} -m tagged -I 2)
add_provider_test(halo programs COMMAND ${mpi} messages 1 3 $<TARGET_FILE:example-halo>)
add_provider_test(mpi_buffering programs COMMAND ${mpi} messages 1 2 ${checks} flood exchange)
add_provider_test(mpi_messages_lossy programs
                  COMMAND env ADVERB_FAULT=drop=5% ${mpi} messages 4 8 ${checks})
add_provider_test(mpi_messages_tcp programs COMMAND env MPI_DEVICE=adv0 ${mpi} messages 2 4 ${checks})
add_provider_test(mpi_rma programs COMMAND ${no_lanes} ${mpi} rma 4 8 ${checks})

foreach(lanes 0 1)
  set(soak soak CONFIGURATIONS soak COMMAND env FI_ADVERB_LANES=${lanes})
  foreach(mode msg tagged)
    add_provider_test(pingpong_${mode}_lanes${lanes} ${soak} ${pingpong} -m ${mode} -I 3 -S all)
  endforeach()
  foreach(setup messages rma)
    add_provider_test(netpipe_${setup}_lanes${lanes} ${soak} ${mpi} ${setup} 2 2 netpipe)
    foreach(drop 0 5)
      add_provider_test(mpi_${setup}_lanes${lanes}_drop${drop} ${soak} ADVERB_FAULT=drop=${drop}%
                        ${mpi} ${setup} 4 8 ${checks})
    endforeach()
  endforeach()
endforeach()
