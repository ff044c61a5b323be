# Fuzz targets. With -DADVERB_FUZZ=ON and clang they are libFuzzer's. Otherwise each runs the files
# that it is given, or a fixed series of random inputs, so that CI keeps it working.

# add_fuzz_target(NAME LIBRARY...) builds fuzz-NAME from NAME.c.
function(add_fuzz_target name)
  add_executable(fuzz-${name} ${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
  target_compile_options(fuzz-${name} PRIVATE -UNDEBUG)
  if(ADVERB_FUZZ)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz-${name} PRIVATE replay.c)
    add_test(NAME fuzz.${name} COMMAND fuzz-${name})
    set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz)
  endif()
endfunction()

add_fuzz_target(cm cm-simulation)
add_fuzz_target(packet roce-simulation)
add_fuzz_target(stream roce-simulation)
target_link_options(fuzz-stream PRIVATE -Wl,--wrap=stream_listen,--wrap=stream_dial)
add_fuzz_target(perf adverb-perf)
foreach(name manifest request)
  add_fuzz_target(${name} adverb-store)
  target_sources(fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR}/src/common/error.c)
endforeach()
add_fuzz_target(endpoint endpoint-network)
