# The engine, and its examples. The C tests use plain verbs: to try them on another device,
# start them by hand with ADVERB_DEVICES=cards.

add_library(engine-rig STATIC rig.c spy.c)
target_link_libraries(engine-rig PUBLIC PkgConfig::CMOCKA)
target_include_directories(engine-rig PUBLIC ${IBVERBS_INCLUDE_DIRS})

function(add_rigged_test name labels)
  add_executable(engine-${name} ${name}.c)
  adverb_link_device(engine-${name} engine-rig adverb Threads::Threads)
  add_fabric_test(engine.${name} "${labels}" COMMAND engine-${name})
endfunction()

foreach(name setup sockets adoption sends receives failures waiting)
  add_rigged_test(${name} engine)
endforeach()
target_link_libraries(engine-sockets PRIVATE ${CMAKE_DL_LIBS})
add_rigged_test(threads "engine;threads")
# A sanitizer has its own malloc.
if(NOT ADVERB_SANITIZE)
  add_rigged_test(allocation engine)
endif()

add_executable(engine-wakeups wakeups.c)
adverb_link_device(engine-wakeups adverb Threads::Threads)
add_fabric_test(engine.wakeups engine COMMAND engine-wakeups processes 50000)
add_fabric_test(engine.wakeups_threads "engine;threads" COMMAND engine-wakeups threads 20000)
add_fabric_test(engine.wakeups_soak soak CONFIGURATIONS soak
                COMMAND engine-wakeups processes 10000000)
set_tests_properties(engine.wakeups_soak PROPERTIES TIMEOUT 3600)

add_fabric_test(engine.examples engine COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples.sh)

add_executable(engine-probes ../interop/probes.c)
adverb_link_device(engine-probes adverb)
add_fabric_test(engine.cards "engine;no-sanitizer" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cards.sh)
