# Parts of the shared-memory link that need no peer. tests/device has the rest.
function(add_shm_test name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/device/)
  add_executable(shm-${name} ${name}.c ${ARGN})
  target_link_libraries(shm-${name} PRIVATE adverb-base PkgConfig::CMOCKA Threads::Threads)
  add_test(NAME shm.${name} COMMAND shm-${name})
endfunction()

add_shm_test(ring shm/ring.c)
add_shm_test(heap core/heap.c core/memfd.c)
