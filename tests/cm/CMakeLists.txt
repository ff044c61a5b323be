# The connection manager: in simulation, through librdmacm, and under Debian's programs.
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)

# Everything but its host/ folder, on a simulated host. The fuzzer stands on this too.
file(GLOB manager CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/device/cm/*.c)
add_library(cm-simulation OBJECT ${manager} simulation.c simulated_program.c)
target_compile_options(cm-simulation PUBLIC -UNDEBUG)
target_include_directories(cm-simulation PUBLIC ${IBVERBS_INCLUDE_DIRS})

add_executable(cm-protocol protocol.c)
target_link_libraries(cm-protocol PRIVATE cm-simulation PkgConfig::CMOCKA)
add_test(NAME cm.protocol COMMAND cm-protocol)
set_tests_properties(cm.protocol PROPERTIES LABELS cm)

add_library(cm-rig STATIC rig.c)
target_link_libraries(cm-rig PUBLIC PkgConfig::CMOCKA PkgConfig::RDMACM)
foreach(name connecting binding channel processes multicast gids)
  add_executable(cm-${name} ${name}.c)
  adverb_link_device(cm-${name} cm-rig Threads::Threads)
  set(labels cm)
  if(name MATCHES "connecting|channel")
    list(APPEND labels threads)
  endif()
  add_hosted_test(cm.${name} "${labels}" COMMAND ${within} $<TARGET_FILE:cm-${name}>)
endforeach()
add_hosted_test(cm.connecting_by_wire cm
                COMMAND ${within} env ADVERB_LINK=wire $<TARGET_FILE:cm-connecting>)

add_executable(cm-engine engine.c)
adverb_link_device(cm-engine engine-rig adverb ${CMAKE_DL_LIBS})
add_hosted_test(cm.engine "cm;engine" COMMAND ${within} $<TARGET_FILE:cm-engine>)
add_hosted_test(cm.engine_by_wire "cm;engine"
                COMMAND ${within} env ADVERB_LINK=wire $<TARGET_FILE:cm-engine>)
add_hosted_test(cm.example "cm;engine" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/example.sh)

# A sanitized device cannot be preloaded into programs that were built without the sanitizer.
if(ADVERB_SANITIZE)
  return()
endif()

add_library(keep-channel MODULE keep_channel.c)
set_target_properties(keep-channel PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

function(add_program_test suite)
  string(JOIN "_" name ${ARGN})
  string(REPLACE "_-" "-" name "${name}")
  set(command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/programs.sh ${ARGN})
  if(suite STREQUAL "soak")
    set(name soak.cm.${name})
    add_hosted_test(${name} soak CONFIGURATIONS soak ${command})
  else()
    set(name cm.${name})
    add_hosted_test(${name} "cm;programs" ${command})
  endif()
  set_tests_properties(${name} PROPERTIES PROCESSORS 2)
endfunction()

set(programs rping "rping -q" ucmatose "ucmatose -m" udaddy rdma_client rdma_xclient rstream
    "fio write" "fio read" "fio send")
foreach(verb send write read atomic)
  list(APPEND programs ib_${verb}_lat ib_${verb}_bw)
endforeach()
foreach(test rc_bi_bw rc_bw rc_lat rc_rdma_read_bw rc_rdma_read_lat rc_rdma_write_bw
        rc_rdma_write_lat rc_rdma_write_poll_lat rc_compare_swap_mr rc_fetch_add_mr
        ver_rc_compare_swap ver_rc_fetch_add)
  list(APPEND programs "qperf ${test}")
endforeach()

# The soak runs each program in every setting. CI runs each once, taking the settings in turn.
set(settings "apart 1500" "local 1500" "apart 9000" "local 9000")
set(turn 0)
foreach(program ${programs})
  separate_arguments(program)
  foreach(index RANGE 3)
    list(GET settings ${index} setting)
    separate_arguments(setting)
    add_program_test(soak ${setting} ${program})
    if(index EQUAL turn)
      add_program_test(ci ${setting} ${program})
    endif()
  endforeach()
  math(EXPR turn "(${turn} + 1) % 4")
endforeach()

add_program_test(ci apart 1500 rcopy)
add_program_test(ci ipv6 1500 rping)
add_program_test(ci lossy 1500 rping)
foreach(program ucmatose udaddy rdma_client rstream)
  add_program_test(soak ipv6 9000 ${program})
endforeach()
foreach(program ucmatose rdma_client)
  add_program_test(soak lossy 9000 ${program})
endforeach()
