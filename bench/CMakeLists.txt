add_executable(bench-limits limits.c group.c)
target_link_libraries(bench-limits PRIVATE Threads::Threads)

# The command's tests use it too.
add_library(bench-station STATIC station.c)
target_include_directories(bench-station PUBLIC . ${IBVERBS_INCLUDE_DIRS})

add_executable(bench-scale scale.c group.c usage.c)
adverb_link_device(bench-scale bench-station Threads::Threads)

add_executable(bench-shapes shapes.c group.c)
target_link_libraries(bench-shapes PRIVATE PkgConfig::IBVERBS Threads::Threads)
add_executable(bench-refuse refuse.c)

add_executable(bench-engine engine.c engine_raw.c group.c)
adverb_link_device(bench-engine adverb Threads::Threads)

add_executable(bench-instructions instructions.c)
adverb_link_device(bench-instructions adverb)

add_executable(bench-checkpoint checkpoint.c)
adverb_link_device(bench-checkpoint adverb)
add_executable(bench-endpoint endpoint.c)
adverb_link_device(bench-endpoint adverb)

add_executable(bench-udp udp.c group.c)
target_link_libraries(bench-udp PRIVATE Threads::Threads)

add_executable(bench-incast incast.c group.c)
adverb_link_device(bench-incast adverb Threads::Threads)

add_test(NAME bench.report COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/report_test.sh)

# Counts, unlike times, are the same on any machine, so they can be tests. A sanitizer adds to them.
if(NOT ADVERB_SANITIZE)
  add_test(NAME bench.resources_stay_within_their_targets
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh --build ${PROJECT_BINARY_DIR} --rounds 1
                   many_qps_memory many_qps_fds idle_wakeups all_to_all_fds all_to_all_memory)
  set_tests_properties(bench.resources_stay_within_their_targets PROPERTIES
                       FAIL_REGULAR_EXPRESSION missed RUN_SERIAL ON)
endif()

# Another compiler, processor or level of optimisation makes other instructions.
if(NOT ADVERB_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL
   "RelWithDebInfo" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_test(NAME bench.instructions
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/instructions_test.sh $<TARGET_FILE:bench-instructions>
                   $<TARGET_FILE:bench-endpoint>)
endif()
