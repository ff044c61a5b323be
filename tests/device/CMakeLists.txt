file(GLOB sources CONFIGURE_DEPENDS *.c fixture/*.c model/*.c)
add_executable(device-tests ${sources})
target_include_directories(device-tests PRIVATE .)
adverb_link_device(device-tests PkgConfig::CMOCKA Threads::Threads)

# The suite gives each test an ADVERB_FABRIC of its own.
function(add_device_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL;TIMEOUT" "ARGS;CONFIGURATIONS")
  set(environment ADVERB_DEVICES=software)
  # A leak check takes longer than most tests, so only the modes with paths of their own have one.
  if(NOT name MATCHES "^(plain|mapped|refused)$")
    list(APPEND environment LSAN_OPTIONS=detect_leaks=0)
  endif()
  add_test(NAME device.${name} COMMAND device-tests ${test_ARGS}
           CONFIGURATIONS ${test_CONFIGURATIONS})
  set_tests_properties(device.${name} PROPERTIES ENVIRONMENT "${environment}"
                       LABELS "device;${test_LABEL}" SKIP_RETURN_CODE 77 TIMEOUT ${test_TIMEOUT})
endfunction()

foreach(mode plain mapped refused refused-late pid-namespaces one-core one-process extended)
  # The message of 2 GiB takes as long as all the rest, so it goes once here, and else in the soak.
  set(except threads/*|sizes/message_of_two_gibibytes*)
  if(mode STREQUAL plain AND NOT ADVERB_SANITIZE)
    set(except threads/*)
  elseif(ADVERB_SANITIZE AND NOT mode STREQUAL plain)
    string(APPEND except "|*/UC|*/UD") # these differ little between the modes
  endif()
  add_device_test(${mode} TIMEOUT 600 ARGS --mode ${mode} --except "@(${except}|scale/sixty*)")
  add_device_test(${mode}.threads LABEL threads TIMEOUT 600 ARGS --mode ${mode} threads/*)
endforeach()

# Each of these fills the descriptors that a user may have in flight, which other tests need too.
foreach(mode plain mapped refused)
  add_device_test(${mode}.crowd TIMEOUT 600 ARGS --mode ${mode} scale/sixty*)
  set_tests_properties(device.${mode}.crowd PROPERTIES RUN_SERIAL ON LABELS "device;no-sanitizer")
endforeach()

# The other modes take the same paths through memory.
set_property(TEST device.refused-late device.pid-namespaces device.one-core device.one-process
                  device.one-core.threads device.refused-late.threads device.pid-namespaces.threads
             APPEND PROPERTY LABELS no-sanitizer)

# Another allocator, made to unmap at once what is freed.
if(NOT ADVERB_SANITIZE)
  add_device_test(jemalloc TIMEOUT 600 ARGS --mode plain pages/*)
  set_property(TEST device.jemalloc APPEND PROPERTY ENVIRONMENT LD_PRELOAD=libjemalloc.so.2
               MALLOC_CONF=retain:false,dirty_decay_ms:0,muzzy_decay_ms:0)
endif()

# Two containers that share a network and use the engine's pools.
add_device_test(mapped.pid-namespaces TIMEOUT 600 ARGS --mode mapped --mode pid-namespaces)
set_property(TEST device.mapped.pid-namespaces APPEND PROPERTY LABELS no-sanitizer)

# Twenty times the rounds, from a new seed: 1,000 kills in each mode.
foreach(mode plain mapped refused)
  add_device_test(${mode}.soak LABEL soak TIMEOUT 3600 CONFIGURATIONS soak
                  ARGS --mode ${mode} --effort 20 --seed random
                       killed_peer/* revocation/* property/* steady_stream/* sizes/*gibibytes*)
endforeach()
