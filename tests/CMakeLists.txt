# What the folders of tests share. The scripts' part of that is in shell/.

# The tests themselves need no speed, and compile sooner so.
add_compile_options(-O1 -g1)

# Before a command, runs it on a host of its own.
set(within ${CMAKE_CURRENT_SOURCE_DIR}/shell/within.sh)

# add_hosted_test(NAME LABELS [CONFIGURATIONS soak] COMMAND ...), for one that uses shell/hosts.sh.
function(add_hosted_test name labels)
  add_test(NAME ${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 120
                       ENVIRONMENT "ADVERB_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

# add_fabric_test(NAME LABELS [CONFIGURATIONS soak] COMMAND ...), on a fabric of its own.
function(add_fabric_test name labels)
  add_test(NAME ${name} ${ARGN})
  string(MD5 fabric "${PROJECT_BINARY_DIR} ${name}")
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" ENVIRONMENT
      "ADVERB_DEVICES=software;ADVERB_FABRIC=${fabric};ADVERB_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

foreach(part checkpoint base device shm engine cli clients cm perf roce tcp endpoint provider inspect
        view scripts release)
  add_subdirectory(${part})
endforeach()
