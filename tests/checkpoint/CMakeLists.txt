# Checkpoints and copies. The C tests run the server on a thread; the scripts run the commands.

add_library(checkpoint-rig STATIC rig.c)
target_link_libraries(checkpoint-rig PUBLIC adverb-store PkgConfig::CMOCKA)

function(add_served_test name labels)
  add_executable(checkpoint-${name} ${name}.c ${ARGN})
  adverb_link_device(checkpoint-${name} checkpoint-rig adverb Threads::Threads)
  add_fabric_test(checkpoint.${name} "${labels}" COMMAND checkpoint-${name})
endfunction()

add_served_test(files "checkpoint;threads")
add_served_test(restarts checkpoint)
add_served_test(durability checkpoint spy.c)
add_served_test(guards checkpoint)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_fabric_test(checkpoint.cp checkpoint COMMAND ${here}/cp.sh)
add_fabric_test(checkpoint.access "checkpoint;no-sanitizer" COMMAND ${here}/access.sh)
add_fabric_test(checkpoint.samples checkpoint COMMAND ${here}/samples.sh)
foreach(name cards hosts)
  add_fabric_test(checkpoint.${name} "checkpoint;no-sanitizer" COMMAND ${here}/${name}.sh)
endforeach()
add_fabric_test(checkpoint.kills "checkpoint;no-sanitizer" COMMAND ${here}/kills.sh 25)
add_fabric_test(checkpoint.kills_soak soak CONFIGURATIONS soak COMMAND ${here}/kills.sh 500)
add_fabric_test(checkpoint.files_soak soak CONFIGURATIONS soak COMMAND checkpoint-files 200)
set_tests_properties(checkpoint.kills_soak checkpoint.files_soak PROPERTIES TIMEOUT 3600)

add_executable(checkpoint-tour tour.c)
adverb_link_device(checkpoint-tour adverb-store adverb)
# Another device would open the machine's UDP port.
set(sweep env ADVERB_DEVICES=adv0 ${PROJECT_SOURCE_DIR}/tests/inspect/sweep.sh)
set(tour $<TARGET_FILE:checkpoint-tour>)
if(ADVERB_SANITIZE)
  add_fabric_test(checkpoint.sweep checkpoint COMMAND ${sweep} --step 11 ${tour})
else()
  add_fabric_test(checkpoint.sweep checkpoint COMMAND ${sweep} ${tour})
endif()
foreach(fault request=GENERAL_ERR fail=poll_cq fail=req_notify_cq)
  string(MAKE_C_IDENTIFIER ${fault} name)
  add_fabric_test(checkpoint.sweep_${name} soak CONFIGURATIONS soak
                  COMMAND ${sweep} --fault ${fault} ${tour})
endforeach()
