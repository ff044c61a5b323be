# `adverb perf` and `adverb report`.

foreach(name figures verdict)
  add_executable(perf-${name} ${name}.c)
  target_link_libraries(perf-${name} PRIVATE adverb-perf PkgConfig::CMOCKA)
  add_fabric_test(perf.${name} perf COMMAND perf-${name})
endforeach()

add_library(perf-meddler MODULE meddler.c)
set_target_properties(perf-meddler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_include_directories(perf-meddler PRIVATE ${IBVERBS_INCLUDE_DIRS})

foreach(name every_test hosts report)
  add_fabric_test(perf.${name} perf COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
endforeach()
foreach(name cluster command server)
  add_fabric_test(perf.${name} "perf;no-sanitizer" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
endforeach()

# Debian's qperf cannot load a device that was built with a sanitizer.
if(NOT ADVERB_SANITIZE)
  add_fabric_test(perf.paths perf COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/paths.sh)
  add_fabric_test(perf.cluster_soak soak CONFIGURATIONS soak
                  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cluster_soak.sh)
  add_fabric_test(perf.stock perf COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stock.sh)
  add_fabric_test(perf.stock_soak soak CONFIGURATIONS soak
                  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stock.sh all)
  set_tests_properties(perf.stock perf.stock_soak perf.cluster_soak PROPERTIES RUN_SERIAL ON)
  set_tests_properties(perf.stock_soak perf.cluster_soak PROPERTIES TIMEOUT 1200)
endif()
